import { ReactFlowProvider } from "@xyflow/react";
import { useMemo, useRef, useState } from "react";
import { type Document, isMap, isScalar } from "yaml";

import type { Schema } from "../api/client";
import { useAction } from "../api/hooks";
import { sameName } from "../api/values";
import { t } from "../i18n";
import type { Draft } from "../objects/Draft";
import { append, assign, editing } from "../objects/yaml";
import { useUser } from "../shell/user";
import { Canvas } from "./Canvas";
import { MissingNeeds, useMissingNeeds } from "./MissingNeeds";
import { changeNeeds, NODE, type Place, placesOf, readWorkflow, type Task, type WorkflowFile } from "./model";
import { type Offered, Palette } from "./Palette";
import { Settings } from "./Settings";
import { TaskForm, type TaskFormHandle } from "./TaskForm";

interface Props {
  draft: Draft;
  file: WorkflowFile;
  onRun: (request: Schema["RunRequest"]) => void;
}

export function Designer({ draft, file, onRun }: Props) {
  const [{ tasks }, { canEdit }] = [file, useUser()];
  /** `fresh` is a task that has been dropped and not yet saved. */
  const [chosen, choose] = useState<{ name: string; fresh?: Task }>();
  const missing = useMissingNeeds(draft, tasks);
  const places = useMemo(() => placesOf(tasks), [tasks]);
  const shown = useMemo(() => {
    const all = new Map<string, Task>(tasks.entries().map(([name, task]) => [name, { ...task, at: places.get(name) }]));
    return chosen?.fresh ? all.set(chosen.name, chosen.fresh) : all;
  }, [tasks, places, chosen]);

  /** Writes down every place first, so that an edit moves no other task. */
  const placed = (edit: (own: Document) => void) =>
    editing((own) => {
      for (const [name, { at }] of tasks) if (!at) assign(own, ["tasks", name], { at: places.get(name) });
      edit(own);
    });
  const change = useAction((edit: (own: Document) => void) => draft.commit(placed(edit)));

  const form = useRef<TaskFormHandle>(null);
  /** Saves the open task first. If that fails, its form stays and says why. */
  function turnTo(next: typeof chosen): void {
    if (!form.current) return choose(next);
    form.current.saveChanges().then(
      () => choose(next),
      () => undefined,
    );
  }
  function add({ kind, name: object }: Offered, at?: Place): void {
    let name = object;
    for (let number = 2; shown.keys().some((own) => sameName(own, name)); number++) name = `${object}_${number}`;
    const below = Math.max(0, ...shown.values().map((task) => (task.at?.[1] ?? 0) + 2 * NODE.height));
    turnTo({ name, fresh: { [kind]: object, at: at ?? [0, below] } });
  }
  function move(moved: Map<string, Place>): void {
    if (chosen?.fresh && moved.has(chosen.name))
      choose({ ...chosen, fresh: { ...chosen.fresh, at: moved.get(chosen.name) } });
    draft.edit(
      placed((own) => moved.forEach((at, name) => tasks.has(name) && assign(own, ["tasks", name], { at })))(
        draft.state.text,
      ),
    );
  }
  function connect(arrows: { task: string; needs: string }[]): void {
    const added = (name: string) => arrows.filter(({ task }) => task === name).map(({ needs }) => needs);
    change.mutate((own) => {
      // Read afresh, as an arrow added just before may have been saved since the click.
      const now = readWorkflow(String(own)).tasks;
      changeNeeds(own, now, (needs, name) => [...new Set([...needs, ...added(name)])]);
    });
  }
  function remove(names: string[], edges: { source: string; target: string }[]): void {
    const isCut = (source: string, target: string) =>
      names.includes(source) || edges.some((own) => own.source === source && own.target === target);
    choose(undefined);
    change.mutate((own) => {
      changeNeeds(own, tasks, (needs, task) => needs.filter((need) => !isCut(need, task)));
      names.forEach((name) => own.deleteIn(["tasks", name]));
    });
  }
  async function save(old: string, name: string, task: Task): Promise<void> {
    if (tasks.keys().some((own) => own !== old && sameName(own, name)))
      throw new Error(t("Another task has this name."));
    await draft.commit(
      placed((own) => {
        if (!tasks.has(old)) return append(own, "tasks", { ...task, at: shown.get(old)?.at }, name);
        assign(own, ["tasks", old], task);
        changeNeeds(own, tasks, (needs, other) =>
          other === old ? needs : needs.map((need) => (need === old ? name : need)),
        );
        const all = own.get("tasks");
        const key = isMap(all) && all.items.map((pair) => pair.key).find((own) => isScalar(own) && own.value === old);
        if (isScalar(key)) key.value = name;
      }),
    );
    choose(undefined);
  }

  const task = chosen && shown.get(chosen.name);
  return (
    <div className="row fill">
      {canEdit && <Palette onAdd={add} />}
      <div className="column fill">
        <ReactFlowProvider>
          <Canvas
            tasks={shown}
            proposed={missing}
            chosen={chosen?.name}
            canConnect={(name) => tasks.has(name)}
            onChoose={(name) =>
              name !== chosen?.name && (name || !chosen?.fresh) && turnTo(name ? { name } : undefined)
            }
            onDrop={add}
            onMove={move}
            onConnect={(needs, own) => connect([{ task: own, needs }])}
            onDelete={remove}
          />
        </ReactFlowProvider>
        {/* Below the canvas, so that its coming moves no task from under the pointer. */}
        <MissingNeeds missing={missing} onAdd={connect} />
      </div>
      <aside className="side column" style={{ width: 300 }} aria-label={t("Settings")}>
        {chosen && task ? (
          <TaskForm
            ref={form}
            key={`${chosen.name} ${task.needs?.join()}`}
            name={chosen.name}
            task={task}
            tasks={tasks}
            onSave={(name, own) => save(chosen.name, name, own)}
            onDelete={() => remove([chosen.name], [])}
            onRun={onRun}
            onClose={() => choose(undefined)}
          />
        ) : (
          <Settings draft={draft} file={file} />
        )}
      </aside>
    </div>
  );
}
