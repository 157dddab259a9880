import { type Edge, Handle, type Node, type NodeProps, Position } from "@xyflow/react";
import { ListChecks, SquareTerminal } from "lucide-react";
import { useMemo } from "react";

import type { Schema } from "../api/client";
import { t } from "../i18n";
import { KINDS } from "../objects/kinds";
import { Board } from "../ui/Board";
import { Note } from "../ui/Page";
import { arranged, dependsOn, kindOf, NODE, type Place, type Task } from "./model";
import { DRAGGED_TYPE, type Offered } from "./Palette";

function TaskBox({ id, data: { task } }: NodeProps<Node<{ task: Task }>>) {
  const kind = kindOf(task);
  const [Icon, noun] = kind
    ? [KINDS[kind].icon, KINDS[kind].singular]
    : task.checks
      ? [ListChecks, t("Checks")]
      : [SquareTerminal, "Shell"];
  return (
    <div className="task-node">
      <Handle type="target" position={Position.Top} />
      <Icon />
      <div className="column fill">
        <span className="clip" title={id} style={{ fontWeight: 600 }}>
          {id}
        </span>
        <Note>{[noun, task.cluster].filter(Boolean).join(" · ")}</Note>
      </div>
      <Handle type="source" position={Position.Bottom} />
    </div>
  );
}

const NODE_TYPES = { task: TaskBox };
const PROPOSED = { className: "proposed", selectable: false, focusable: false, deletable: false };

interface Props {
  /** Each has its place. */
  tasks: Map<string, Task>;
  proposed: Schema["MissingNeed"][];
  chosen?: string;
  canConnect: (name: string) => boolean;
  onChoose: (name?: string) => void;
  onDrop: (offered: Offered, at: Place) => void;
  onMove: (places: Map<string, Place>) => void;
  onConnect: (source: string, target: string) => void;
  onDelete: (tasks: string[], edges: Edge[]) => void;
}

export function Canvas({ tasks, proposed, canConnect, onDrop, onConnect, ...rest }: Props) {
  const drawing = useMemo(() => {
    const nodes = [...tasks].map(([id, task]) => ({
      ...NODE,
      id,
      type: "task",
      ariaLabel: id,
      position: { x: task.at![0], y: task.at![1] },
      data: { task },
    }));
    const arrow = (source: string, target: string) => ({
      id: JSON.stringify([source, target]),
      source,
      target,
      ariaLabel: `${source} → ${target}`,
    });
    const edges = [...tasks].flatMap(([target, { needs = [] }]) => needs.map((source) => arrow(source, target)));
    const dashed = proposed.map(({ needs, task }) => {
      const own = arrow(needs, task);
      return { ...own, ...PROPOSED, ariaLabel: t("Proposed: {0}", own.ariaLabel) };
    });
    return { nodes, edges: [...edges, ...dashed] };
  }, [tasks, proposed]);
  function refusal(source: string, target: string): string | undefined {
    if (!canConnect(source) || !canConnect(target)) return t("Save the task first.");
    if (dependsOn(tasks, source, target)) return t("That would make a cycle.");
  }
  return (
    <Board
      {...rest}
      drawing={drawing}
      nodeTypes={NODE_TYPES}
      size={NODE}
      draggedType={DRAGGED_TYPE}
      empty={[t("Drag work here from the left"), t("Then drag from the dot under a task to the task that follows it.")]}
      refusal={refusal}
      onDrop={(dragged, at) => onDrop(JSON.parse(dragged) as Offered, at)}
      onArrange={() => rest.onMove(arranged(tasks))}
      onConnect={({ source, target }) => tasks.get(target)?.needs?.includes(source) || onConnect(source, target)}
    />
  );
}
