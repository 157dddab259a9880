import { Group, Modal, Stack, Table, TextInput, UnstyledButton } from "@mantine/core";
import { useInputState } from "@mantine/hooks";
import { History as HistoryIcon, Search } from "lucide-react";

import { api, type Schema } from "../api/client";
import { useFetched } from "../api/hooks";
import { Editor } from "../editor/Editor";
import { t } from "../i18n";
import { count, duration, time } from "../i18n/format";
import { NewObject } from "../objects/NewObject";
import { useUser } from "../shell/user";
import { useDialog } from "../ui/Dialog";
import { Failure, Loaded } from "../ui/Loaded";
import { Empty, Note, Page } from "../ui/Page";
import { RunState } from "../ui/RunState";

export default function History() {
  const [[wanted, setWanted], [dialog, open]] = [useInputState(""), useDialog()];
  const past = useFetched(["history"], () => api.GET("/api/queries"));
  const shown = past.data?.filter(({ sql }) => sql.toLowerCase().includes(wanted.toLowerCase())) ?? [];
  const body = shown.map((query) => [
    <UnstyledButton
      className="clip"
      display="block"
      w="38vw"
      ff="monospace"
      fz={12}
      onClick={() => open((close) => <Past query={query} onClose={close} />)}
    >
      {query.sql.slice(0, 200)}
    </UnstyledButton>,
    <RunState state={query.state} />,
    count(query.rows),
    duration(query.ran_ms),
    query.cluster,
    time(query.started_at),
  ]);
  const head = ["SQL", t("State"), t("Rows"), t("Run time"), t("Cluster"), t("Began")];
  return (
    <Page
      title={t("Query history")}
      actions={
        <TextInput
          aria-label={t("Search")}
          placeholder={t("Search")}
          leftSection={<Search />}
          value={wanted}
          onChange={setWanted}
        />
      }
    >
      <Loaded query={past}>
        {() =>
          shown.length === 0 ? (
            <Empty
              icon={HistoryIcon}
              title={wanted ? t("Nothing matches") : t("Nothing here yet")}
              hint={t("The last 500 scripts that you ran in worksheets are kept here.")}
            />
          ) : (
            <div className="scroll">
              <Table horizontalSpacing="md" stickyHeader data={{ head, body }} />
            </div>
          )
        }
      </Loaded>
      {dialog}
    </Page>
  );
}

function Past({ query, onClose }: { query: Schema["PastQuery"]; onClose: () => void }) {
  const { canEdit } = useUser();
  return (
    <Modal opened size={800} title={time(query.started_at)} onClose={onClose}>
      <Stack gap="sm">
        <div className="card row" style={{ height: 320 }}>
          <Editor label="SQL" language="sql" value={query.sql} />
        </div>
        <Failure error={query.error} />
        <Group justify="end">
          {query.is_cut ? (
            <Note>{t("Only the start of this script was kept.")}</Note>
          ) : (
            canEdit && <NewObject kind="worksheet" text={query.sql} />
          )}
        </Group>
      </Stack>
    </Modal>
  );
}
