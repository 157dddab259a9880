import { Button, Group, Stack, Text, Title } from "@mantine/core";
import { Pencil, Plus, Trash2 } from "lucide-react";

import { api, type Schema } from "../api/client";
import { useAction, useFetched } from "../api/hooks";
import { t } from "../i18n";
import { time } from "../i18n/format";
import type { Draft } from "../objects/Draft";
import { append, assign, editing } from "../objects/yaml";
import { useUser } from "../shell/user";
import { useDialog } from "../ui/Dialog";
import { Facts } from "../ui/Fields";
import { IconButton } from "../ui/IconButton";
import { Note } from "../ui/Page";
import { ParametersDialog } from "../ui/ParametersDialog";
import { RunState } from "../ui/RunState";
import type { Trigger, WorkflowFile } from "./model";
import { describe, TriggerDialog } from "./TriggerDialog";

/** What belongs to the whole workflow: its triggers and parameters. */
export function Settings({ draft, file: { triggers, parameters } }: { draft: Draft; file: WorkflowFile }) {
  const [{ name }, { canEdit }, [dialog, open]] = [draft, useUser(), useDialog()];
  const states = useFetched(["runs", "triggers", name], () =>
    api.GET("/api/workflows/{name}/triggers", { params: { path: { name } } }),
  );
  const toggle = useAction(({ name: trigger, is_started }: Schema["TriggerView"]) =>
    api.POST(`/api/workflows/{name}/triggers/{trigger}/${is_started ? "pause" : "start"}`, {
      params: { path: { name, trigger } },
    }),
  );
  const remove = useAction((at: number) =>
    draft.commit(
      editing((own) => {
        // A trigger without a name goes by its number, and would take over its neighbour's state.
        triggers.forEach((trigger, other) => other > at && assign(own, ["triggers", other], { name: trigger.name }));
        own.deleteIn(["triggers", at]);
      }),
    ),
  );
  function edit(at?: number): void {
    const fresh = {
      name: String(1 + Math.max(0, ...triggers.map((own) => Number(own.name) || 0))),
      every: "10 minutes",
    };
    const save = (trigger: Trigger) =>
      draft.commit(
        editing((own) =>
          at === undefined ? append(own, "triggers", trigger) : assign(own, ["triggers", at], trigger),
        ),
      );
    open((close) => <TriggerDialog initial={triggers[at ?? -1] ?? fresh} onSubmit={save} onClose={close} />);
  }
  const setParameters = (all: Record<string, string>) =>
    draft.commit(editing((own) => assign(own, [], { parameters: all })));
  return (
    <Stack className="scroll" p="sm" gap="xs">
      <Title order={2}>{t("Schedule and triggers")}</Title>
      {triggers.length === 0 && <Note>{t("It runs only when you start it.")}</Note>}
      {triggers.map((trigger, at) => {
        const state = states.data?.find((own) => own.name === trigger.name);
        const next = state?.is_started && state.next_times[0];
        return (
          <Stack key={trigger.name} className="card" p="xs" gap={4} flex="none">
            <Group justify="space-between" wrap="nowrap" fz="xs">
              <Text fw={600} size="sm" className="clip">
                {describe(trigger)}
              </Text>
              {state && (
                <RunState
                  state={state.is_started ? "succeeded" : "skipped"}
                  label={state.is_started ? t("Started") : t("Paused")}
                />
              )}
            </Group>
            <Note>{next ? t("Next: {0}", time(next, trigger.timezone)) : ""}</Note>
            <Note>{trigger.timezone}</Note>
            {canEdit && state && (
              <Group gap={2}>
                <Button
                  variant={state.is_started ? "default" : "filled"}
                  mr="auto"
                  onClick={() => toggle.mutate(state)}
                >
                  {state.is_started ? t("Pause") : t("Start")}
                </Button>
                <IconButton icon={Pencil} label={t("Edit")} onClick={() => edit(at)} />
                <IconButton icon={Trash2} label={t("Delete")} onClick={() => remove.mutate(at)} />
              </Group>
            )}
          </Stack>
        );
      })}
      {canEdit && (
        <Button variant="default" flex="none" leftSection={<Plus />} onClick={() => edit()}>
          {t("Add a trigger")}
        </Button>
      )}
      <Group mt="sm" justify="space-between">
        <Title order={2}>{t("Parameters")}</Title>
        {canEdit && (
          <IconButton
            icon={Pencil}
            label={t("Parameters")}
            onClick={() =>
              open((close) => <ParametersDialog initial={parameters} onSubmit={setParameters} onClose={close} />)
            }
          />
        )}
      </Group>
      <Facts
        facts={[
          ["date, dt", t("The day of the run")],
          ...Object.entries(parameters).map(([own, value]): [string, string] => [own, `${value} `]),
        ]}
      />
      {dialog}
    </Stack>
  );
}
