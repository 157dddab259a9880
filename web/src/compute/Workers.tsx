import { Table } from "@mantine/core";
import { Server } from "lucide-react";

import { api } from "../api/client";
import { useFetched } from "../api/hooks";
import { t } from "../i18n";
import { bytes, count } from "../i18n/format";
import { Loaded } from "../ui/Loaded";
import { Empty, Section } from "../ui/Page";

const HEAD = [t("Address"), t("Threads"), t("Running tasks"), t("Finished tasks"), t("Memory in use")];
const STEPS = [
  `lakemill serve --workers HOST:PORT  # ${t("Let workers join the server")}`,
  `lakemill token --worker             # ${t("Print the URL to join by")}`,
  `lakemill worker --join URL          # ${t("Run on each worker's machine")}`,
].join("\n");

export function Workers({ refetchInterval }: { refetchInterval: number }) {
  const workers = useFetched(["workers"], () => api.GET("/api/workers"), { refetchInterval });
  const body = workers.data?.map(({ address, threads, load }) => [
    address,
    ...[threads, load.running_tasks, load.finished_tasks].map(count),
    bytes(load.memory_in_use),
  ]);
  return (
    <Section title={t("Workers")}>
      <Loaded query={workers}>
        {({ length }) =>
          length > 0 ? (
            <Table horizontalSpacing="sm" layout="fixed" data={{ head: HEAD, body }} />
          ) : (
            <Empty
              icon={Server}
              title={t("No workers have joined")}
              hint={t("A distributed cluster runs its large statements on workers. To add one:")}
            >
              <pre className="printed card" style={{ padding: 12, textAlign: "start", background: "var(--raised)" }}>
                {STEPS}
              </pre>
            </Empty>
          )
        }
      </Loaded>
    </Section>
  );
}
