import { Button, FileButton, Group, Modal, Progress, Stack, Text } from "@mantine/core";
import { useQuery } from "@tanstack/react-query";
import { CircleCheck, FileUp } from "lucide-react";
import { useEffect, useState } from "react";

import { api, type Schema } from "../api/client";
import { ONCE } from "../api/hooks";
import { t } from "../i18n";
import { bytes, rowCount } from "../i18n/format";
import { Failure } from "../ui/Loaded";
import { Empty } from "../ui/Page";
import { Findings, type Finished, ImportForm } from "./ImportForm";
import { sendFile } from "./sendFile";

interface Props {
  dropped?: File;
  database?: string;
  onOpen: (database: string, table: string) => void;
  onClose: () => void;
}

export function Upload({ dropped, database, onOpen, onClose }: Props) {
  const [file, setFile] = useState(dropped ?? null);
  const [sent, setSent] = useState(0);
  const [finished, setFinished] = useState<Finished>();
  const uploaded = useQuery<Schema["Uploaded"]>({
    queryKey: ["upload", file?.name, file?.size, file?.lastModified],
    queryFn: ({ signal }) => sendFile(file!, setSent, signal),
    enabled: file !== null,
    ...ONCE,
  });
  const id = uploaded.data?.id;
  useEffect(() => {
    if (id) return () => void api.DELETE("/api/uploads/{id}", { params: { path: { id } } }).catch(() => undefined);
  }, [id]);

  function step() {
    if (finished) {
      const another = () => {
        setFinished(undefined);
        setFile(null);
      };
      return (
        <Empty
          icon={CircleCheck}
          title={t("Imported {0} into {1}", rowCount(finished.rows), `${finished.database}.${finished.table}`)}
        >
          <Findings {...finished} />
          <Group gap="xs">
            <Button variant="default" onClick={another}>
              {t("Upload another")}
            </Button>
            <Button onClick={() => onOpen(finished.database, finished.table)}>{t("Open the table")}</Button>
          </Group>
        </Empty>
      );
    }
    if (file && uploaded.data)
      return <ImportForm file={file.name} upload={uploaded.data} database={database} onFinish={setFinished} />;
    if (file && !uploaded.error) {
      return (
        <Stack p="xl" align="center">
          <Text>{`${file.name} · ${bytes(sent * file.size)} / ${bytes(file.size)}`}</Text>
          <Progress w="100%" value={100 * sent} aria-label={t("Upload a file")} />
          <Button variant="default" onClick={() => setFile(null)}>
            {t("Cancel")}
          </Button>
        </Stack>
      );
    }
    return (
      <div
        className="card column"
        style={{ height: 280, borderStyle: "dashed", background: "var(--raised)" }}
        onDragOver={(event) => event.preventDefault()}
        onDrop={(event) => {
          event.preventDefault();
          setFile(event.dataTransfer.files[0] ?? null);
        }}
      >
        <Empty icon={FileUp} title={t("Drop a file here")} hint={t("CSV, TSV, Excel, JSON or Parquet")}>
          <Failure error={uploaded.error} />
          <FileButton onChange={setFile}>{(props) => <Button {...props}>{t("Choose a file")}</Button>}</FileButton>
        </Empty>
      </div>
    );
  }

  const isPreview = uploaded.data && !finished;
  return (
    <Modal
      opened
      title={isPreview ? file?.name : t("Upload a file")}
      size={isPreview ? 1120 : 560}
      onClose={onClose}
      closeOnClickOutside={false}
    >
      {step()}
    </Modal>
  );
}
