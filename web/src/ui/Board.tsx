import { type Connection, ControlButton, type Edge, type Node, type NodeTypes, useReactFlow } from "@xyflow/react";
import { MousePointerClick, Network } from "lucide-react";
import { type MouseEvent, useState } from "react";

import { report } from "../api/hooks";
import { t } from "../i18n";
import { useUser } from "../shell/user";
import { Diagram, FIT } from "./Diagram";
import { Empty } from "./Page";

type Place = [number, number];

interface Drawing {
  nodes: Node[];
  edges: Edge[];
}

interface Props {
  /** The same object, for as long as nothing in it changes. */
  drawing: Drawing;
  nodeTypes: NodeTypes;
  chosen?: string;
  size: { width: number; height: number };
  draggedType: string;
  /** A title and a hint. */
  empty: [string, string];
  /** Why an arrow may not be drawn. */
  refusal: (source: string, target: string) => string | undefined;
  onChoose: (id?: string) => void;
  onSelect?: (ids: string[]) => void;
  onMenu?: (id: string, event: MouseEvent) => void;
  /** With the arrow that it was dropped on, if any. */
  onDrop: (dragged: string, at: Place, edge?: string) => void;
  onMove: (places: Map<string, Place>) => void;
  onArrange: () => void;
  onConnect: (connection: Connection) => void;
  onDelete: (ids: string[], edges: Edge[]) => void;
}

/** Boxes and arrows, for workflows and flows alike. It only reports edits; the drawing changes when the file has. */
export function Board({ drawing, nodeTypes, chosen, size, draggedType, empty, refusal, ...on }: Props) {
  const [flow, { canEdit }] = [useReactFlow(), useUser()];
  const [drawn, setDrawn] = useState<Drawing & { of?: Drawing; chosen?: string }>({ nodes: [], edges: [] });
  const [startsFilled] = useState(drawing.nodes.length > 0);
  if (drawn.of !== drawing) {
    // The canvas keeps what it has measured, selected and is dragging in the nodes.
    const old = new Map(drawn.nodes.map((node) => [node.id, node]));
    const merged = (node: Node, own = old.get(node.id)) => ({
      ...own,
      ...node,
      position: own?.dragging ? own.position : node.position,
      selected: node.id === chosen || (chosen === drawn.chosen && own?.selected),
    });
    setDrawn({ of: drawing, chosen, nodes: drawing.nodes.map((node) => merged(node)), edges: drawing.edges });
  }
  function arrange(): void {
    on.onArrange();
    requestAnimationFrame(() => void flow.fitView(FIT));
  }
  return (
    <div
      className="canvas fill"
      style={{ position: "relative" }}
      onDragOver={(event) => event.dataTransfer.types.includes(draggedType) && event.preventDefault()}
      onDrop={({ dataTransfer, clientX, clientY, target }) => {
        const { x, y } = flow.screenToFlowPosition({ x: clientX, y: clientY });
        const edge = (target as Element).closest<SVGElement>(".react-flow__edge")?.dataset.id;
        on.onDrop(
          dataTransfer.getData(draggedType),
          [Math.round(x - size.width / 2), Math.round(y - size.height / 2)],
          edge,
        );
      }}
    >
      <Diagram
        nodes={drawn.nodes}
        edges={drawn.edges}
        nodeTypes={nodeTypes}
        fitView={startsFilled}
        connectionRadius={48}
        nodesDraggable={canEdit}
        nodesConnectable={canEdit}
        deleteKeyCode={canEdit ? "Delete" : null}
        onNodesChange={(changes) => setDrawn((old) => ({ ...old, nodes: changes.applyTo(old.nodes) }))}
        onEdgesChange={(changes) => setDrawn((old) => ({ ...old, edges: changes.applyTo(old.edges) }))}
        onSelectionChange={({ nodes }) => on.onSelect?.(nodes.map(({ id }) => id))}
        onNodeClick={(_, { id }) => on.onChoose(id)}
        onNodeContextMenu={(event, { id }) => {
          if (on.onMenu) event.preventDefault();
          on.onMenu?.(id, event);
        }}
        onKeyDown={({ key, target }) =>
          key === "Enter" &&
          (target as HTMLElement).matches(".react-flow__node") &&
          on.onChoose((target as HTMLElement).dataset.id)
        }
        onPaneClick={() => on.onChoose()}
        onNodeDragStop={(_, __, nodes) =>
          on.onMove(new Map(nodes.map(({ id, position: { x, y } }) => [id, [Math.round(x), Math.round(y)]])))
        }
        isValidConnection={({ source, target }) => !refusal(source, target)}
        onConnect={on.onConnect}
        onConnectEnd={(_, { isValid, fromNode, toNode, fromHandle }) => {
          if (isValid || !fromNode || !toNode || fromNode.id === toNode.id) return;
          const why = fromHandle.type === "source" ? refusal(fromNode.id, toNode.id) : refusal(toNode.id, fromNode.id);
          if (why) report(new Error(why));
        }}
        onBeforeDelete={async ({ nodes, edges }) => {
          if (nodes.length + edges.length > 0)
            on.onDelete(
              nodes.map(({ id }) => id),
              edges,
            );
          return false;
        }}
      >
        {canEdit && (
          <ControlButton aria-label={t("Arrange")} title={t("Arrange")} onClick={arrange}>
            <Network style={{ fill: "none" }} />
          </ControlButton>
        )}
      </Diagram>
      {drawing.nodes.length === 0 && (
        <div className="column" style={{ position: "absolute", inset: 0, pointerEvents: "none" }}>
          <Empty icon={MousePointerClick} title={empty[0]} hint={empty[1]} />
        </div>
      )}
    </div>
  );
}
