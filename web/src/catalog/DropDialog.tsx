import { Group, Stack, Text } from "@mantine/core";
import { useNavigate } from "react-router";

import { pathOf, type Schema } from "../api/client";
import { quoteName, runSql } from "../api/sql";
import { t } from "../i18n";
import { lookOf, nameOf } from "../lineage/items";
import { useLineage } from "../lineage/model";
import { DeleteDialog } from "../ui/Dialog";
import { Loaded } from "../ui/Loaded";
import { Note } from "../ui/Page";
import type { TablePath } from "./kinds";

const HINTS: Record<string, string> = {
  table: t("UNDROP TABLE can bring it back for a time."),
  "external table": t("Its files stay where they are."),
};

export function DropDialog({ path, kind, onClose }: { path: TablePath; kind: string; onClose: () => void }) {
  const [lineage, navigate, { database, table }] = [useLineage(path), useNavigate(), path];
  async function drop(): Promise<void> {
    await runSql({ sql: `drop ${kind.replace("external ", "")} ${quoteName(database, table)}` });
    // Leave at once, or the page would ask again for what is gone.
    await navigate(pathOf("catalog", database), { flushSync: true });
  }
  return (
    <DeleteDialog
      name={`${database}.${table}`}
      hint={HINTS[kind] ?? t("This cannot be undone.")}
      isDisabled={lineage.isFetching}
      onSubmit={drop}
      onClose={onClose}
    >
      <Loaded query={lineage}>{(graph) => <Dependants graph={graph} />}</Loaded>
    </DeleteDialog>
  );
}

function Dependants({ graph: { nodes, dependants } }: { graph: Schema["LineageGraph"] }) {
  if (dependants.length === 0) return <Text size="sm">{t("Nothing is known to be made from it.")}</Text>;
  const items = new Map(nodes.map((node) => [node.id, node]));
  const title = t("Made from it: {0}", dependants.length);
  return (
    <>
      <Text size="sm" fw={600}>
        {title}
      </Text>
      <Stack role="list" aria-label={title} className="scroll" mah={240} gap={6} fz="sm" tabIndex={0}>
        {dependants.map((id) => {
          const item = items.get(id)!;
          const { icon: Icon, noun } = lookOf(item);
          return (
            <Group key={id} role="listitem" gap={8} wrap="nowrap">
              <Icon />
              <span className="clip fill">{nameOf(item)}</span>
              <Note>{noun}</Note>
            </Group>
          );
        })}
      </Stack>
    </>
  );
}
