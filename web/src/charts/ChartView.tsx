import { Center, Group, Text } from "@mantine/core";
import { ArrowDownWideNarrow, ArrowRight, ChevronLeft, ChevronRight } from "lucide-react";
import { lazy, Suspense, useMemo, useState } from "react";

import { type Row, textOf } from "../api/values";
import { TableGrid } from "../grid/Grid";
import { locale, t } from "../i18n";
import { IconButton } from "../ui/IconButton";
import { Waiting } from "../ui/Loaded";
import { Note } from "../ui/Page";
import { axesOption, pieOption } from "./options";
import { type Chart, largestFirst, type Points, pointsOf, titleOf } from "./points";

const Plot = lazy(() => import("./Plot"));

const MAX_SLICES = 12;
const BARS_AT_ONCE = 40;

interface Props {
  chart: Chart;
  rows: Row[];
  /** What to say when there are no rows. */
  none?: string;
  /** With the value of the axis that was clicked. */
  onPick?: (key: unknown) => void;
}

export function ChartView({ chart, rows, none = t("No rows"), onPick }: Props) {
  if (rows.length === 0) {
    return (
      <Center flex={1}>
        <Note>{none}</Note>
      </Center>
    );
  }
  if (chart.type === "number") return <Figure value={rows[0]![0]} />;
  if (chart.type === "table") {
    const names = [chart.axis, chart.series, chart.value].filter((name) => typeof name === "string");
    return <TableGrid columns={names.map((name) => ({ name, type: "" }))} rows={rows} />;
  }
  return (
    <Suspense fallback={<Waiting />}>
      <Drawn
        key={`${chart.type} ${chart.axis} ${rows.length}`}
        chart={chart}
        type={chart.type}
        rows={rows}
        onPick={onPick}
      />
    </Suspense>
  );
}

function Figure({ value }: { value: unknown }) {
  const text = textOf(value);
  // Given text, the formatter keeps every digit.
  const grouped = new Intl.NumberFormat(locale, { maximumFractionDigits: 6 }).format(text as `${number}`);
  return (
    <Center flex={1}>
      <Text fz={36} fw={600} className="clip" title={text}>
        {Number.isFinite(Number(text)) ? grouped : text}
      </Text>
    </Center>
  );
}

type DrawnType = Exclude<Chart["type"], "number" | "table">;

/** What of the points is drawn, and a sentence for each cut. */
function drawing(type: DrawnType, all: Points, first: number, isPaged: boolean) {
  const cuts =
    all.seriesCount > all.series.length
      ? [t("The {0} largest of {1} series.", all.series.length, all.seriesCount)]
      : [];
  if (type === "pie") {
    const positive = all.points.filter(({ total }) => total >= 0);
    const points = positive.length > MAX_SLICES ? positive.slice(0, MAX_SLICES - 1) : positive;
    const rest = positive.slice(points.length);
    const other = { name: t("{0} others", rest.length), value: rest.reduce((sum, { total }) => sum + total, 0) };
    const slices = points.map(({ key, total }) => ({ name: textOf(key), value: total }));
    if (positive.length < all.points.length)
      cuts.push(t("{0} negative values are not drawn.", all.points.length - positive.length));
    return { points, cuts, option: pieOption(rest.length ? [...slices, other] : slices) };
  }
  const isEvenlySpaced = type === "bar" && (all.scale === "number" || all.points.length <= BARS_AT_ONCE);
  const scale = isEvenlySpaced || all.points.length === 1 ? "category" : all.scale;
  const placed = scale === "category" ? all.points : all.points.filter(({ key }) => key !== null);
  if (placed.length < all.points.length) cuts.push(t("Rows whose axis is NULL are not drawn."));
  const points = isPaged ? placed.slice(first, first + BARS_AT_ONCE) : placed;
  return { points, cuts, option: axesOption(type, { ...all, points, scale }) };
}

function Drawn({ chart, type, rows, onPick }: Props & { type: DrawnType }) {
  const [[first, setFirst], [isByAxis, setByAxis]] = [useState(0), useState(false)];
  const found = useMemo(() => pointsOf(rows, Boolean(chart.series), chart.value), [rows, chart.series, chart.value]);
  const total = found.points.length;
  const isPaged = type === "bar" && found.scale !== "time" && total > BARS_AT_ONCE;
  const isBySize = type === "pie" || (isPaged && !isByAxis);
  const ordered = useMemo(
    () => (isBySize ? { ...found, points: largestFirst(found.points) } : found),
    [found, isBySize],
  );
  const { points, cuts, option } = useMemo(
    () => drawing(type, ordered, first, isPaged),
    [type, ordered, first, isPaged],
  );
  const span = [first + 1, first + points.length, total];
  const reorder = () => {
    setByAxis(!isByAxis);
    setFirst(0);
  };
  return (
    <>
      <Plot
        label={titleOf(chart)}
        option={option}
        onClick={({ dataIndex }) => points[dataIndex] && onPick?.(points[dataIndex].key)}
      />
      {(isPaged || cuts.length > 0) && (
        <Group gap={4} px="sm" pb={4} justify="end" wrap="nowrap">
          <Note>{cuts.join(" ")}</Note>
          {isPaged && (
            <>
              <Note>{isByAxis ? t("{0}–{1} of {2}", ...span) : t("Largest {0}–{1} of {2}", ...span)}</Note>
              <IconButton
                size="sm"
                icon={ChevronLeft}
                label={t("Previous")}
                disabled={first === 0}
                onClick={() => setFirst(first - BARS_AT_ONCE)}
              />
              <IconButton
                size="sm"
                icon={ChevronRight}
                label={t("Next")}
                disabled={first + BARS_AT_ONCE >= total}
                onClick={() => setFirst(first + BARS_AT_ONCE)}
              />
              <IconButton
                size="sm"
                icon={isByAxis ? ArrowDownWideNarrow : ArrowRight}
                label={isByAxis ? t("Largest first") : t("In the order of the axis")}
                onClick={reorder}
              />
            </>
          )}
        </Group>
      )}
    </>
  );
}
