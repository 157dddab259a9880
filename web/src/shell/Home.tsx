import { Anchor, Button, Group, SimpleGrid, Stack, Table, Text } from "@mantine/core";
import { Upload } from "lucide-react";
import { Link } from "react-router";

import { pathOf, type Schema } from "../api/client";
import { useLastRuns, useObjects, useRuns } from "../api/hooks";
import { t } from "../i18n";
import { ago, duration } from "../i18n/format";
import { type DocumentKind, isDocument, KINDS } from "../objects/kinds";
import { NewObject } from "../objects/NewObject";
import { ObjectLink } from "../objects/ObjectList";
import { Loaded } from "../ui/Loaded";
import { Page, Section } from "../ui/Page";
import { RunState } from "../ui/RunState";
import { useUser } from "./user";

const SHOWN = 12;

export function Home() {
  const [user, objects, runs, last] = [useUser(), useObjects(), useRuns(undefined, 50), useLastRuns()];
  const ofWorkflows = runs.data?.filter((run) => run.cause !== "job" && run.state !== "skipped") ?? [];
  const failing = last.data?.filter((run) => ["failed", "interrupted"].includes(run.state)) ?? [];
  return (
    <Page title={t("Home")} isPadded>
      {user.canEdit && (
        <Group gap="xs">
          <Button component={Link} to="/catalog?upload" leftSection={<Upload />}>
            {t("Upload a file")}
          </Button>
          {(Object.keys(KINDS) as DocumentKind[]).map((kind) => (
            <NewObject key={kind} kind={kind} variant="default" />
          ))}
        </Group>
      )}
      <SimpleGrid cols={2} style={{ alignItems: "start" }}>
        <Section title={t("Recent work")}>
          <Loaded query={objects}>{(all) => <Recent objects={all} />}</Loaded>
        </Section>
        <Stack>
          <Section title={t("Failing workflows")}>
            <Loaded query={last}>{() => <Runs runs={failing} none={t("No workflow's last run has failed.")} />}</Loaded>
          </Section>
          <Section title={t("Recent runs")}>
            <Runs runs={ofWorkflows.slice(0, 8)} none={t("Runs of workflows will appear here.")} />
          </Section>
        </Stack>
      </SimpleGrid>
    </Page>
  );
}

function Hint({ text }: { text: string }) {
  return (
    <Text c="dimmed" size="sm" p="sm">
      {text}
    </Text>
  );
}

function Recent({ objects }: { objects: Schema["Listed"][] }) {
  const rows = objects.flatMap(({ kind, name, saved_at }) =>
    isDocument(kind) ? [[<ObjectLink kind={kind} name={name} />, KINDS[kind].singular, ago(saved_at)]] : [],
  );
  if (rows.length === 0) return <Hint text={t("Upload a file, then query it in a worksheet.")} />;
  return <Table data={{ body: rows.slice(0, SHOWN) }} />;
}

function Runs({ runs, none }: { runs: Schema["Run"][]; none: string }) {
  if (runs.length === 0) return <Hint text={none} />;
  const body = runs.map((run) => [
    <Anchor component={Link} inherit to={pathOf("workflows", run.workflow, "runs", run.id)}>
      {run.workflow} #{run.id}
    </Anchor>,
    <RunState state={run.state} />,
    run.ended_at ? duration(run.ran_ms) : "",
    ago(run.started_at ?? run.scheduled_at),
  ]);
  return <Table data={{ body }} />;
}
