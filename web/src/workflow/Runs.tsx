import { Button, Group, Tooltip } from "@mantine/core";
import { Check, History, type LucideIcon, Minus, X } from "lucide-react";
import { useState } from "react";
import { useNavigate, useParams, useSearchParams } from "react-router";

import { pathOf, type Schema } from "../api/client";
import { useRuns } from "../api/hooks";
import { t } from "../i18n";
import { duration, time } from "../i18n/format";
import { Loaded } from "../ui/Loaded";
import { Empty } from "../ui/Page";
import { REUSED } from "../ui/Reuses";
import { RunState, STATES } from "../ui/RunState";
import { RunDetail } from "./RunDetail";

type Run = Schema["Run"];

const RUNS_SHOWN = 20;
/** So that a state is not told by colour alone. */
const MARKS: Partial<Record<Schema["State"], LucideIcon>> = {
  succeeded: Check,
  failed: X,
  interrupted: X,
  blocked: Minus,
  cancelled: Minus,
};

export function Runs({ workflow }: { workflow: string }) {
  const [{ run: wanted }, [search], navigate] = [useParams(), useSearchParams(), useNavigate()];
  /** The last id of each newer page. */
  const [pages, setPages] = useState<number[]>([]);
  const runs = useRuns(workflow, RUNS_SHOWN, pages.at(-1));
  const [id, task] = [wanted ? Number(wanted) : runs.data?.[0]?.id, search.get("task") ?? undefined];
  const choose = (run: number, own?: string) =>
    void navigate(pathOf("workflows", workflow, "runs", run) + (own ? `?${new URLSearchParams({ task: own })}` : ""), {
      replace: true,
    });
  if (runs.data && id === undefined)
    return <Empty icon={History} title={t("No runs yet")} hint={t("Press Run now, or add a trigger and start it.")} />;
  return (
    <div className="row fill">
      <div className="column fill">
        <div className="bar">
          <Group gap="2px 16px" fz="xs" flex={1}>
            {(["succeeded", "running", "failed", "blocked"] as const).map((state) => (
              <RunState key={state} state={state} />
            ))}
            {[REUSED.full, REUSED.partial].map(({ icon: Icon, label }) => (
              <Group key={label} gap={6} wrap="nowrap">
                <span className="square legend" data-run-state="succeeded">
                  <Icon />
                </span>
                {label}
              </Group>
            ))}
          </Group>
          <Button
            variant="default"
            disabled={runs.data?.length !== RUNS_SHOWN}
            onClick={() => setPages([...pages, runs.data!.at(-1)!.id])}
          >
            {t("Older")}
          </Button>
          <Button variant="default" disabled={pages.length === 0} onClick={() => setPages(pages.slice(0, -1))}>
            {t("Newer")}
          </Button>
        </div>
        <Loaded query={runs}>
          {(all) => <Matrix runs={all.toReversed()} chosen={{ id, task }} onChoose={choose} />}
        </Loaded>
      </div>
      {id !== undefined && <RunDetail id={id} task={task} onTask={(own) => choose(id, own)} />}
    </div>
  );
}

interface MatrixProps {
  runs: Run[];
  chosen: { id?: number; task?: string };
  onChoose: (run: number, task?: string) => void;
}

function Matrix({ runs, chosen, onChoose }: MatrixProps) {
  const names = [...new Set(runs.toReversed().flatMap((run) => run.tasks.map(({ name }) => name)))];
  const tasks = runs.map((run) => new Map(run.tasks.map((task) => [task.name, task])));
  const longest = Math.max(1, ...runs.map((run) => run.ran_ms));
  function square(run: Run, task?: Schema["Task"]) {
    const { state, ran_ms, queued_ms, reason } = task ?? run;
    const reused = state === "succeeded" && task && task.reuse !== "none" ? REUSED[task.reuse] : undefined;
    const [Mark, title] = [reused?.icon ?? MARKS[state], `${task?.name ?? t("Run")} #${run.id}: ${STATES[state]}`];
    const details = [
      title,
      reused?.label,
      time(run.scheduled_at),
      `${t("Run time")} ${duration(ran_ms)}`,
      `${t("Queue time")} ${duration(queued_ms)}`,
      reason,
    ];
    return (
      <Tooltip
        openDelay={0}
        label={details.filter(Boolean).join("\n")}
        style={{ whiteSpace: "pre-line" }}
        events={{ hover: true, focus: true, touch: false }}
      >
        <button
          className="square"
          style={task ? undefined : { height: 20 + (64 * ran_ms) / longest }}
          data-run-state={state}
          aria-label={title}
          aria-description={reused?.label}
          aria-current={(run.id === chosen.id && task?.name === chosen.task) || undefined}
          onClick={() => onChoose(run.id, task?.name)}
        >
          {Mark && <Mark />}
        </button>
      </Tooltip>
    );
  }
  const row = (label: string, cell: (run: Run, at: number) => React.ReactNode) => (
    <>
      <th scope="row" className="clip">
        {label}
      </th>
      {runs.map((run, at) => (
        <td key={run.id} data-chosen={run.id === chosen.id || undefined}>
          {cell(run, at)}
        </td>
      ))}
    </>
  );
  return (
    <div className="fill scroll" style={{ paddingBlock: 16 }}>
      <table className="matrix">
        <tbody>
          <tr>{row(t("Run time"), (run) => square(run))}</tr>
          {names.map((name) => (
            <tr key={name}>{row(name, (run, at) => tasks[at]!.has(name) && square(run, tasks[at]!.get(name)))}</tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}
