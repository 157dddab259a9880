import type { Schema } from "../api/client";
import { numberOf, type Row, textOf } from "../api/values";

export type Chart = Schema["Chart"];

const MAX_SERIES = 12;
const MOMENT = /^\d{4}-\d\d-\d\d( \d\d:\d\d:\d\d(\.\d+)?)?$/;

/** One value of the axis. */
export interface Point {
  key: unknown;
  /** One for each series. */
  values: (number | null)[];
  total: number;
}

export interface Points {
  points: Point[];
  series: string[];
  /** Those left out included. */
  seriesCount: number;
  scale: "time" | "number" | "category";
}

export function titleOf({ title, value, axis }: Chart): string {
  return title ?? (axis ? `${value} · ${axis}` : value);
}

function largestSeries(rows: Row[]): string[] {
  const sizes = new Map<string, number>();
  for (const [, series, value] of rows)
    sizes.set(textOf(series), (sizes.get(textOf(series)) ?? 0) + Math.abs(numberOf(value) || 0));
  return [...sizes].sort((left, right) => right[1] - left[1]).map(([name]) => name);
}

/** From a chart's rows, which come in the order of their axis. */
export function pointsOf(rows: Row[], hasSeries: boolean, valueName: string): Points {
  const all = hasSeries ? largestSeries(rows) : [valueName];
  const [series, points] = [all.slice(0, MAX_SERIES), [] as Point[]];
  for (const row of rows) {
    const [key, value, at] = [row[0], numberOf(row.at(-1)), hasSeries ? series.indexOf(textOf(row[1])) : 0];
    if (!hasSeries || JSON.stringify(points.at(-1)?.key) !== JSON.stringify(key))
      points.push({ key, values: series.map(() => null), total: 0 });
    if (at < 0 || !Number.isFinite(value)) continue;
    points.at(-1)!.values[at] = value;
    points.at(-1)!.total += value;
  }
  const isAll = (test: (key: unknown) => boolean) => points.every(({ key }) => key === null || test(key));
  const isNumber = (key: unknown) => typeof key === "number" || (typeof key === "string" && /^-?\d+\.\d+$/.test(key));
  const scale = isAll((key) => typeof key === "string" && MOMENT.test(key))
    ? "time"
    : isAll(isNumber)
      ? "number"
      : "category";
  return { points, series, seriesCount: all.length, scale };
}

export function largestFirst(points: Point[]): Point[] {
  return points.toSorted((left, right) => right.total - left.total);
}
