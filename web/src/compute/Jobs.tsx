import { Button, Group, Modal, Table } from "@mantine/core";
import { ListChecks } from "lucide-react";

import type { Schema } from "../api/client";
import { useAction, useSql } from "../api/hooks";
import { runSql } from "../api/sql";
import { records, textOf } from "../api/values";
import { t } from "../i18n";
import { useUser } from "../shell/user";
import { useDialog } from "../ui/Dialog";
import { Loaded } from "../ui/Loaded";
import { Empty, Page } from "../ui/Page";
import { RunState } from "../ui/RunState";

const SHOWN = 200;
const STATES: Record<string, Schema["State"]> = {
  submitted: "waiting",
  running: "running",
  finished: "succeeded",
  failed: "failed",
  lost: "interrupted",
};

export default function Jobs() {
  const [{ canEdit }, [dialog, open], jobs] = [useUser(), useDialog(), useSql("show jobs", { refetchInterval: 2000 })];
  const stop = useAction((id: number) => runSql({ sql: `stop job ${id}` }));
  function row(job: Record<string, string>) {
    const [id, state] = [Number(job.job_id), STATES[job.state!.toLowerCase()] ?? "cancelled"];
    const actions = (
      <Group gap={6} justify="end" wrap="nowrap">
        {["waiting", "running"].includes(state) && (
          <Button variant="default" onClick={() => stop.mutate(id)}>
            {t("Stop")}
          </Button>
        )}
        <Button variant="default" onClick={() => open((close) => <Log id={id} onClose={close} />)}>
          {t("Log")}
        </Button>
      </Group>
    );
    const statement = (
      <span className="printed">{[job.parameter?.slice(0, 200), job.error].filter(Boolean).join("\n")}</span>
    );
    return [
      id,
      <RunState state={state} />,
      job.job_type,
      statement,
      job.start_time?.slice(0, 19),
      job.end_time?.slice(0, 19),
      canEdit && actions,
    ];
  }
  const head = ["#", t("State"), t("Type"), t("Statement"), t("Began"), t("Ended"), t("Actions")];
  return (
    <Page title={t("Jobs")}>
      <Loaded query={jobs}>
        {(found) => {
          const all = records(found).sort((left, right) => Number(right.job_id) - Number(left.job_id));
          const caption = all.length > SHOWN ? t("The first {0} of {1} rows", SHOWN, all.length) : undefined;
          return all.length === 0 ? (
            <Empty
              icon={ListChecks}
              title={t("No jobs yet")}
              hint={t("LOAD DATA, SELECT INTO and background queries are listed here.")}
            />
          ) : (
            <div className="scroll" tabIndex={0}>
              <Table horizontalSpacing="md" stickyHeader data={{ head, caption, body: all.slice(0, SHOWN).map(row) }} />
            </div>
          );
        }}
      </Loaded>
      {dialog}
    </Page>
  );
}

function Log({ id, onClose }: { id: number; onClose: () => void }) {
  return (
    <Modal opened size={800} title={`${t("Log")} #${id}`} onClose={onClose}>
      <Loaded query={useSql(`show joblog ${id}`)}>
        {({ rows }) => <pre className="printed">{rows.flat().map(textOf).join("\n")}</pre>}
      </Loaded>
    </Modal>
  );
}
