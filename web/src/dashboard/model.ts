import { useQueries } from "@tanstack/react-query";
import type { LayoutItem } from "react-grid-layout";
import { useSearchParams } from "react-router";

import { api, dataOf, type Schema } from "../api/client";
import { type Column, parseExactly } from "../api/values";
import type { Chart } from "../charts/points";

export interface DashboardFile {
  charts: Chart[];
  filters: string[];
}

/** One that a click made names its tile, which goes on showing everything. */
export type Filter = Schema["Filter"] & { tile?: number };

export const COLUMNS = 12;

export function useFilters(): [Filter[], (column: string, filter?: Filter) => void] {
  const [search, setSearch] = useSearchParams();
  const all = search.getAll("filter").map((text) => JSON.parse(text) as Filter);
  function set(column: string, filter?: Filter): void {
    const kept = [...all.filter((own) => own.column !== column), ...(filter ? [filter] : [])];
    setSearch({ filter: kept.map((own) => JSON.stringify(own)) });
  }
  return [all, set];
}

export async function explore(
  name: string,
  chart: number,
  body: Schema["Exploration"],
  signal: AbortSignal,
): Promise<Schema["Explored"]> {
  const params = { path: { name, chart } };
  return parseExactly(
    await dataOf(api.POST("/api/dashboards/{name}/charts/{chart}", { params, body, signal, parseAs: "text" })),
  );
}

/** The columns of the dashboard's worksheets, each with a chart that has it. */
export function useColumns(name: string, charts: Chart[], enabled: boolean): (Column & { chart: number })[] {
  const firsts = [...new Set(charts.map(({ worksheet }) => charts.findIndex((own) => own.worksheet === worksheet)))];
  const found = useQueries({
    queries: firsts.map((chart) => ({
      queryKey: ["columns", name, charts[chart]?.worksheet],
      queryFn: ({ signal }: { signal: AbortSignal }) => explore(name, chart, { values_of: "" }, signal),
      enabled,
    })),
  });
  return found.flatMap(({ data }, at) => data?.columns.map((column) => ({ ...column, chart: firsts[at]! })) ?? []);
}

/** Charts without a place fill rows below the others. */
export function layoutOf(charts: Chart[]): LayoutItem[] {
  let [x, y] = [0, Math.max(0, ...charts.map(({ at }) => (at ? at[1]! + at[3]! : 0)))];
  return charts.map(({ at, type }, position) => {
    const [w, h] = type === "number" ? [3, 3] : [6, 7];
    if (!at && x + w > COLUMNS) [x, y] = [0, y + 7];
    const place = at ?? [(x += w) - w, y, w, h];
    return { i: String(position), x: place[0]!, y: place[1]!, w: place[2]!, h: place[3]!, minW: 2, minH: 3 };
  });
}
