import { quoteName } from "../api/sql";
import { type Column, isNumeric, isTemporal } from "../api/values";
import { t } from "../i18n";
import type { Chart } from "./points";

export const AGGREGATES = {
  count: t("Count"),
  distinct: t("Distinct count"),
  sum: t("Sum"),
  avg: t("Average"),
  min: t("Minimum"),
  max: t("Maximum"),
  median: t("Median"),
};

export type Aggregate = keyof typeof AGGREGATES;

/** A name that the engine's own keywords cannot be. */
const PLAIN = /^(?!current_)(\p{L}+_[\p{L}\p{N}_]+|\p{Script=Han}+)$/u;

/** An empty column stands for every row. */
export function valueOf(aggregate: Aggregate, column: string): string {
  if (column === "") return "count(*)";
  const name = PLAIN.test(column) ? column : quoteName(column);
  return aggregate === "distinct" ? `count(distinct ${name})` : `${aggregate}(${name})`;
}

/** `undefined` for an expression that the form cannot have made. */
export function partsOf(value: string, columns: Column[]): { aggregate: Aggregate; column: string } | undefined {
  const bare = (text: string) => text.replaceAll("`", "").toLowerCase();
  const names = ["", ...columns.map(({ name }) => name)];
  const all = (Object.keys(AGGREGATES) as Aggregate[]).flatMap((aggregate) =>
    names.map((column) => ({ aggregate, column })),
  );
  return all.find(({ aggregate, column }) => bare(valueOf(aggregate, column)) === bare(value));
}

export function suggestedChart(columns: Column[]): Chart {
  const moment = columns.find(({ type }) => isTemporal(type));
  const axis = moment ?? columns.find(({ type }) => type === "string") ?? columns[0];
  const measure = columns.findLast((own) => own !== axis && isNumeric(own.type) && !/(id|key)$/i.test(own.name));
  return { type: moment ? "line" : "bar", axis: axis?.name, value: valueOf("sum", measure?.name ?? "") };
}
