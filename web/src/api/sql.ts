import { api, dataOf, Refusal, type Schema } from "./client";
import { type Column, parseExactly, type Row, type Table } from "./values";

export function quoteName(...parts: string[]): string {
  return parts.map((part) => `\`${part.replaceAll("`", "``")}\``).join(".");
}

/** Runs a script, and gives all the rows of its last query. */
export async function runSql(script: Schema["Script"], signal?: AbortSignal): Promise<Table> {
  const lines = await dataOf(api.POST("/api/sql", { body: script, parseAs: "text", signal }));
  let [columns, pages]: [Column[], Row[][]] = [[], []];
  for (const text of lines.trimEnd().split("\n")) {
    const line = parseExactly<Partial<Table> & { error?: Schema["Error"] }>(text);
    if (line.error) throw new Refusal(line.error);
    if (line.columns) [columns, pages] = [line.columns, []];
    if (line.rows) pages.push(line.rows);
  }
  return { columns, rows: pages.flat() };
}

export function splitScript(sql: string): Promise<Schema["Statement"][]> {
  return dataOf(api.POST("/api/statements", { body: { sql } }));
}
