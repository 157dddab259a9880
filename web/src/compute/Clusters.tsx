import { Button, Group, Progress, Table, TextInput } from "@mantine/core";
import { useInputState } from "@mantine/hooks";
import { Pencil, Plus, Trash2, X } from "lucide-react";
import { useState } from "react";

import { api, type Schema } from "../api/client";
import { useAction, useClusters, useFetched, useObjectNames } from "../api/hooks";
import { t } from "../i18n";
import { bytes, duration } from "../i18n/format";
import { changeObject, deleteObject, saveObject } from "../objects/store";
import { assign, editing } from "../objects/yaml";
import { useUser } from "../shell/user";
import { DeleteDialog, Dialog, useDialog } from "../ui/Dialog";
import { Choice } from "../ui/Fields";
import { IconButton } from "../ui/IconButton";
import { Loaded } from "../ui/Loaded";
import { Note, Page, Section } from "../ui/Page";
import { RunState } from "../ui/RunState";

function described({ threads, memory_bytes, queries }: Schema["ClusterSize"]): string {
  return t("{0} threads · {1} · {2} jobs at once", threads, bytes(memory_bytes), queries);
}

export default function Clusters() {
  const [{ isAdministrator }, [dialog, open], clusters, withFile] = [
    useUser(),
    useDialog(),
    useClusters(1000),
    useObjectNames("cluster"),
  ];
  const toggle = useAction(({ name, is_stopped }: Schema["ClusterState"]) =>
    api.POST(`/api/clusters/{name}/${is_stopped ? "start" : "stop"}`, { params: { path: { name } } }),
  );
  const askToDelete = (name: string) =>
    open((close) => (
      <DeleteDialog
        name={name}
        hint={t("A cluster that a workflow uses cannot be deleted.")}
        onSubmit={() => deleteObject("cluster", name)}
        onClose={close}
      />
    ));
  function controls(cluster: Schema["ClusterState"]) {
    const { name } = cluster;
    const hasFile = withFile.includes(name);
    return (
      <>
        <Button variant="default" onClick={() => toggle.mutate(cluster)}>
          {cluster.is_stopped ? t("Start") : t("Stop")}
        </Button>
        <IconButton
          icon={Pencil}
          label={t("Resize")}
          onClick={() => open((close) => <SizeDialog existing={name} hasFile={hasFile} onClose={close} />)}
        />
        <IconButton icon={Trash2} label={t("Delete")} disabled={!hasFile} onClick={() => askToDelete(name)} />
      </>
    );
  }
  const create = (
    <Button leftSection={<Plus />} onClick={() => open((close) => <SizeDialog onClose={close} />)}>
      {t("New cluster")}
    </Button>
  );
  return (
    <Page title={t("Clusters")} actions={isAdministrator && create} isPadded>
      <Loaded query={clusters}>
        {(all) =>
          all.map((cluster) => (
            <Section key={cluster.name} title={cluster.name} actions={isAdministrator && controls(cluster)}>
              <Load cluster={cluster} />
            </Section>
          ))
        }
      </Loaded>
      {dialog}
    </Page>
  );
}

function Load({ cluster: { size, is_stopped, memory_in_use, jobs } }: { cluster: Schema["ClusterState"] }) {
  const cancel = useAction((id: number) => api.DELETE("/api/jobs/{id}", { params: { path: { id } } }));
  const body = jobs.map((job) => [
    <RunState state={job.started_at ? "running" : "waiting"} />,
    job.user,
    <span className="printed">{job.label}</span>,
    duration(Math.max(0, Date.now() - Date.parse(job.started_at ?? job.queued_at))),
    <IconButton icon={X} label={t("Cancel")} onClick={() => cancel.mutate(job.id)} />,
  ]);
  return (
    <>
      <Group p="sm" fz="sm">
        <RunState state={is_stopped ? "skipped" : "succeeded"} label={is_stopped ? t("Stopped") : t("Ready")} />
        <span className="fill">{described(size)}</span>
        <Note>{t("{0} in use", bytes(memory_in_use))}</Note>
        <Progress w={160} value={(100 * memory_in_use) / size.memory_bytes} aria-label={t("Memory")} />
      </Group>
      {jobs.length > 0 && (
        <Table horizontalSpacing="sm" style={{ borderTop: "1px solid var(--line)" }} data={{ body }} />
      )}
    </>
  );
}

function SizeDialog({ existing, hasFile, onClose }: { existing?: string; hasFile?: boolean; onClose: () => void }) {
  const [[name, setName], [size, setSize]] = [useInputState(existing ?? ""), useState("x-small")];
  const sizes = useFetched(["sizes"], () => api.GET("/api/cluster-sizes")).data ?? [];
  const labelOf = (own: Schema["NamedSize"]) =>
    `${own.name.replace(/\b\w/g, (first) => first.toUpperCase())} · ${described(own.size)}`;
  const resize = editing((file) =>
    assign(file, [], { size, threads: undefined, memory: undefined, queries: undefined }),
  );
  const save = () =>
    hasFile ? changeObject("cluster", name, resize) : saveObject("cluster", name.trim(), `size: ${size}\n`);
  return (
    <Dialog
      title={existing ? t("Resize") : t("New cluster")}
      action={existing ? t("Save") : t("Create")}
      onSubmit={save}
      onClose={onClose}
    >
      <TextInput
        label={t("Name")}
        required
        withAsterisk={false}
        data-autofocus
        disabled={Boolean(existing)}
        value={name}
        onChange={setName}
      />
      <TextInput label={t("Type")} readOnly value={t("Lakehouse")} />
      <Choice
        label={t("Size")}
        description={t("No size gets more than this machine has.")}
        options={Object.fromEntries(sizes.map((own) => [own.name, labelOf(own)]))}
        value={size}
        onChange={setSize}
      />
    </Dialog>
  );
}
