import type { Schema } from "../api/client";
import { t } from "../i18n";
import { readYaml } from "../objects/yaml";

export type Cell = Schema["Cell"] & { id: string };
export type CellRun = Schema["CellRun"];
export type CellKind = "sql" | "python" | "chart" | "markdown";

export interface NotebookFile {
  parameters: Record<string, string>;
  cells: Cell[];
}

export const CELL_KINDS: Record<CellKind, string> = {
  sql: "SQL",
  python: "Python",
  chart: t("Chart"),
  markdown: "Markdown",
};

export function readNotebook(text: string): NotebookFile {
  const { parameters = {}, cells = [] } = readYaml<NotebookFile>(text);
  return { parameters, cells: cells.map((cell, at) => ({ ...cell, id: String(cell.id ?? at + 1) })) };
}

export function kindOf(cell: Schema["Cell"]): CellKind {
  return (Object.keys(CELL_KINDS) as CellKind[]).find((kind) => cell[kind] !== undefined) ?? "sql";
}

export function newCell(kind: CellKind, before: Cell[]): Cell {
  const id = Math.random().toString(36).slice(2, 10);
  if (kind !== "chart") return { id, [kind]: "" };
  return { id, source: before.findLast(({ name }) => name)?.name ?? "", chart: { type: "number", value: "count(*)" } };
}

function meaningOf({ name, source, sql, python, chart }: Schema["Cell"]): string {
  return JSON.stringify([name, source, sql, python, chart?.axis, chart?.bucket, chart?.series, chart?.value]);
}

function reads(cell: Cell, earlier: Cell): boolean {
  const words = (cell.sql ?? cell.python ?? cell.source ?? "").toLowerCase();
  if (cell.python !== undefined && earlier.python !== undefined) return true;
  const name = earlier.name?.toLowerCase();
  return (
    name !== undefined &&
    (words.split(/[^\p{L}\p{N}_]+/u).includes(name) || words.includes(`\`${name}\``) || words === name)
  );
}

/** The cells whose outputs are not of their present text and parameters, or of the present results that they read. */
export function staleCells({ cells, parameters }: NotebookFile, runs: Map<string, CellRun>): Set<string> {
  const stale = new Set<string>();
  cells.forEach((cell, at) => {
    const run = runs.get(cell.id);
    if (!run) return;
    const uses = (name: string) => (cell.sql ?? cell.python ?? "").includes(name);
    const hasOldParameter = Object.entries(parameters).some(
      ([name, value]) => uses(name) && run.parameters[name] !== String(value),
    );
    const isNewer = (own: Cell) => stale.has(own.id) || (runs.get(own.id)?.started_at ?? 0) > run.started_at;
    const hasOldInput = cells.slice(0, at).some((own) => isNewer(own) && reads(cell, own));
    if (meaningOf(run.cell) !== meaningOf(cell) || hasOldParameter || hasOldInput) stale.add(cell.id);
  });
  return stale;
}
