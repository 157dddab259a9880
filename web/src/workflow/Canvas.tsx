import "@xyflow/react/style.css";

import { useComputedColorScheme } from "@mantine/core";
import {
  Background,
  ControlButton,
  Controls,
  type Edge,
  Handle,
  MarkerType,
  type Node,
  type NodeProps,
  Position,
  ReactFlow,
  useReactFlow,
} from "@xyflow/react";
import { ListChecks, MousePointerClick, Network, SquareTerminal } from "lucide-react";
import { useState } from "react";

import { report } from "../api/hooks";
import { t } from "../i18n";
import { KINDS } from "../objects/kinds";
import { useUser } from "../shell/user";
import { Empty, Note } from "../ui/Page";
import { arranged, dependsOn, kindOf, NODE, type Place, type Task } from "./model";
import { DRAGGED_TYPE, type Offered } from "./Palette";

type TaskNode = Node<{ task: Task }>;

function TaskBox({ id, data: { task } }: NodeProps<TaskNode>) {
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
        <b className="clip" title={id} style={{ fontWeight: 600 }}>
          {id}
        </b>
        <Note>{[noun, task.cluster].filter(Boolean).join(" · ")}</Note>
      </div>
      <Handle type="source" position={Position.Bottom} />
    </div>
  );
}

const NODE_TYPES = { task: TaskBox };
const FIT = { maxZoom: 1, padding: 0.15 };
const LABELS = {
  "controls.zoomIn.ariaLabel": t("Zoom in"),
  "controls.zoomOut.ariaLabel": t("Zoom out"),
  "controls.fitView.ariaLabel": t("Show everything"),
};

interface Props {
  /** Each has its place. */
  tasks: Map<string, Task>;
  chosen?: string;
  canConnect: (name: string) => boolean;
  onChoose: (name?: string) => void;
  onDrop: (offered: Offered, at: Place) => void;
  onMove: (places: Map<string, Place>) => void;
  onConnect: (source: string, target: string) => void;
  onDelete: (tasks: string[], edges: Edge[]) => void;
}

export function Canvas({ tasks, chosen, canConnect, onChoose, onDrop, onMove, onConnect, onDelete }: Props) {
  const [flow, { canEdit }, colours] = [useReactFlow(), useUser(), useComputedColorScheme()];
  const [drawn, setDrawn] = useState<{ of?: Props["tasks"]; nodes: TaskNode[]; edges: Edge[] }>({
    nodes: [],
    edges: [],
  });
  const [startsFilled] = useState(tasks.size > 0);
  if (drawn.of !== tasks) {
    // The canvas keeps what it has measured in the nodes.
    const measured = new Map(drawn.nodes.map((node) => [node.id, node]));
    const nodes = [...tasks].map(([id, task]) => {
      const position = { x: task.at![0], y: task.at![1] };
      return {
        ...measured.get(id),
        ...NODE,
        id,
        type: "task",
        ariaLabel: id,
        position,
        selected: id === chosen,
        data: { task },
      };
    });
    const markerEnd = { type: MarkerType.ArrowClosed, color: "#868e96" };
    const edges = [...tasks].flatMap(([target, { needs = [] }]) =>
      needs.map((source) => ({
        id: JSON.stringify([source, target]),
        source,
        target,
        markerEnd,
        ariaLabel: `${source} → ${target}`,
      })),
    );
    setDrawn({ of: tasks, nodes, edges });
  }

  function refusal(source: string, target: string): string | undefined {
    if (!canConnect(source) || !canConnect(target)) return t("Save the task first.");
    if (dependsOn(tasks, source, target)) return t("That would make a cycle.");
  }
  function arrange(): void {
    onMove(arranged(tasks));
    requestAnimationFrame(() => void flow.fitView(FIT));
  }
  return (
    <div
      className="canvas fill"
      style={{ position: "relative" }}
      onDragOver={(event) => event.dataTransfer.types.includes(DRAGGED_TYPE) && event.preventDefault()}
      onDrop={({ dataTransfer, clientX, clientY }) => {
        const { x, y } = flow.screenToFlowPosition({ x: clientX, y: clientY });
        onDrop(JSON.parse(dataTransfer.getData(DRAGGED_TYPE)) as Offered, [
          Math.round(x - NODE.width / 2),
          Math.round(y - NODE.height / 2),
        ]);
      }}
    >
      <ReactFlow
        nodes={drawn.nodes}
        edges={drawn.edges}
        nodeTypes={NODE_TYPES}
        forceColorMode={colours}
        ariaLabelConfig={LABELS}
        fitView={startsFilled}
        fitViewOptions={FIT}
        minZoom={0.1}
        connectionRadius={48}
        nodesDraggable={canEdit}
        nodesConnectable={canEdit}
        deleteKeyCode={canEdit ? ["Delete", "Backspace"] : null}
        onNodesChange={(changes) => setDrawn((old) => ({ ...old, nodes: changes.applyTo(old.nodes) }))}
        onEdgesChange={(changes) => setDrawn((old) => ({ ...old, edges: changes.applyTo(old.edges) }))}
        onNodeClick={(_, { id }) => onChoose(id)}
        onKeyDown={({ key, target }) =>
          key === "Enter" &&
          (target as HTMLElement).matches(".react-flow__node") &&
          onChoose((target as HTMLElement).dataset.id)
        }
        onPaneClick={() => onChoose()}
        onNodeDragStop={(_, __, nodes) =>
          onMove(new Map(nodes.map(({ id, position: { x, y } }) => [id, [Math.round(x), Math.round(y)]])))
        }
        isValidConnection={({ source, target }) =>
          !refusal(source, target) && !tasks.get(target)?.needs?.includes(source)
        }
        onConnect={({ source, target }) => onConnect(source, target)}
        onConnectEnd={(_, { isValid, fromNode, toNode, fromHandle }) => {
          if (isValid || !fromNode || !toNode || fromNode.id === toNode.id) return;
          const why = fromHandle.type === "source" ? refusal(fromNode.id, toNode.id) : refusal(toNode.id, fromNode.id);
          if (why) report(new Error(why));
        }}
        onBeforeDelete={async ({ nodes, edges }) => {
          onDelete(
            nodes.map(({ id }) => id),
            edges,
          );
          // They go when the file has changed.
          return false;
        }}
      >
        <Background gap={20} />
        <Controls showInteractive={false} fitViewOptions={FIT}>
          {canEdit && (
            <ControlButton aria-label={t("Arrange")} title={t("Arrange")} onClick={arrange}>
              <Network style={{ fill: "none" }} />
            </ControlButton>
          )}
        </Controls>
      </ReactFlow>
      {tasks.size === 0 && (
        <div className="column" style={{ position: "absolute", inset: 0, pointerEvents: "none" }}>
          <Empty
            icon={MousePointerClick}
            title={t("Drag work here from the left")}
            hint={t("Then drag from the dot under a task to the task that follows it.")}
          />
        </div>
      )}
    </div>
  );
}
