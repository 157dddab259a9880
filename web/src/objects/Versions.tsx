import { Button, Group, Modal } from "@mantine/core";
import { useState } from "react";

import { api } from "../api/client";
import { ONCE, useAction, useFetched } from "../api/hooks";
import { Editor } from "../editor/Editor";
import { t } from "../i18n";
import { time } from "../i18n/format";
import { useUser } from "../shell/user";
import { Dialog } from "../ui/Dialog";
import { Loaded } from "../ui/Loaded";
import { Note } from "../ui/Page";
import type { Draft } from "./Draft";

interface Props {
  draft: Draft;
  onClose: () => void;
}

export function Versions({ draft, onClose }: Props) {
  const path = { kind: draft.kind, name: draft.name };
  const versions = useFetched(
    ["versions", path],
    () => api.GET("/api/objects/{kind}/{name}/versions", { params: { path } }),
    ONCE,
  );
  const [number, setNumber] = useState<number>();
  const all = versions.data?.filter(({ text }) => typeof text === "string").toReversed() ?? [];
  const chosen = all.find(({ version }) => version === number) ?? all[0];
  const restore = useAction(async () => {
    await draft.save();
    await draft.commit(() => chosen?.text ?? "");
    onClose();
  });
  const { canEdit } = useUser();
  return (
    <Modal opened title={t("Versions")} onClose={onClose} size={900}>
      <Loaded query={versions}>
        {() => (
          <div className="card row" style={{ height: 440 }}>
            <div className="side scroll" style={{ width: 260, padding: 6 }}>
              {all.map((own) => (
                <button
                  key={own.version}
                  className="item"
                  aria-current={own === chosen || undefined}
                  onClick={() => setNumber(own.version)}
                >
                  {time(own.saved_at)} <Note>{own.saved_by}</Note>
                </button>
              ))}
            </div>
            <Editor
              label={t("Versions")}
              language={draft.kind === "worksheet" ? "sql" : "yaml"}
              value={chosen?.text ?? ""}
            />
          </div>
        )}
      </Loaded>
      <Group justify="end" mt="sm">
        <Button disabled={!canEdit || !chosen || chosen.text === draft.state.text} onClick={() => restore.mutate()}>
          {t("Restore this version")}
        </Button>
      </Group>
    </Modal>
  );
}

export function TextDialog({ draft, onClose }: Props) {
  const [text, setText] = useState(draft.state.text);
  return (
    <Dialog
      title={t("Edit as text")}
      action={t("Save")}
      size={900}
      onSubmit={() => draft.commit(() => text)}
      onClose={onClose}
    >
      <div className="card row" style={{ height: 440 }}>
        <Editor label="YAML" language="yaml" value={text} onChange={setText} />
      </div>
    </Dialog>
  );
}
