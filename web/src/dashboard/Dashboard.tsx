import "react-grid-layout/css/styles.css";

import { Button } from "@mantine/core";
import { useElementSize } from "@mantine/hooks";
import { useQuery } from "@tanstack/react-query";
import { LayoutDashboard, RefreshCw } from "lucide-react";
import { useMemo } from "react";
import GridLayout, { type Layout } from "react-grid-layout";
import { Link } from "react-router";

import { api, dataOf, type Schema } from "../api/client";
import { useAction } from "../api/hooks";
import { parseExactly } from "../api/values";
import type { Chart } from "../charts/points";
import { t } from "../i18n";
import { DocumentPage, type DocumentProps, OpenDocument } from "../objects/Document";
import { KINDS } from "../objects/kinds";
import { assign, editing, readYaml } from "../objects/yaml";
import { useUser } from "../shell/user";
import { Failure } from "../ui/Loaded";
import { Empty } from "../ui/Page";
import { FilterBar } from "./FilterBar";
import { COLUMNS, type DashboardFile, layoutOf } from "./model";
import { Tile } from "./Tile";

export default function Dashboard() {
  return <OpenDocument kind="dashboard" view={View} />;
}

/** What a chart computes. Stored rows are matched by it, as positions change before the server has answered. */
function keyOf({ worksheet, axis, bucket, series, value }: Chart): string {
  return JSON.stringify([worksheet, axis, bucket, series, value].map((own) => String(own ?? "")));
}

function View({ draft, text }: DocumentProps) {
  const [{ name }, { canEdit }, { ref, width }] = [draft, useUser(), useElementSize()];
  const { charts, filters } = useMemo((): DashboardFile => ({ charts: [], filters: [], ...readYaml(text) }), [text]);
  const layout = useMemo(() => layoutOf(charts), [charts]);
  const stored = useQuery({
    // A run may refresh it.
    queryKey: ["runs", "dashboard", name],
    queryFn: () => dataOf(api.GET("/api/dashboards/{name}", { params: { path: { name } }, parseAs: "text" })),
    select: parseExactly<Schema["Charts"]>,
    refetchInterval: ({ state }) => (state.data?.includes('"refreshed_at":null,"error":null') ? 2000 : false),
  });
  const refresh = useAction(async (chart?: number) => {
    await draft.save();
    await api.POST("/api/dashboards/{name}/refresh", { params: { path: { name }, query: { chart } }, parseAs: "text" });
  });
  function place(all: Layout): void {
    draft.edit(
      editing((file) => all.forEach(({ i, x, y, w, h }) => assign(file, ["charts", Number(i)], { at: [x, y, w, h] })))(
        text,
      ),
    );
  }
  const action = (
    <Button
      variant="default"
      leftSection={<RefreshCw />}
      loading={refresh.isPending}
      onClick={() => refresh.mutate(undefined)}
    >
      {t("Refresh all")}
    </Button>
  );
  return (
    <DocumentPage draft={draft} actions={canEdit && charts.length > 0 && action}>
      {charts.length > 0 && <FilterBar draft={draft} charts={charts} offered={filters} />}
      <Failure error={stored.error} radius={0} />
      <div
        ref={ref}
        className="column fill"
        style={{ background: "var(--raised)", overflow: "hidden scroll" }}
        tabIndex={0}
      >
        {charts.length === 0 && (
          <Empty icon={LayoutDashboard} title={t("No charts yet")} hint={KINDS.dashboard.hint}>
            <Button component={Link} to="/worksheets" variant="default">
              {t("Worksheets")}
            </Button>
          </Empty>
        )}
        {charts.length > 0 && width > 0 && (
          <GridLayout
            width={width}
            layout={layout}
            style={{ flex: "none" }}
            gridConfig={{ cols: COLUMNS, rowHeight: 32, margin: [12, 12] }}
            dragConfig={{ enabled: canEdit, handle: ".tile-title" }}
            resizeConfig={{ enabled: canEdit }}
            onDragStop={place}
            onResizeStop={place}
          >
            {charts.map((chart, at) => (
              <div key={at}>
                <Tile
                  draft={draft}
                  at={at}
                  chart={chart}
                  stored={stored.data?.charts.find((own) => keyOf(own) === keyOf(chart))}
                  isRefreshing={refresh.isPending && (refresh.variables ?? at) === at}
                  onRefresh={() => refresh.mutate(at)}
                />
              </div>
            ))}
          </GridLayout>
        )}
      </div>
    </DocumentPage>
  );
}
