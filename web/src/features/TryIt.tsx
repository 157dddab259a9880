import { Button, CopyButton, SimpleGrid, Stack, Table, TextInput } from "@mantine/core";
import { useMutation } from "@tanstack/react-query";
import { Copy, Send } from "lucide-react";
import { useState } from "react";

import { pathOf } from "../api/client";
import { type Column, parseExactly, type Row, textOf } from "../api/values";
import { t } from "../i18n";
import { time } from "../i18n/format";
import { submitting } from "../ui/Dialog";
import { Failure } from "../ui/Loaded";
import { Note, Section } from "../ui/Page";

interface Props {
  database: string;
  name: string;
  input: Column[];
  output: Column[];
}

/** An empty field is NULL. What does not fit its type goes as text, for the server to refuse by name. */
function jsonOf(text: string, type: string): string {
  if (text === "") return "null";
  if (type === "timestamp") return String(new Date(text).getTime());
  const isBare =
    /^(\w*int|float|double|boolean)$/.test(type) && /^(true|false|-?(0|[1-9]\d*)(\.\d+)?(e[+-]?\d+)?)$/.test(text);
  return isBare ? text : JSON.stringify(text);
}

const forShell = (text: string) => `'${text.replaceAll("'", "'\\''")}'`;

export function TryIt({ database, name, input, output }: Props) {
  const [values, setValues] = useState(() =>
    input.map(({ type }) => (type === "timestamp" ? time(Date.now()).replace(" ", "T") : "")),
  );
  const path = pathOf("dbs", database, "deployments", name);
  const body = `{"input": [[${input.map(({ type }, at) => jsonOf(values[at] ?? "", type)).join(", ")}]]}`;
  const curl = `curl ${forShell(location.origin + path)} \\\n  -H "Authorization: Bearer $LAKEMILL_TOKEN" \\\n  -d ${forShell(body)}`;
  const call = useMutation({
    async mutationFn() {
      const reply = await (await fetch(path, { method: "POST", body })).text();
      // OpenMLDB writes these three without quotes.
      const json = reply.replace(/"(?:[^"\\]|\\.)*"|(NaN|-?Infinity)/g, (whole, bare?: string) =>
        bare ? `"${bare}"` : whole,
      );
      const { code, msg, data } = parseExactly<{ code: number; msg: string; data: { data: Row[] } }>(json);
      if (code !== 0) throw new Error(msg);
      return data.data[0]!;
    },
  });
  const shown = (value: unknown, type: string) =>
    type === "timestamp" && typeof value === "number" ? time(value) : textOf(value);
  const features = output.map(({ name: own, type }, at) => [
    own,
    <Note>{type}</Note>,
    call.data && shown(call.data[at], type),
  ]);
  const copy = (
    <CopyButton value={curl}>
      {({ copied, copy: onClick }) => (
        <Button variant="default" leftSection={<Copy />} onClick={onClick}>
          {copied ? t("Copied") : t("Copy as curl")}
        </Button>
      )}
    </CopyButton>
  );
  return (
    <Section title={t("Try a request")} actions={copy}>
      <Stack component="form" p="sm" gap="sm" onSubmit={submitting(call.mutate)}>
        <SimpleGrid cols={2} spacing="xs" verticalSpacing={6}>
          {input.map(({ name: own, type }, at) => (
            <TextInput
              key={own}
              label={own}
              type={{ timestamp: "datetime-local", date: "date" }[type] ?? "text"}
              step={1}
              placeholder={type}
              value={values[at]}
              onChange={(event) => setValues(values.with(at, event.target.value))}
            />
          ))}
        </SimpleGrid>
        <Button type="submit" ml="auto" leftSection={<Send />} loading={call.isPending}>
          {t("Send")}
        </Button>
        <Failure error={call.error} />
      </Stack>
      <Table
        horizontalSpacing="sm"
        style={{ borderTop: "1px solid var(--line)" }}
        data={{ head: [t("Feature"), t("Type"), t("Value")], body: features }}
      />
    </Section>
  );
}
