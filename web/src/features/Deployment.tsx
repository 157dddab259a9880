import { Button, SimpleGrid, Stack, Table, Text } from "@mantine/core";
import { useMutation } from "@tanstack/react-query";
import { useParams } from "react-router";

import { api, type Schema } from "../api/client";
import { useFetched } from "../api/hooks";
import { quoteName, runSql } from "../api/sql";
import { Editor } from "../editor/Editor";
import { ShortGrid } from "../grid/Grid";
import { t } from "../i18n";
import { Failure, Loaded } from "../ui/Loaded";
import { Page, Section } from "../ui/Page";
import { RunState } from "../ui/RunState";
import { Traffic } from "./Traffic";
import { TryIt } from "./TryIt";

function retentionOf({ ttl_type, max_age_ms, latest }: Schema["Index"]): string {
  const [amount, unit] =
    max_age_ms % 86_400_000 ? [max_age_ms / 60_000, t("minutes")] : [max_age_ms / 86_400_000, t("days")];
  const limits = [max_age_ms > 0 && `${amount} ${unit}`, latest > 0 && t("the latest {0} rows", latest)].filter(
    Boolean,
  );
  // Under `absandlat` a row must pass both limits to expire, so one that is absent keeps it.
  if (limits.length < (ttl_type === "absandlat" ? 2 : 1)) return t("For ever");
  return limits.join(", ") + (limits.length > 1 ? ` (${ttl_type})` : "");
}

export default function Deployment() {
  const path = useParams() as { database: string; name: string };
  const deployment = useFetched(
    ["deployment", path],
    () => api.GET("/api/deployments/{database}/{name}", { params: { path } }),
    { refetchInterval: 5000 },
  );
  const indexRow = (index: Schema["Index"]) => [
    `${index.database}.${index.table}`,
    index.keys.join(", "),
    index.time,
    retentionOf(index),
  ];
  return (
    <Page title={`${path.database}.${path.name}`} parent={{ label: t("Deployments"), to: "/deployments" }} isPadded>
      <Loaded query={deployment}>
        {({ sql, input, output, indexes, traffic }) => (
          <>
            <SimpleGrid cols={2} style={{ alignItems: "start" }}>
              <TryIt key={`${path.database}.${path.name}`} {...path} input={input} output={output} />
              <Stack>
                <Traffic intervals={traffic} />
                <Section title={t("Indexes and retention")}>
                  <Table
                    horizontalSpacing="sm"
                    data={{ head: [t("Table"), t("Key"), t("Time"), t("Rows are kept")], body: indexes.map(indexRow) }}
                  />
                </Section>
              </Stack>
            </SimpleGrid>
            <Consistency {...path} />
            <Section title="SQL">
              <Editor label="SQL" language="sql" value={sql} />
            </Section>
          </>
        )}
      </Loaded>
    </Page>
  );
}

function Consistency({ database, name }: { database: string; name: string }) {
  const check = useMutation({ mutationFn: () => runSql({ database, sql: `check deployment ${quoteName(name)}` }) });
  const differences = check.data?.rows.length;
  const action = (
    <Button variant="default" loading={check.isPending} onClick={() => check.mutate()}>
      {t("Check")}
    </Button>
  );
  return (
    <Section title={t("Online against offline")} actions={action}>
      <Text size="sm" p="sm" c={check.data ? undefined : "dimmed"} role="status">
        {differences === undefined ? (
          t("Replays the history through the online path, and lists every value that differs from the backfill's.")
        ) : (
          <RunState
            state={differences ? "failed" : "succeeded"}
            label={differences ? t("Values that differ: {0}", differences) : t("No value differs.")}
          />
        )}
      </Text>
      <Failure error={check.error} radius={0} />
      {check.data && differences !== 0 && <ShortGrid {...check.data} />}
    </Section>
  );
}
