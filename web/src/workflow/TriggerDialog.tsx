import { Group, SegmentedControl, SimpleGrid, Stack, TagsInput, Text, TextInput } from "@mantine/core";
import { useSetState } from "@mantine/hooks";
import { keepPreviousData } from "@tanstack/react-query";
import { useState } from "react";

import { api } from "../api/client";
import { useFetched, useObjectNames } from "../api/hooks";
import { t } from "../i18n";
import { time } from "../i18n/format";
import { Dialog } from "../ui/Dialog";
import { Choice, CountInput } from "../ui/Fields";
import { Failure } from "../ui/Loaded";
import type { Trigger } from "./model";

const MODES = {
  every: t("Simple"),
  cron: t("Advanced (cron)"),
  tables: t("Table update"),
  after: t("After a workflow"),
};
const UNITS: Record<string, string> = {
  second: t("seconds"),
  minute: t("minutes"),
  hour: t("hours"),
  day: t("days"),
  week: t("weeks"),
};

type Mode = keyof typeof MODES;

function intervalOf(every: string): [number | undefined, string] {
  const [, amount, unit = "minute"] = /^\s*(\d*)\s*(.*?)s?\s*$/.exec(every) ?? [];
  return [amount ? Number(amount) : undefined, unit];
}

export function describe({ every, cron, tables, after = "" }: Trigger): string {
  if (tables) return t("When {0} changes", tables.join(", "));
  if (!every) return cron ?? t("After {0}", after);
  const [amount = 1, unit] = intervalOf(every);
  return t("Every {0} {1}", amount, UNITS[unit] ?? unit);
}

interface Props {
  initial: Trigger;
  onSubmit: (trigger: Trigger) => Promise<void>;
  onClose: () => void;
}

export function TriggerDialog({ initial, onSubmit, onClose }: Props) {
  const [mode, setMode] = useState((Object.keys(MODES) as Mode[]).find((own) => initial[own]) ?? "every");
  const workflows = useObjectNames("workflow");
  const ownZone = Intl.DateTimeFormat().resolvedOptions().timeZone;
  const [typed, change] = useSetState<Trigger>({
    every: "10 minutes",
    cron: "0 2 * * *",
    tables: [],
    timezone: ownZone,
    ...initial,
  });
  const isTimed = mode === "every" || mode === "cron";
  const only = <T,>(applies: boolean, value: T) => (applies && value) || undefined;
  const timing = {
    every: only(mode === "every", typed.every),
    cron: only(mode === "cron", typed.cron),
    timezone: only(isTimed, typed.timezone),
  };
  const trigger: Trigger = {
    name: typed.name,
    ...timing,
    tables: only(mode === "tables", typed.tables),
    after: only(mode === "after", typed.after),
    when: only(mode === "after", typed.when),
    missed: only(isTimed, typed.missed),
    overlap: typed.overlap,
  };
  const next = useFetched(["next", timing], () => api.POST("/api/next-times", { body: timing }), {
    enabled: isTimed,
    placeholderData: keepPreviousData,
  });
  const [amount, unit] = intervalOf(typed.every ?? "");
  return (
    <Dialog title={t("Trigger")} action={t("Save")} size={520} onSubmit={() => onSubmit(trigger)} onClose={onClose}>
      <SegmentedControl
        value={mode}
        onChange={(own) => setMode(own as Mode)}
        data={Object.entries(MODES).map(([value, label]) => ({ value, label }))}
      />
      <Group gap="xs" grow align="end">
        {mode === "every" && (
          <CountInput
            label={t("Every")}
            min={1}
            value={amount}
            onChange={(own) => change({ every: `${own ?? ""} ${unit}s` })}
          />
        )}
        {mode === "every" && (
          <Choice
            label={t("Unit")}
            options={UNITS}
            value={unit}
            onChange={(own) => change({ every: `${amount ?? ""} ${own}s` })}
          />
        )}
        {mode === "cron" && (
          <TextInput
            label={t("Minute, hour, day, month, weekday")}
            styles={{ input: { fontFamily: "monospace" } }}
            value={typed.cron}
            onChange={(event) => change({ cron: event.target.value })}
          />
        )}
        {isTimed && (
          <Choice
            label={t("Time zone")}
            options={Intl.supportedValuesOf("timeZone")}
            value={typed.timezone ?? "UTC"}
            onChange={(timezone) => change({ timezone })}
          />
        )}
        {mode === "tables" && (
          <TagsInput
            size="xs"
            label={t("Tables")}
            placeholder="database.table"
            value={typed.tables}
            onChange={(tables) => change({ tables })}
          />
        )}
        {mode === "after" && (
          <Choice
            label={t("Workflow")}
            options={workflows}
            value={typed.after ?? ""}
            onChange={(after) => change({ after })}
          />
        )}
        {mode === "after" && (
          <Choice<string>
            label={t("State")}
            options={{ succeeded: t("Succeeded"), failed: t("Failed"), ended: t("Either") }}
            value={typed.when ?? "succeeded"}
            onChange={(when) => change({ when })}
          />
        )}
      </Group>
      <SimpleGrid cols={2} spacing="xs">
        <Choice<string>
          label={t("If a run is still going")}
          options={{ queue: t("Wait for it"), skip: t("Skip"), parallel: t("Run beside it") }}
          value={typed.overlap ?? "queue"}
          onChange={(overlap) => change({ overlap })}
        />
        {isTimed && (
          <Choice<string>
            label={t("Times missed while down")}
            options={{ last: t("Run the last"), all: t("Run them all"), none: t("Run none") }}
            value={typed.missed ?? "last"}
            onChange={(missed) => change({ missed })}
          />
        )}
      </SimpleGrid>
      {isTimed && <Failure error={next.error} />}
      {isTimed && !next.error && (
        <Stack className="card" bg="var(--raised)" p="xs" gap={2}>
          <Text size="xs" c="dimmed">
            {t("Next times")}
          </Text>
          {next.data?.map((own) => (
            <time key={own} className="printed">
              {time(own, typed.timezone)}
            </time>
          ))}
        </Stack>
      )}
    </Dialog>
  );
}
