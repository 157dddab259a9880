import { Graph, layout } from "@dagrejs/dagre";
import type { Document } from "yaml";

import { sameName } from "../api/values";
import { assign, readYaml } from "../objects/yaml";

export const TASK_KINDS = ["worksheet", "notebook", "flow", "dashboard"] as const;
export const NODE = { width: 216, height: 54 };

export type TaskKind = (typeof TASK_KINDS)[number];
export type Place = [number, number];

export interface Task extends Partial<Record<TaskKind, string>> {
  shell?: string;
  checks?: unknown[];
  cluster?: string;
  needs?: string[];
  run_if?: string;
  retries?: number;
  retry_delay_seconds?: number;
  timeout_seconds?: number;
  at?: Place;
}

export interface Trigger {
  name: string;
  cron?: string;
  every?: string;
  tables?: string[];
  after?: string;
  when?: string;
  timezone?: string;
  missed?: string;
  overlap?: string;
}

export interface WorkflowFile {
  tasks: Map<string, Task>;
  triggers: Trigger[];
  parameters: Record<string, string>;
}

export function readWorkflow(text: string): WorkflowFile {
  const file = readYaml<Omit<WorkflowFile, "tasks"> & { tasks: Record<string, Task> }>(text);
  const names = Object.keys(file.tasks ?? {});
  const spelled = (need: string) => names.find((name) => sameName(name, String(need))) ?? need;
  return {
    tasks: new Map(
      Object.entries(file.tasks ?? {}).map(([name, task]) => [name, { ...task, needs: task.needs?.map(spelled) }]),
    ),
    triggers: file.triggers?.map((trigger, at) => ({ ...trigger, name: String(trigger.name ?? at + 1) })) ?? [],
    parameters: file.parameters ?? {},
  };
}

export function kindOf(task: Task): TaskKind | undefined {
  return TASK_KINDS.find((kind) => task[kind] !== undefined);
}

/** Whether `task` is `other`, or waits for it by any path. */
export function dependsOn(tasks: Map<string, Pick<Task, "needs">>, task: string, other: string): boolean {
  const seen = new Set([task]);
  for (const name of seen) tasks.get(name)?.needs?.forEach((need) => seen.add(need));
  return seen.has(other);
}

export function changeNeeds(
  file: Document,
  tasks: Map<string, Task>,
  change: (needs: string[], task: string) => string[],
): void {
  for (const [name, { needs = [] }] of tasks) {
    const changed = change(needs, name);
    if (changed.join("\n") !== needs.join("\n"))
      assign(file, ["tasks", name], { needs: changed.length ? changed : undefined });
  }
}

/** The middle of each box. `size` is for those that have none of their own. */
export function arranged(
  tasks: Map<string, Pick<Task, "needs"> & { size?: typeof NODE }>,
  size = NODE,
  rankdir: "TB" | "LR" = "TB",
): Map<string, Place> {
  const graph = new Graph().setGraph({ rankdir, ranksep: 44, nodesep: 32 }).setDefaultEdgeLabel(() => ({}));
  for (const [name, own] of tasks) graph.setNode(name, { ...(own.size ?? size) });
  for (const [name, { needs }] of tasks) needs?.forEach((need) => graph.setEdge(need, name));
  layout(graph);
  return new Map(tasks.keys().map((name) => [name, [Math.round(graph.node(name).x), Math.round(graph.node(name).y)]]));
}

/** Where the file puts each task. Those that it does not place are arranged to the right of the others. */
export function placesOf(tasks: Map<string, Task>): Map<string, Place> {
  const placed = [...tasks.values()].flatMap(({ at }) => (at ? [at[0]] : []));
  const free = placed.length < tasks.size ? arranged(tasks) : undefined;
  const left = placed.length ? Math.max(...placed) + NODE.width : 0;
  return new Map(
    tasks.entries().map(([name, { at }]) => [name, at ?? [left + free!.get(name)![0], free!.get(name)![1]]]),
  );
}
