import { useComputedColorScheme } from "@mantine/core";
import { BarChart, LineChart, PieChart, ScatterChart } from "echarts/charts";
import { DataZoomComponent, GridComponent, LegendComponent, TooltipComponent } from "echarts/components";
import { type ECElementEvent, type ECharts, type EChartsCoreOption, init, use as register } from "echarts/core";
import { CanvasRenderer } from "echarts/renderers";
import { useEffect, useEffectEvent, useRef, useState } from "react";

register([
  BarChart,
  LineChart,
  PieChart,
  ScatterChart,
  DataZoomComponent,
  GridComponent,
  LegendComponent,
  TooltipComponent,
  CanvasRenderer,
]);

const COLOURS = [
  "#4c6ef5",
  "#12b886",
  "#fab005",
  "#fa5252",
  "#15aabf",
  "#be4bdb",
  "#fd7e14",
  "#82c91e",
  "#e64980",
  "#7950f2",
  "#1864ab",
  "#adb5bd",
];

function themeFor(isDark: boolean): object {
  const [text, faint, line, ground] = isDark
    ? ["#c9c9c9", "#a3a9b3", "#393b40", "#242424"]
    : ["#1c2128", "#5c6470", "#e4e7eb", "#fff"];
  const axis = {
    axisLine: { lineStyle: { color: line } },
    axisTick: { show: false },
    axisLabel: { color: faint, fontSize: 11 },
    splitLine: { lineStyle: { color: line } },
  };
  return {
    color: COLOURS,
    textStyle: { fontFamily: getComputedStyle(document.body).fontFamily },
    legend: {
      textStyle: { color: text },
      pageTextStyle: { color: faint },
      itemWidth: 10,
      itemHeight: 10,
      icon: "roundRect",
    },
    tooltip: { backgroundColor: ground, borderColor: line, textStyle: { color: text, fontSize: 12 } },
    pie: { itemStyle: { borderColor: ground, borderWidth: 2 }, label: { color: text } },
    categoryAxis: axis,
    valueAxis: axis,
    timeAxis: axis,
  };
}

interface Props {
  label: string;
  option: EChartsCoreOption;
  onClick?: (event: ECElementEvent) => void;
}

export default function Plot({ label, option, onClick }: Props) {
  const [parent, [chart, setChart]] = [useRef<HTMLDivElement>(null), useState<ECharts>()];
  const isDark = useComputedColorScheme() === "dark";
  const clicked = useEffectEvent((event: ECElementEvent) => onClick?.(event));
  useEffect(() => {
    const own = init(parent.current, themeFor(isDark));
    const observer = new ResizeObserver(() => own.resize());
    observer.observe(parent.current!);
    own.on("click", (event) => clicked(event));
    setChart(own);
    return () => {
      observer.disconnect();
      own.dispose();
    };
  }, [isDark, parent, setChart]);
  useEffect(() => {
    if (chart && !chart.isDisposed()) chart.setOption({ animation: false, ...option }, true);
  }, [chart, option]);
  return <div ref={parent} role="img" aria-label={label} className="fill" style={{ overflow: "hidden" }} />;
}
