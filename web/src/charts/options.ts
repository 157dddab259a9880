import type { EChartsCoreOption } from "echarts/core";

import { numberOf, textOf } from "../api/values";
import { locale } from "../i18n";
import type { Point, Points } from "./points";

const ZOOMABLE_FROM = 200;

const short = new Intl.NumberFormat(locale, { notation: "compact", maximumSignificantDigits: 4 }).format;
const full = new Intl.NumberFormat(locale, { maximumSignificantDigits: 15 }).format;
const tooltip = {
  appendTo: "body",
  valueFormatter: (value: unknown) => (typeof value === "number" ? full(value) : "–"),
};

export function pieOption(slices: { name: string; value: number }[]): EChartsCoreOption {
  return {
    tooltip,
    series: {
      type: "pie",
      radius: ["40%", "68%"],
      label: { formatter: ({ name, percent }: { name: string; percent: number }) => `${name}  ${percent}%` },
      percentPrecision: 1,
      data: slices,
    },
  };
}

/** The engine's times have no zone, so they are drawn as they read. */
function momentOf(key: unknown): number {
  return Date.parse(textOf(key).length > 10 ? `${textOf(key).replace(" ", "T")}Z` : textOf(key));
}

export function axesOption(
  type: "bar" | "line" | "area" | "scatter",
  { points, series, scale }: Points,
): EChartsCoreOption {
  const [isZoomable, hasLegend, isScatter] = [points.length > ZOOMABLE_FROM, series.length > 1, type === "scatter"];
  const place = ({ key }: Point, at: number) =>
    scale === "category" ? at : scale === "time" ? momentOf(key) : numberOf(key);
  const xAxis = {
    category: {
      type: "category",
      data: points.map(({ key }) => textOf(key)),
      axisLabel: {
        width: 96,
        overflow: "truncate",
        ...(type === "bar" && points.length > 10 && { rotate: 60, interval: 0, hideOverlap: true }),
      },
    },
    number: { type: "value", scale: true, splitLine: { show: false } },
    time: { type: "time", axisLabel: { hideOverlap: true } },
  }[scale];
  return {
    useUTC: true,
    tooltip: {
      ...tooltip,
      trigger: isScatter ? "item" : "axis",
      axisPointer: { type: type === "bar" ? "shadow" : "line" },
    },
    legend: { show: hasLegend, type: "scroll", top: 4 },
    grid: { left: 12, right: 16, top: hasLegend ? 36 : 16, bottom: isZoomable ? 36 : 8, outerBoundsMode: "same" },
    dataZoom: isZoomable ? [{ type: "slider", height: 16, bottom: 10, brushSelect: false, showDetail: false }] : [],
    xAxis,
    yAxis: { type: "value", scale: isScatter, axisLabel: { formatter: short } },
    series: series.map((name, own) => ({
      name,
      type: type === "area" ? "line" : type,
      data: points.map((point, at) => [place(point, at), point.values[own]]),
      areaStyle: type === "area" ? { opacity: 0.2 } : undefined,
      lineStyle: { width: isZoomable ? 1 : 2 },
      itemStyle: { borderRadius: [2, 2, 0, 0] },
      barMaxWidth: 48,
      showSymbol: points.length <= 40,
      symbolSize: 6,
      sampling: isScatter ? undefined : "minmax",
      large: points.length > 5000,
    })),
  };
}
