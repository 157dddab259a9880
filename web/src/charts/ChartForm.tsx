import { SimpleGrid, TextInput } from "@mantine/core";

import { type Column, isTemporal } from "../api/values";
import { t } from "../i18n";
import { Choice } from "../ui/Fields";
import { AGGREGATES, partsOf, valueOf } from "./aggregates";
import type { Chart } from "./points";

const TYPES: Record<Chart["type"], string> = {
  bar: t("Bar"),
  line: t("Line"),
  area: t("Area"),
  pie: t("Pie"),
  scatter: t("Scatter"),
  number: t("Number"),
  table: t("Data table"),
};

const BUCKETS = { day: t("Day"), week: t("Week"), month: t("Month"), year: t("Year") };

interface Props {
  chart: Chart;
  columns: Column[];
  /** How many fields go in a row. */
  across?: number;
  onChange: (chart: Chart) => void;
}

export function ChartForm({ chart, columns, across = 2, onChange }: Props) {
  const [names, parts] = [columns.map(({ name }) => name), partsOf(chart.value, columns)];
  const isDated = (axis: Chart["axis"]) => columns.some(({ name, type }) => name === axis && isTemporal(type));
  const canSplit = (type: Chart["type"]) => type !== "pie" && type !== "number";
  function change(changed: Partial<Chart>): void {
    const own = { ...chart, ...changed };
    const axis = own.type === "number" ? undefined : (own.axis ?? names[0]);
    const bucket = axis === chart.axis ? own.bucket : undefined;
    onChange({ ...own, axis, bucket: bucket || undefined, series: (canSplit(own.type) && own.series) || undefined });
  }
  return (
    <SimpleGrid cols={across} spacing={8} verticalSpacing={6}>
      <Choice label={t("Chart type")} options={TYPES} value={chart.type} onChange={(type) => change({ type })} />
      <Choice
        label={t("Axis")}
        disabled={chart.type === "number"}
        options={names}
        value={chart.axis ?? ""}
        onChange={(axis) => change({ axis })}
      />
      {parts ? (
        <>
          <Choice
            label={t("Value")}
            none={t("All rows")}
            options={names}
            value={parts.column}
            onChange={(column) => change({ value: valueOf(parts.aggregate, column) })}
          />
          <Choice
            label={t("Aggregate")}
            disabled={parts.column === ""}
            options={AGGREGATES}
            value={parts.aggregate}
            onChange={(aggregate) => change({ value: valueOf(aggregate, parts.column) })}
          />
        </>
      ) : (
        <TextInput
          label={t("Value")}
          style={{ gridColumn: "span 2" }}
          value={chart.value}
          onChange={(event) => change({ value: event.target.value })}
        />
      )}
      <Choice
        label={t("Split by")}
        disabled={!canSplit(chart.type)}
        none={t("None")}
        options={names}
        value={chart.series ?? ""}
        onChange={(series) => change({ series })}
      />
      <Choice<string>
        label={t("Group dates by")}
        disabled={!isDated(chart.axis) && !chart.bucket}
        none={t("None")}
        options={BUCKETS}
        value={chart.bucket ?? ""}
        onChange={(bucket) => change({ bucket: bucket as Chart["bucket"] })}
      />
    </SimpleGrid>
  );
}
