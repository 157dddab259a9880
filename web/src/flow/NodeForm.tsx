import {
  Autocomplete,
  Button,
  Checkbox,
  Group,
  Input,
  MultiSelect,
  Stack,
  TagsInput,
  TextInput,
  Title,
} from "@mantine/core";
import { useQuery } from "@tanstack/react-query";
import { Plus, X } from "lucide-react";

import type { Schema } from "../api/client";
import { remoteTablesQuery, tablesQuery, useDatabaseNames, useObjectNames } from "../api/hooks";
import type { Column } from "../api/values";
import { Editor } from "../editor/Editor";
import { t } from "../i18n";
import { useUser } from "../shell/user";
import { Choice } from "../ui/Fields";
import { IconButton } from "../ui/IconButton";
import { ExpressionInput } from "./ExpressionInput";
import { type FlowNode, type Kind, type Settings, worded } from "./model";

export const FORM_WIDTH = 288;

type Field = Schema["NodeField"];

interface Props {
  /** Each input's columns. */
  inputs: Column[][];
  /** With the keys that have changed; `undefined` removes one. */
  onChange: (changed: Settings) => void;
}

export function NodeForm({ kind, node, ...rest }: Props & { kind: Kind; node: FlowNode }) {
  return (
    <aside className="side column" style={{ width: FORM_WIDTH }} aria-label={t("Settings")}>
      <div className="bar">
        <Title order={2}>{worded(kind.label)}</Title>
      </div>
      <Stack
        component="fieldset"
        {...{ disabled: !useUser().canEdit }}
        className="fill scroll nokey"
        gap="xs"
        p="sm"
        m={0}
        bd={0}
      >
        <TextInput
          label={t("Node name")}
          value={node.title ?? ""}
          onChange={(event) => rest.onChange({ title: event.target.value || undefined })}
        />
        <Fields fields={kind.fields} values={node} {...rest} />
      </Stack>
    </aside>
  );
}

function Fields({ fields, values, ...rest }: Props & { fields: Field[]; values: Settings }) {
  const chosen = (key: string) => String(values[key] ?? fields.find((own) => own.key === key)?.options[0]?.[0]);
  const shown = fields.filter(({ when: [key, ...among] }) => key === undefined || among.includes(chosen(key)));
  return shown.map((field) => <Control key={field.key} field={field} values={values} {...rest} />);
}

function Control({ field, values, inputs, onChange }: Props & { field: Field; values: Settings }) {
  const [label, value, columns] = [worded(field.label), values[field.key], inputs[field.input] ?? []];
  const [text, texts, names] = [
    String(value ?? ""),
    Array.isArray(value) ? (value as string[]) : [],
    columns.map(({ name }) => name),
  ];
  const set = (own: string | boolean | unknown[]) =>
    onChange({ [field.key]: own === false || (own !== true && own.length === 0) ? undefined : own });
  switch (field.widget) {
    case "text":
      return <TextInput label={label} value={text} onChange={(event) => set(event.target.value)} />;
    case "texts":
      return (
        <TagsInput
          size="xs"
          label={label}
          splitChars={[]}
          placeholder={t("Enter adds one")}
          value={texts}
          onChange={set}
        />
      );
    case "flag":
      return <Checkbox label={label} checked={value === true} onChange={(event) => set(event.target.checked)} />;
    case "choice":
      return (
        <Choice<string>
          label={label}
          options={Object.fromEntries(field.options.map(([own, words]) => [own, worded(words!)]))}
          value={text || field.options[0]![0]!}
          onChange={set}
        />
      );
    case "column":
      return <Choice label={label} none="" options={names} value={text} onChange={set} />;
    case "columns":
      return (
        <MultiSelect
          label={label}
          searchable
          hidePickedOptions
          data={[...new Set([...names, ...texts])]}
          value={texts}
          onChange={set}
        />
      );
    case "expression":
      return <ExpressionInput label={label} columns={columns} value={text} onChange={set} />;
    case "sql":
      return (
        <div className="card row" style={{ height: 320, flex: "none" }}>
          <Editor label={label} language="sql" value={text} onChange={set} />
        </div>
      );
    case "list": {
      const entries = (Array.isArray(value) ? value : []) as Settings[];
      return (
        <Stack gap={6} role="group" aria-label={label}>
          <Group justify="space-between">
            <Input.Label labelElement="div">{label}</Input.Label>
            <Button size="compact-xs" variant="subtle" leftSection={<Plus />} onClick={() => set([...entries, {}])}>
              {t("Add")}
            </Button>
          </Group>
          {entries.map((entry, at) => (
            <Stack key={at} className="card" bg="var(--raised)" p={8} gap={4} pos="relative" flex="none">
              <IconButton
                size="xs"
                pos="absolute"
                top={6}
                right={6}
                icon={X}
                label={t("Remove")}
                onClick={() => set(entries.toSpliced(at, 1))}
              />
              <Fields
                fields={field.fields}
                values={entry}
                inputs={inputs}
                onChange={(changed) => set(entries.with(at, { ...entry, ...changed }))}
              />
            </Stack>
          ))}
        </Stack>
      );
    }
    default:
      return <Place field={field} values={values} onChange={onChange} />;
  }
}

/** A connection, a schema of it, or a table of that. */
function Place({ field, values, onChange }: Pick<Props, "onChange"> & { field: Field; values: Settings }) {
  const [connection, schema, table] = ["connection", "schema", "table"].map((key) => String(values[key] ?? "")) as [
    string,
    string,
    string,
  ];
  const [label, connections, databases] = [worded(field.label), useObjectNames("connection"), useDatabaseNames()];
  const remote = useQuery({ ...remoteTablesQuery(connection), enabled: connection !== "" });
  const own = useQuery({ ...tablesQuery(schema), enabled: !connection && databases.includes(schema) }).data?.map(
    ({ name }) => name,
  );
  if (field.widget === "connection") {
    const change = (name: string) => onChange({ connection: name || undefined, schema: undefined, table: undefined });
    return (
      <Choice
        label={label}
        none={t("The warehouse")}
        error={remote.error?.message}
        options={connections}
        value={connection}
        onChange={change}
      />
    );
  }
  if (field.widget === "schema") {
    const all = connection ? [...new Set(remote.data?.map(([name]) => name!))] : databases;
    return (
      <Autocomplete
        label={label}
        data={all}
        filter={({ options }) => options}
        value={schema}
        onChange={(name) => onChange({ schema: name || undefined })}
      />
    );
  }
  const tables = connection ? remote.data?.flatMap(([of, name]) => (of === schema ? [name!] : [])) : own;
  return (
    <Autocomplete
      label={label}
      limit={200}
      data={tables ?? []}
      value={table}
      onChange={(name) => onChange({ table: name || undefined })}
    />
  );
}
