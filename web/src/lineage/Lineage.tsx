import "../workflow/workflow.css";

import type { Edge } from "@xyflow/react";
import { Network } from "lucide-react";
import { useMemo, useState } from "react";

import type { Schema } from "../api/client";
import type { TablePath } from "../catalog/kinds";
import { t } from "../i18n";
import { Diagram } from "../ui/Diagram";
import { Choice } from "../ui/Fields";
import { Loaded } from "../ui/Loaded";
import { Empty, Note } from "../ui/Page";
import { arranged } from "../workflow/model";
import { ItemBox, type ItemNode, sizeOf } from "./ItemBox";
import { nameOf } from "./items";
import { type Graph, traced, useLineage } from "./model";

const NODE_TYPES = { item: ItemBox };

function drawingOf({ table, nodes, edges }: Graph): { nodes: ItemNode[]; edges: Edge[] } {
  const entering = Map.groupBy(edges, ({ to }) => to);
  const boxes = new Map(
    nodes.map((item) => {
      const arrows = entering.get(item.id) ?? [];
      const data = { item, writers: [...new Set(arrows.flatMap(({ writers }) => writers))] };
      const label = [nameOf(item), item.column].filter(Boolean).join(".");
      return [item.id, { data, label, size: sizeOf(data), needs: arrows.map(({ from }) => from) }];
    }),
  );
  const places = arranged(boxes, undefined, "LR");
  return {
    nodes: [...boxes].map(([id, { data, label, size }]) => {
      const [x, y] = places.get(id)!;
      return { ...size, id, data, type: "item", ariaLabel: label, position: { x, y }, selected: id === table };
    }),
    edges: edges.map(({ from, to }, at) => ({
      id: String(at),
      source: from,
      target: to,
      ariaLabel: `${boxes.get(from)!.label} → ${boxes.get(to)!.label}`,
    })),
  };
}

export default function Lineage({ path, columns }: { path: TablePath; columns: string[] }) {
  return (
    <Loaded query={useLineage(path)}>
      {(graph) =>
        graph.edges.length > 0 ? (
          <Drawn graph={graph} columns={columns} />
        ) : (
          <Empty
            icon={Network}
            title={t("No lineage yet")}
            hint={t("It appears once a statement makes this from other tables, or something from this.")}
          />
        )
      }
    </Loaded>
  );
}

function Drawn({ graph, columns }: { graph: Schema["LineageGraph"]; columns: string[] }) {
  const [column, setColumn] = useState("");
  const drawing = useMemo(() => drawingOf(column ? traced(graph, column) : graph), [graph, column]);
  return (
    <>
      <div className="bar">
        <Choice
          w={220}
          aria-label={t("Column")}
          none={t("The whole table")}
          options={columns}
          value={column}
          onChange={setColumn}
        />
        <Note>
          {!column && t("Choose a column to see where it comes from and where it goes.")}
          {drawing.edges.length === 0 && t("No other column is linked to this one.")}
        </Note>
      </div>
      <div className="canvas fill">
        {/* The key fits the view to each new drawing. */}
        <Diagram
          key={column}
          {...drawing}
          nodeTypes={NODE_TYPES}
          nodeOrigin={[0.5, 0.5]}
          fitView
          nodesDraggable={false}
          nodesFocusable={false}
          edgesFocusable={false}
          elementsSelectable={false}
        />
      </div>
    </>
  );
}
