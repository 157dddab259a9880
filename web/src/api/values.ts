declare global {
  interface JSON {
    rawJSON(text: string): object;
  }
}

export type Row = unknown[];
export interface Column {
  name: string;
  type: string;
}
export interface Table {
  columns: Column[];
  rows: Row[];
}

const LONG_INTEGER = /[[,:]-?\d{16,}[,\]}]/;

/** Keeps the digits of integers that a double would round. */
export function parseExactly<T>(json: string): T {
  const keep = (_: string, value: unknown, context?: { source: string }) =>
    Number.isInteger(value) && !Number.isSafeInteger(value) && context ? JSON.rawJSON(context.source) : value;
  return JSON.parse(json, LONG_INTEGER.test(json) ? keep : undefined) as T;
}

export function textOf(value: unknown): string {
  if (value === null) return "NULL";
  return typeof value === "object" ? JSON.stringify(value) : String(value);
}

export function numberOf(value: unknown): number {
  return typeof value === "number" ? value : Number(textOf(value));
}

export function isNumeric(type: string): boolean {
  return /^(tinyint|smallint|bigint|u?int|float|double|decimal)/i.test(type);
}

export function isTemporal(type: string): boolean {
  return /^(date|timestamp)/.test(type);
}

export function sameName(left: string, right: string): boolean {
  return left.toLowerCase() === right.toLowerCase();
}

/** Each row as its columns' text, by name. */
export function records({ columns, rows }: Table): Record<string, string>[] {
  return rows.map((row) => Object.fromEntries(columns.map(({ name }, at) => [name, textOf(row[at] ?? "")])));
}
