import { Badge, Button, Group, Progress, Table } from "@mantine/core";
import { Pencil, Plus, Trash2, X } from "lucide-react";

import { api, type Schema } from "../api/client";
import { useAction, useClusters, useObjectNames } from "../api/hooks";
import { t } from "../i18n";
import { bytes, duration } from "../i18n/format";
import { deleteObject } from "../objects/store";
import { useUser } from "../shell/user";
import { DeleteDialog, useDialog } from "../ui/Dialog";
import { IconButton } from "../ui/IconButton";
import { Loaded } from "../ui/Loaded";
import { Note, Page, Section } from "../ui/Page";
import { RunState } from "../ui/RunState";
import { ClusterDialog } from "./ClusterDialog";
import { described, typeOf, TYPES } from "./sizes";
import { Workers } from "./Workers";

const REFRESH_MS = 1000;

export default function Clusters() {
  const [{ isAdministrator }, [dialog, open], clusters, withFile] = [
    useUser(),
    useDialog(),
    useClusters(REFRESH_MS),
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
          label={t("Edit")}
          onClick={() => open((close) => <ClusterDialog existing={cluster} hasFile={hasFile} onClose={close} />)}
        />
        <IconButton icon={Trash2} label={t("Delete")} disabled={!hasFile} onClick={() => askToDelete(name)} />
      </>
    );
  }
  const create = (
    <Button leftSection={<Plus />} onClick={() => open((close) => <ClusterDialog onClose={close} />)}>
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
      <Workers refetchInterval={REFRESH_MS} />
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
        <Badge variant="default" tt="none" fw={500}>
          {TYPES[typeOf(size)]}
        </Badge>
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
