import { Anchor, Button, Group, Stack, Title } from "@mantine/core";
import { ArrowLeft, Square, Wrench } from "lucide-react";
import { Link } from "react-router";

import { api, type Schema } from "../api/client";
import { useAction, useFetched } from "../api/hooks";
import { t } from "../i18n";
import { count, duration, time } from "../i18n/format";
import { Outputs } from "../notebook/Outputs";
import { isDocument, KINDS, linkTo } from "../objects/kinds";
import { useUser } from "../shell/user";
import { Facts } from "../ui/Fields";
import { IconButton } from "../ui/IconButton";
import { Failure, Loaded } from "../ui/Loaded";
import { Note } from "../ui/Page";
import { Reuses } from "../ui/Reuses";
import { RunState } from "../ui/RunState";

const CAUSES: Record<Schema["Cause"], string> = {
  manual: t("By hand"),
  trigger: t("Trigger"),
  backfill: t("Backfill"),
  job: t("Jobs"),
};

export function RunDetail({ id, task: name, onTask }: { id: number; task?: string; onTask: (name?: string) => void }) {
  const [{ canEdit }, params] = [useUser(), { path: { id } }];
  const run = useFetched(["runs", id], () => api.GET("/api/runs/{id}", { params }));
  const act = useAction((action: "cancel" | "repair") => api.POST(`/api/runs/{id}/${action}`, { params }));
  const [task, state] = [run.data?.tasks.find((own) => own.name === name), run.data?.state ?? ""];
  return (
    <aside className="side column" style={{ width: 420 }} aria-label={t("Details")}>
      <div className="bar">
        {task && <IconButton icon={ArrowLeft} label={t("Back")} onClick={() => onTask()} />}
        <Title order={2} className="clip fill">
          {task?.name ?? t("Run")} #{id}
        </Title>
        {canEdit && ["waiting", "running"].includes(state) && (
          <Button variant="default" leftSection={<Square />} onClick={() => act.mutate("cancel")}>
            {t("Cancel the run")}
          </Button>
        )}
        {canEdit && ["failed", "cancelled", "interrupted"].includes(state) && (
          <Button variant="default" leftSection={<Wrench />} onClick={() => act.mutate("repair")}>
            {t("Repair")}
          </Button>
        )}
      </div>
      <Stack className="fill scroll" p="sm" gap="sm" tabIndex={0}>
        <Loaded query={run}>
          {(own) => (task ? <OfTask id={id} task={task} /> : <OfRun run={own} onTask={onTask} />)}
        </Loaded>
      </Stack>
    </aside>
  );
}

function progressOf({
  state,
  reason,
  started_at,
  ran_ms,
  queued_ms,
}: Schema["Run"] | Schema["Task"]): [string, React.ReactNode][] {
  return [
    [t("State"), <RunState state={state} />],
    [t("Reason"), reason],
    [t("Began"), started_at && time(started_at)],
    [t("Run time"), started_at && state !== "running" && duration(ran_ms)],
    [t("Queue time"), started_at && duration(queued_ms)],
  ];
}

function OfRun({ run, onTask }: { run: Schema["Run"]; onTask: (name: string) => void }) {
  const parameters = Object.entries(run.parameters).map(([name, value]) => `${name} = ${value}`);
  const offsetOf = ({ started_at }: Schema["Task"]) =>
    started_at && run.started_at ? Date.parse(started_at) - Date.parse(run.started_at) : 0;
  const span = Math.max(1, ...run.tasks.map((task) => offsetOf(task) + task.ran_ms));
  return (
    <>
      <Facts
        facts={[
          ...progressOf(run),
          [t("Scheduled for"), time(run.scheduled_at)],
          [t("Started by"), [CAUSES[run.cause], run.trigger ?? run.started_by].filter(Boolean).join(" · ")],
          [t("Parameters"), parameters.join(", ")],
        ]}
      />
      <div>
        {run.tasks.map((task) => (
          <button key={task.name} className="item" data-run-state={task.state} onClick={() => onTask(task.name)}>
            <span className="clip" style={{ width: 170 }}>
              <RunState state={task.state} label={task.name} />
            </span>
            <span className="fill">
              <span
                style={{
                  display: "block",
                  height: 6,
                  borderRadius: 3,
                  background: "var(--state)",
                  marginLeft: `${(100 * Math.max(0, offsetOf(task))) / span}%`,
                  width: `${(100 * task.ran_ms) / span}%`,
                }}
              />
            </span>
            <span style={{ width: 64, textAlign: "end" }}>
              <Note>{task.ran_ms > 0 && duration(task.ran_ms)}</Note>
            </span>
          </button>
        ))}
      </div>
      <Reuses reuses={run.tasks.flatMap((task) => task.reuses)} />
    </>
  );
}

function OfTask({ id, task }: { id: number; task: Schema["Task"] }) {
  const [{ canEdit }, params, { kind, object }] = [useUser(), { path: { id, task: task.name } }, task];
  const attempts = useFetched(
    ["runs", params, "attempts"],
    () => api.GET("/api/runs/{id}/tasks/{task}/attempts", { params }),
    {
      enabled: canEdit,
      refetchInterval: task.state === "running" && 1000,
    },
  );
  const cells = useFetched(["runs", params, "cells"], () => api.GET("/api/runs/{id}/tasks/{task}/cells", { params }), {
    enabled: canEdit && kind === "notebook",
  });
  const link = isDocument(kind) && object && (
    <Anchor component={Link} inherit to={linkTo(kind, object)}>
      {object}
    </Anchor>
  );
  return (
    <>
      <Facts
        facts={[
          ...progressOf(task),
          [isDocument(kind) ? KINDS[kind].singular : "", link],
          [t("Cluster"), task.cluster],
          [t("Rows written"), task.rows_written > 0 && count(task.rows_written)],
        ]}
      />
      <Reuses reuses={task.reuses} />
      {!attempts.data && <Failure error={attempts.error ?? task.error} />}
      {attempts.data?.toReversed().map((attempt) => (
        <Stack key={attempt.number} gap={6}>
          <Group gap="xs" fz="xs">
            <RunState state={attempt.state} label={t("Attempt {0}", attempt.number)} />
            <Note>{time(attempt.started_at)}</Note>
          </Group>
          <Failure error={attempt.error} />
          {attempt.log && (
            <pre className="printed card" style={{ padding: 8, background: "var(--raised)" }}>
              {attempt.log}
            </pre>
          )}
        </Stack>
      ))}
      {cells.data?.map(
        (run) =>
          run.outputs.length > 0 && (
            <div key={run.cell.id} className="card" style={{ flex: "none" }}>
              <Outputs run={run} />
            </div>
          ),
      )}
    </>
  );
}
