import { Alert, Autocomplete, Button, Group, Progress, Stack, TextInput } from "@mantine/core";
import { useDebouncedValue, useInputState, useSetState } from "@mantine/hooks";
import { keepPreviousData, useMutation, useQuery } from "@tanstack/react-query";
import { useEffect, useRef, useState } from "react";

import { api, dataOf, type Schema } from "../api/client";
import { ONCE, useDatabaseNames, useFetched } from "../api/hooks";
import { quoteName, runSql } from "../api/sql";
import { parseExactly, sameName } from "../api/values";
import { TableGrid } from "../grid/Grid";
import { t } from "../i18n";
import { rowCount } from "../i18n/format";
import { submitting } from "../ui/Dialog";
import { Choice } from "../ui/Fields";
import { Failure, Loaded } from "../ui/Loaded";
import { Note } from "../ui/Page";
import { type Reading, ReadingOptions } from "./ReadingOptions";

const TYPES = ["string", "int", "bigint", "double", "decimal(18,2)", "decimal(38,10)", "boolean", "date", "timestamp"];

export type Finished = Schema["Imported"] & { database: string; table: string };

interface Props {
  file: string;
  upload: Schema["Uploaded"];
  database?: string;
  onFinish: (finished: Finished) => void;
}

export function Findings({ notes, bad_rows }: Schema["Imported"]) {
  const lines = [...notes, ...bad_rows];
  if (lines.length === 0) return null;
  return (
    <Alert color="yellow" p="xs" ta="start">
      <pre className="printed scroll" style={{ maxHeight: 96 }} tabIndex={0}>
        {lines.join("\n")}
      </pre>
    </Alert>
  );
}

function usePreview(id: string, query: Reading) {
  const read = async () => {
    const params = { path: { id }, query };
    return parseExactly<Schema["Preview"]>(
      await dataOf(api.GET("/api/uploads/{id}/preview", { params, parseAs: "text" })),
    );
  };
  return useQuery({ queryKey: ["preview", id, query], queryFn: read, placeholderData: keepPreviousData, ...ONCE });
}

export function ImportForm({ file, upload: { id, sheets }, database: current, onFinish }: Props) {
  const [reading, setReading] = useSetState<Reading>({});
  const [names, setNames] = useState(new Map<string, string>());
  const [types, setTypes] = useState(new Map<string, string>());
  const [database, setDatabase] = useState(current ?? "default");
  const [table, setTable] = useInputState(file.replace(/\..*/, "").replace(/[^\p{L}\p{N}]+/gu, "_"));
  const [mode, setMode] = useState<"create" | "append" | "replace">("create");
  const databases = useDatabaseNames();
  const isNewDatabase = !databases.some((own) => sameName(own, database));

  // The columns come from a preview without the chosen types, so that a type that does not fit can be taken back.
  const [settled] = useDebouncedValue(reading, 200);
  const columns = usePreview(id, settled).data?.columns ?? [];
  const nameOf = (own: string) => names.get(own)?.trim() || own;
  const typesBy = (named: (own: string) => string) =>
    columns.flatMap(({ name }) => (types.has(name) ? [`${named(name)}=${types.get(name)}`] : []));
  const preview = usePreview(id, typesBy(String).length ? { ...settled, type: typesBy(String) } : settled);

  const stop = useRef<AbortController>(null);
  useEffect(() => () => stop.current?.abort(), []);
  const work = useMutation({
    async mutationFn() {
      stop.current = new AbortController();
      if (isNewDatabase) await runSql({ sql: `create database if not exists ${quoteName(database)}` });
      const rename = columns.flatMap(({ name }) => (nameOf(name) === name ? [] : [`${name}=${nameOf(name)}`]));
      const query = { ...reading, rename, type: typesBy(nameOf), mode, table: quoteName(database, table) };
      const request = api.POST("/api/uploads/{id}/import", {
        params: { path: { id }, query },
        signal: stop.current.signal,
      });
      onFinish({ ...(await dataOf(request)), database, table });
    },
  });
  const progress = useFetched(["progress", id], () => api.GET("/api/uploads/{id}", { params: { path: { id } } }), {
    enabled: work.isPending,
    refetchInterval: 250,
  });
  const whole = preview.error ? undefined : preview.data?.whole;
  return (
    <Stack component="form" gap="sm" onSubmit={submitting(work.mutate)}>
      <ReadingOptions file={file} sheets={sheets} reading={reading} onChange={setReading} />
      <div className="card row" style={{ height: "min(46vh, 420px)" }}>
        <Stack className="side scroll" w={300} p={8} gap={6} bg="var(--raised)">
          {columns.map(({ name, type }) => (
            <Group key={name} gap={6} wrap="nowrap">
              <TextInput
                flex={1}
                aria-label={t("Name of {0}", name)}
                value={names.get(name) ?? name}
                onChange={(event) => setNames(new Map(names).set(name, event.target.value))}
              />
              <Choice
                w={124}
                aria-label={t("Type of {0}", name)}
                options={[...new Set([type, ...TYPES])]}
                value={types.get(name) ?? type}
                onChange={(own) => setTypes(new Map(types).set(name, own))}
              />
            </Group>
          ))}
        </Stack>
        <div className="column fill">
          <Loaded query={preview}>
            {(found) => (
              <TableGrid columns={found.columns.map((own) => ({ ...own, name: nameOf(own.name) }))} rows={found.rows} />
            )}
          </Loaded>
        </div>
      </div>
      {whole && <Findings {...whole} />}
      {work.error?.name !== "AbortError" && <Failure error={work.error} />}
      <Group gap="xs" align="end" wrap="nowrap">
        <Autocomplete
          label={t("Database")}
          required
          withAsterisk={false}
          data={databases}
          filter={({ options }) => options}
          value={database}
          onChange={setDatabase}
        />
        <TextInput label={t("Table")} required withAsterisk={false} value={table} onChange={setTable} />
        <Choice
          label={t("If the table exists")}
          options={{ create: t("Stop"), append: t("Append to it"), replace: t("Replace it") }}
          value={mode}
          onChange={setMode}
        />
        <Group flex={1} h={30} justify="end" wrap="nowrap" miw={0}>
          {work.isPending ? (
            <Progress flex={1} value={100 * (progress.data ?? 0)} aria-label={t("Import")} />
          ) : (
            <Note>
              {isNewDatabase && database && `${t("The database will be created.")} `}
              {whole ? rowCount(whole.rows) : preview.data && t("The first {0} rows", preview.data.rows.length)}
            </Note>
          )}
        </Group>
        {work.isPending && (
          <Button variant="default" onClick={() => stop.current?.abort()}>
            {t("Cancel")}
          </Button>
        )}
        <Button type="submit" loading={work.isPending}>
          {t("Import")}
        </Button>
      </Group>
    </Stack>
  );
}
