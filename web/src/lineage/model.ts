import type { UseQueryResult } from "@tanstack/react-query";

import { api, type Schema } from "../api/client";
import { useFetched } from "../api/hooks";
import type { TablePath } from "../catalog/kinds";

/** A table, or one of its columns. */
export type Item = Schema["LineageNode"] & { column?: string };
type Arrow = Omit<Schema["LineageEdge"], "columns">;

export interface Graph {
  /** The id of the item that was asked about. */
  table: string;
  nodes: Item[];
  edges: Arrow[];
}

export function useLineage(path: TablePath): UseQueryResult<Schema["LineageGraph"]> {
  return useFetched(["catalog", path, "lineage"], () =>
    api.GET("/api/databases/{database}/tables/{table}/lineage", { params: { path } }),
  );
}

/** The arrows on every way from `start`, each entered at its `near` end. */
function followed(start: string, arrows: Arrow[], near: "from" | "to", far: "from" | "to"): Arrow[] {
  const [leaving, seen] = [Map.groupBy(arrows, (arrow) => arrow[near]), new Set([start])];
  for (const id of seen) leaving.get(id)?.forEach((arrow) => seen.add(arrow[far]));
  return arrows.filter((arrow) => seen.has(arrow[near]));
}

/** The columns that one column of the table comes from and goes into, at any distance. */
export function traced({ table, nodes, edges }: Schema["LineageGraph"], column: string): Graph {
  const [tables, columns] = [new Map(nodes.map((node) => [node.id, node])), new Map<string, Item>()];
  function idOf(owner: string, name: string): string {
    // A statement may spell a column in another case than its table does.
    const id = JSON.stringify([owner, name.toLowerCase()]);
    if (!columns.has(id)) columns.set(id, { ...tables.get(owner)!, id, column: name });
    return id;
  }
  const start = idOf(table, column);
  const all = edges.flatMap(({ from, to, writers, columns: links }) =>
    links.map((link) => ({ from: idOf(from, link.source_column), to: idOf(to, link.column), writers })),
  );
  const kept = [...new Set([...followed(start, all, "to", "from"), ...followed(start, all, "from", "to")])];
  const ids = new Set([start, ...kept.flatMap(({ from, to }) => [from, to])]);
  return { table: start, nodes: [...ids].map((id) => columns.get(id)!), edges: kept };
}
