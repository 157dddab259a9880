import { SegmentedControl } from "@mantine/core";
import { useMemo, useState } from "react";

import type { Schema } from "../api/client";
import { ChartView } from "../charts/ChartView";
import { t } from "../i18n";
import { time } from "../i18n/format";
import { Section } from "../ui/Page";

type Interval = Schema["Interval"];

const VIEWS: Record<string, (interval: Interval) => [string, number][]> = {
  [t("Latency, ms")]: (own) => [
    ["p50", own.p50_ms],
    ["p95", own.p95_ms],
    ["p99", own.p99_ms],
  ],
  [t("Calls")]: (own) => [
    [t("Calls"), own.calls],
    [t("Failed"), own.failed],
  ],
};

export function Traffic({ intervals }: { intervals: Interval[] }) {
  const [view, setView] = useState(t("Latency, ms"));
  const rows = useMemo(
    () => intervals.flatMap((own) => VIEWS[view]!(own).map((pair) => [time(own.start), ...pair])),
    [intervals, view],
  );
  return (
    <Section
      title={t("Traffic")}
      actions={<SegmentedControl value={view} onChange={setView} data={Object.keys(VIEWS)} />}
    >
      <div className="column" style={{ height: 220 }}>
        <ChartView
          chart={{ type: "line", title: view, axis: "time", series: "measure", value: view }}
          rows={rows}
          none={t("No calls since the server started")}
        />
      </div>
    </Section>
  );
}
