import "./workflow.css";

import { Button, Menu, SegmentedControl, Text } from "@mantine/core";
import { CalendarRange, Play, RefreshCw, SlidersHorizontal } from "lucide-react";
import { useMemo } from "react";
import { useNavigate, useParams } from "react-router";

import { api, dataOf, pathOf, type Schema } from "../api/client";
import { useAction } from "../api/hooks";
import { t } from "../i18n";
import { DocumentPage, type DocumentProps, OpenDocument } from "../objects/Document";
import { useUser } from "../shell/user";
import { Dialog, useDialog } from "../ui/Dialog";
import { Designer } from "./Designer";
import { readWorkflow } from "./model";
import { BackfillDialog, RunDialog } from "./RunDialogs";
import { Runs } from "./Runs";

export default function Workflow() {
  return <OpenDocument kind="workflow" view={View} />;
}

function View({ draft, text }: DocumentProps) {
  const [{ name }, { tab = "tasks" }, navigate, { canEdit }, [dialog, open]] = [
    draft,
    useParams(),
    useNavigate(),
    useUser(),
    useDialog(),
  ];
  const file = useMemo(() => readWorkflow(text), [text]);
  const show = (...parts: (string | number)[]) => void navigate(pathOf("workflows", name, ...parts));
  async function start(body: Schema["RunRequest"]): Promise<void> {
    await draft.save();
    show("runs", (await dataOf(api.POST("/api/workflows/{name}/runs", { params: { path: { name } }, body }))).id);
  }
  const starting = useAction(start);
  const askToRebuild = () =>
    open((close) => (
      <Dialog title={t("Rebuild everything")} action={t("Run")} onSubmit={() => start({ full: true })} onClose={close}>
        <Text size="sm">{t("Every task runs, and no earlier result is reused.")}</Text>
      </Dialog>
    ));
  const actions = (
    <>
      <SegmentedControl
        value={tab}
        onChange={(own) => show(own)}
        data={[
          { value: "runs", label: t("Runs") },
          { value: "tasks", label: t("Tasks") },
        ]}
      />
      {canEdit && (
        <Button variant="default" leftSection={<RefreshCw />} disabled={file.tasks.size === 0} onClick={askToRebuild}>
          {t("Rebuild everything")}
        </Button>
      )}
      {canEdit && (
        <Button
          leftSection={<Play />}
          disabled={file.tasks.size === 0}
          loading={starting.isPending}
          onClick={() => starting.mutate({})}
        >
          {t("Run now")}
        </Button>
      )}
    </>
  );
  const menu = (
    <>
      <Menu.Item
        leftSection={<SlidersHorizontal />}
        onClick={() => open((close) => <RunDialog defaults={file.parameters} onSubmit={start} onClose={close} />)}
      >
        {t("Run with parameters")}
      </Menu.Item>
      <Menu.Item
        leftSection={<CalendarRange />}
        onClick={() => open((close) => <BackfillDialog name={name} onQueued={() => show("runs")} onClose={close} />)}
      >
        {t("Backfill")}
      </Menu.Item>
      <Menu.Divider />
    </>
  );
  return (
    <DocumentPage draft={draft} actions={actions} menu={canEdit && menu}>
      {tab === "runs" ? <Runs workflow={name} /> : <Designer draft={draft} file={file} onRun={starting.mutate} />}
      {dialog}
    </DocumentPage>
  );
}
