import { Badge, Group, Table, Tabs, Text, Title } from "@mantine/core";
import { Trash2 } from "lucide-react";
import { lazy, Suspense } from "react";
import { useSearchParams } from "react-router";

import { api, type Schema } from "../api/client";
import { useFetched, useSql } from "../api/hooks";
import { quoteName } from "../api/sql";
import { textOf } from "../api/values";
import { Editor } from "../editor/Editor";
import { TableGrid } from "../grid/Grid";
import { t } from "../i18n";
import { bytes, rowCount } from "../i18n/format";
import { NewObject } from "../objects/NewObject";
import { useUser } from "../shell/user";
import { useDialog } from "../ui/Dialog";
import { IconButton } from "../ui/IconButton";
import { Loaded, Waiting } from "../ui/Loaded";
import { Note } from "../ui/Page";
import { DropDialog } from "./DropDialog";
import { TABLE_KINDS, type TablePath } from "./kinds";

const PREVIEW_ROWS = 1000;
// The graph libraries are large, and most visits do not need them.
const Lineage = lazy(() => import("../lineage/Lineage"));

export function TablePage(path: TablePath) {
  const described = useFetched(["catalog", path], () =>
    api.GET("/api/databases/{database}/tables/{table}", { params: { path } }),
  );
  return (
    <div className="column fill">
      <Loaded query={described}>{(table) => <Described path={path} table={table} />}</Loaded>
    </div>
  );
}

function Described({ path, table }: { path: TablePath; table: Schema["Table"] }) {
  const [name, { canEdit }] = [quoteName(path.database, table.name), useUser()];
  const [[search, setSearch], [dialog, open]] = [useSearchParams(), useDialog()];
  const partitions = useFetched(["catalog", path, "partitions"], () =>
    api.GET("/api/databases/{database}/tables/{table}/partitions", { params: { path } }),
  );
  const isManaged = table.kind !== "view" && !table.location;
  const total = (part: "rows" | "bytes") => partitions.data?.reduce((sum, own) => sum + (own[part] ?? 0), 0) ?? 0;
  const size = isManaged && partitions.data && `${rowCount(total("rows"))} · ${bytes(total("bytes"))}`;
  const allColumns = [...table.columns, ...table.partition_columns];
  const columns = allColumns.map((column, at) => [
    column.name,
    <Text ff="monospace" size="xs">
      {column.type} {at >= table.columns.length && <Badge variant="light">{t("Partition")}</Badge>}
    </Text>,
    column.comment,
  ]);
  const partitionColumns = [
    { name: t("Partition"), type: "string" },
    ...(isManaged
      ? [t("Rows"), t("Bytes")].map((own) => ({ name: own, type: "bigint" }))
      : [{ name: t("Location"), type: "string" }]),
  ];
  const partitionRow = (own: Schema["Partition"]) =>
    isManaged ? [own.name, own.rows, own.bytes] : [own.name, own.location];
  const panel = { className: "column fill" };
  return (
    <>
      <Group px="md" pt="sm" pb={4} gap="xs" wrap="nowrap">
        <Title order={2} fz={16} className="clip">
          {path.database}.{table.name}
        </Title>
        <Badge variant="default" tt="none" fw={500} flex="none">
          {TABLE_KINDS[table.kind] ?? table.kind}
        </Badge>
        <Note>{[size, table.location, table.comment].filter(Boolean).join(" · ")}</Note>
        <span className="fill" />
        {canEdit && (
          <>
            <NewObject kind="worksheet" variant="default" label={t("Query it")} text={`select * from ${name};\n`} />
            <IconButton
              icon={Trash2}
              label={t("Delete")}
              onClick={() => open((close) => <DropDialog path={path} kind={table.kind} onClose={close} />)}
            />
          </>
        )}
      </Group>
      <Tabs
        value={search.get("tab") ?? "preview"}
        onChange={(tab) => tab && setSearch({ tab }, { replace: true })}
        keepMounted={false}
        className="column fill"
      >
        <Tabs.List px="xs">
          <Tabs.Tab value="preview">{t("Preview")}</Tabs.Tab>
          <Tabs.Tab value="columns">{t("Columns")}</Tabs.Tab>
          {table.partition_columns.length > 0 && <Tabs.Tab value="partitions">{t("Partitions")}</Tabs.Tab>}
          {isManaged && <Tabs.Tab value="history">{t("History")}</Tabs.Tab>}
          <Tabs.Tab value="lineage">{t("Lineage")}</Tabs.Tab>
          <Tabs.Tab value="definition">{t("Definition")}</Tabs.Tab>
        </Tabs.List>
        <Tabs.Panel value="preview" {...panel}>
          <Queried sql={`select * from ${name} limit ${PREVIEW_ROWS}`} limit={PREVIEW_ROWS} />
        </Tabs.Panel>
        <Tabs.Panel value="columns" className="fill scroll" tabIndex={0}>
          <Table
            horizontalSpacing="md"
            stickyHeader
            data={{ head: [t("Name"), t("Type"), t("Comment")], body: columns }}
          />
        </Tabs.Panel>
        <Tabs.Panel value="partitions" {...panel}>
          <Loaded query={partitions}>
            {(all) => <TableGrid columns={partitionColumns} rows={all.map(partitionRow)} />}
          </Loaded>
        </Tabs.Panel>
        <Tabs.Panel value="history" {...panel}>
          <Queried sql={`describe history ${name}`} />
        </Tabs.Panel>
        <Tabs.Panel value="lineage" {...panel}>
          <Suspense fallback={<Waiting />}>
            <Lineage path={path} columns={allColumns.map((column) => column.name)} />
          </Suspense>
        </Tabs.Panel>
        <Tabs.Panel value="definition" {...panel}>
          <Definition name={name} />
        </Tabs.Panel>
      </Tabs>
      {dialog}
    </>
  );
}

export function Queried({ sql, limit }: { sql: string; limit?: number }) {
  return (
    <Loaded query={useSql(sql, { gcTime: 0 })}>
      {(found) => (
        <>
          <TableGrid {...found} />
          <Group px="sm" py={4} style={{ borderTop: "1px solid var(--line)" }}>
            <Note>{found.rows.length === limit ? t("The first {0} rows", limit) : rowCount(found.rows.length)}</Note>
          </Group>
        </>
      )}
    </Loaded>
  );
}

function Definition({ name }: { name: string }) {
  return (
    <Loaded query={useSql(`show create table ${name}`)}>
      {({ rows }) => (
        <Editor label={t("Definition")} language="sql" value={rows.map(([line]) => textOf(line)).join("\n")} />
      )}
    </Loaded>
  );
}
