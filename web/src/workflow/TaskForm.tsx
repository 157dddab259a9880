import { Anchor, Button, Group, Menu, MultiSelect, SimpleGrid, Stack, TextInput, Title } from "@mantine/core";
import { useInputState, useSetState } from "@mantine/hooks";
import { useMutation } from "@tanstack/react-query";
import { Play, Trash2, X } from "lucide-react";
import { type Ref, useImperativeHandle } from "react";
import { Link } from "react-router";

import type { Schema } from "../api/client";
import { useClusters, useObjectNames } from "../api/hooks";
import { t } from "../i18n";
import { KINDS, linkTo } from "../objects/kinds";
import { useUser } from "../shell/user";
import { submitting } from "../ui/Dialog";
import { Choice, CountInput } from "../ui/Fields";
import { IconButton } from "../ui/IconButton";
import { Failure } from "../ui/Loaded";
import { Note } from "../ui/Page";
import { dependsOn, kindOf, type Task } from "./model";

const RUN_IF = { all_done: t("All have ended"), any_failed: t("Any has failed") };

export interface TaskFormHandle {
  /** Rejects, and shows why, if what has been entered cannot be saved. */
  saveChanges: () => Promise<void>;
}

interface Props {
  ref: Ref<TaskFormHandle>;
  name: string;
  task: Task;
  /** Those that have been saved. */
  tasks: Map<string, Task>;
  /** With the keys that have changed, or all of a new task's. */
  onSave: (name: string, changed: Task) => Promise<void>;
  onDelete: () => void;
  onRun: (request: Schema["RunRequest"]) => void;
  onClose: () => void;
}

export function TaskForm({ ref, name: saved, task: initial, tasks, onSave, onDelete, onRun, onClose }: Props) {
  const [isNew, kind, { canEdit }] = [!tasks.has(saved), kindOf(initial), useUser()];
  const [[name, setName], [changed, change]] = [useInputState(saved), useSetState<Task>(isNew ? initial : {})];
  const task = { ...initial, ...changed };
  const [objects, clusters] = [useObjectNames(kind ?? "worksheet"), useClusters().data?.map((own) => own.name) ?? []];
  const save = useMutation({ mutationFn: () => onSave(name.trim(), changed) });
  const hasChanges = isNew || name !== saved || Object.keys(changed).length > 0;
  useImperativeHandle(ref, () => ({ saveChanges: async () => (hasChanges ? save.mutateAsync() : undefined) }));
  const run = (part: Schema["RunRequest"]) => () => onRun({ tasks: [saved], ...part });
  return (
    <form className="column fill nokey" onSubmit={submitting(save.mutate)}>
      <Group className="bar" gap={2} pr={6}>
        <Title order={2} flex={1}>
          {isNew ? t("New task") : t("Task")}
        </Title>
        {canEdit && !isNew && (
          <>
            <Menu>
              <Menu.Target>
                <IconButton icon={Play} label={t("Run")} />
              </Menu.Target>
              <Menu.Dropdown>
                <Menu.Item onClick={run({})}>{t("Only this task")}</Menu.Item>
                <Menu.Item onClick={run({ upstream: true })}>{t("With those before it")}</Menu.Item>
                <Menu.Item onClick={run({ downstream: true })}>{t("With those after it")}</Menu.Item>
              </Menu.Dropdown>
            </Menu>
            <IconButton icon={Trash2} label={t("Delete")} onClick={onDelete} />
          </>
        )}
        <IconButton icon={X} label={t("Close")} onClick={onClose} />
      </Group>
      <Stack component="fieldset" {...{ disabled: !canEdit }} className="fill scroll" gap="xs" p="sm" m={0} bd={0}>
        <TextInput
          label={t("Task name")}
          required
          withAsterisk={false}
          autoFocus={isNew}
          value={name}
          onChange={setName}
        />
        {kind ? (
          <Group gap="xs" align="end" wrap="nowrap">
            <Choice
              flex={1}
              label={KINDS[kind].singular}
              options={objects}
              value={String(task[kind])}
              onChange={(own) => change({ [kind]: own })}
            />
            <Anchor component={Link} size="xs" pb={6} to={linkTo(kind, String(task[kind]))}>
              {t("Open")}
            </Anchor>
          </Group>
        ) : (
          <Note>{t("Change what it runs under More, Edit as text.")}</Note>
        )}
        <Choice
          label={t("Cluster")}
          options={clusters}
          value={task.cluster ?? "default"}
          onChange={(cluster) => change({ cluster })}
        />
        <MultiSelect
          label={t("Waits for")}
          data={[...tasks.keys()].filter((other) => !dependsOn(tasks, other, saved))}
          value={task.needs ?? []}
          onChange={(needs) => change({ needs: needs.length ? needs : undefined })}
        />
        <Choice<string>
          label={t("Runs when")}
          none={t("All have succeeded")}
          options={RUN_IF}
          value={task.run_if?.replace("all_succeeded", "") ?? ""}
          onChange={(own) => change({ run_if: own || undefined })}
        />
        <SimpleGrid cols={2} spacing="xs">
          <CountInput
            label={t("Retries")}
            placeholder="0"
            value={task.retries}
            onChange={(retries) => change({ retries })}
          />
          <CountInput
            label={t("Delay, seconds")}
            placeholder="0"
            value={task.retry_delay_seconds}
            onChange={(own) => change({ retry_delay_seconds: own })}
          />
        </SimpleGrid>
        <CountInput
          label={t("Timeout, seconds")}
          placeholder={t("None")}
          value={task.timeout_seconds}
          onChange={(own) => change({ timeout_seconds: own })}
        />
        <Failure error={save.error} />
      </Stack>
      {canEdit && (
        <Group justify="end" p="sm">
          <Button type="submit" loading={save.isPending}>
            {t("Save task")}
          </Button>
        </Group>
      )}
    </form>
  );
}
