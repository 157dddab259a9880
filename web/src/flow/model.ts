import { keepPreviousData, useQuery } from "@tanstack/react-query";

import { api, dataOf, type Schema } from "../api/client";
import { useFetched } from "../api/hooks";
import { locale } from "../i18n";
import { readYaml } from "../objects/yaml";
import type { Place } from "../workflow/model";

export const REST = ".rest";
export const NODE = { width: 176, height: 50 };

export type Kind = Schema["NodeKind"];
export type Planned = Schema["PlannedNode"];
export type Settings = Record<string, unknown>;

export interface FlowNode extends Settings {
  kind: string;
  title?: string;
  inputs?: string[];
  at?: Place;
}

export type Nodes = Map<string, FlowNode>;

export function readFlow(text: string): { nodes: Nodes; parameters: Record<string, string> } {
  const { nodes, parameters } = readYaml<{ nodes: Record<string, FlowNode>; parameters: Record<string, string> }>(text);
  return { nodes: new Map(Object.entries(nodes ?? {})), parameters: parameters ?? {} };
}

/** The server's labels are `English|中文`. */
export function worded(label: string): string {
  const [english, chinese] = label.split("|");
  return (locale === "en" ? english : (chinese ?? english)) ?? "";
}

export function nodeOf(port: string): string {
  return port.endsWith(REST) ? port.slice(0, -REST.length) : port;
}

export function needsOf(nodes: Nodes): Map<string, { needs: string[]; at?: Place }> {
  return new Map(
    [...nodes].map(([id, { inputs = [], at }]) => [id, { needs: inputs.filter(Boolean).map(nodeOf), at }]),
  );
}

/** Never one that another node has had, as a watermark goes by it. */
export function freshId(kind: string): string {
  return `${kind}_${Math.random().toString(36).slice(2, 6)}`;
}

export function withoutInputs(
  node: FlowNode,
  kind: Kind | undefined,
  isCut: (port: string, at: number) => boolean,
): FlowNode {
  const inputs = node.inputs?.map((port, at) => (isCut(port, at) ? "" : port));
  // A join's two sides keep their places.
  return { ...node, inputs: kind?.inputs[1] === 2 ? inputs : inputs?.filter(Boolean) };
}

export function useKinds(): Kind[] | undefined {
  return useFetched(["node kinds"], () => api.GET("/api/node-kinds"), { staleTime: "static" }).data;
}

export function planQuery(name: string, { nodes, parameters }: ReturnType<typeof readFlow>) {
  // Moving or renaming a node changes no plan.
  const bare = Object.fromEntries([...nodes].map(([id, node]) => [id, { ...node, at: undefined, title: undefined }]));
  const text = JSON.stringify({ parameters, nodes: bare });
  return {
    queryKey: ["plan", name, text],
    queryFn: ({ signal }: { signal: AbortSignal }) =>
      dataOf(api.POST("/api/flows/{name}/plan", { params: { path: { name } }, body: { text }, signal })),
    staleTime: 5000,
  };
}

export function usePlan(name: string, file: ReturnType<typeof readFlow>) {
  return useQuery({ ...planQuery(name, file), placeholderData: keepPreviousData });
}
