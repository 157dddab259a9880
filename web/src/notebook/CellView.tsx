import { Autocomplete, Badge, Group, Loader, Stack, Text, TextInput } from "@mantine/core";
import { ArrowDown, ArrowUp, Check, ChevronsDown, Pencil, Play, Trash2 } from "lucide-react";
import { useState } from "react";

import { useSql } from "../api/hooks";
import { quoteName } from "../api/sql";
import { sameName } from "../api/values";
import { ChartForm } from "../charts/ChartForm";
import { Editor } from "../editor/Editor";
import { t } from "../i18n";
import { duration } from "../i18n/format";
import { useUser } from "../shell/user";
import { IconButton } from "../ui/IconButton";
import { Note } from "../ui/Page";
import { type Cell, CELL_KINDS, type CellRun, kindOf } from "./cells";
import { columnsOf, Outputs, Prose } from "./Outputs";

interface Props {
  cell: Cell;
  number: number;
  run?: CellRun;
  /** The earlier cells that have a name, with what they last gave. */
  named: { name: string; run?: CellRun }[];
  isStale: boolean;
  isRunning: boolean;
  onChange: (cell: Cell) => void;
  onRun: (withLater: boolean) => void;
  onMove: (by: number) => void;
  onDelete: () => void;
}

export function CellView(props: Props) {
  const { cell, number, run, isStale, isRunning, onChange, onRun, onMove, onDelete } = props;
  const [kind, { canEdit }] = [kindOf(cell), useUser()];
  const [isWriting, setWriting] = useState(cell.markdown === "");
  const label = t("Cell {0}", number);
  const execute = (withLater: boolean) => (kind === "markdown" ? setWriting(false) : onRun(withLater));
  function body() {
    if (kind === "chart") return canEdit && <ChartSettings {...props} />;
    if (kind === "markdown" && !isWriting) return <Prose text={cell.markdown ?? ""} />;
    const change = canEdit ? (text: string) => onChange({ ...cell, [kind]: text }) : undefined;
    return (
      <Editor
        label={CELL_KINDS[kind]}
        language={kind}
        autoFocus={cell[kind] === ""}
        value={cell[kind] ?? ""}
        onChange={change}
        onRun={execute}
      />
    );
  }
  return (
    <section className="card" aria-label={label} data-stale={isStale || undefined}>
      <Group gap={6} h={34} pl={14} pr={6} wrap="nowrap">
        <Text size="xs" c="dimmed" fw={500}>
          {CELL_KINDS[kind]}
        </Text>
        {kind === "sql" && (
          <TextInput
            variant="unstyled"
            ml={6}
            w={240}
            styles={{ input: { fontWeight: cell.name ? 600 : 400 } }}
            readOnly={!canEdit}
            aria-label={t("Name of the result")}
            placeholder={t("Name the result to query it later")}
            value={cell.name ?? ""}
            onChange={(event) => onChange({ ...cell, name: event.target.value || undefined })}
          />
        )}
        <span className="fill" />
        {isStale && (
          <Badge color="yellow.3" c="black" tt="none" fw={500}>
            {t("Stale")}
          </Badge>
        )}
        {isRunning ? <Loader size={14} /> : run && <Note>{duration(run.ran_ms)}</Note>}
        {canEdit && (
          <Group gap={0} wrap="nowrap">
            {kind === "markdown" ? (
              <IconButton
                icon={isWriting ? Check : Pencil}
                label={isWriting ? t("Done") : t("Edit")}
                onClick={() => setWriting(!isWriting)}
              />
            ) : (
              <>
                <IconButton icon={Play} color="indigo" label={t("Run")} onClick={() => onRun(false)} />
                <IconButton icon={ChevronsDown} label={t("Run from here")} onClick={() => onRun(true)} />
              </>
            )}
            <IconButton icon={ArrowUp} label={t("Move up")} onClick={() => onMove(-1)} />
            <IconButton icon={ArrowDown} label={t("Move down")} onClick={() => onMove(1)} />
            <IconButton icon={Trash2} label={t("Delete")} onClick={onDelete} />
          </Group>
        )}
      </Group>
      {body()}
      {run && <Outputs run={run} chart={isStale ? run.cell.chart : cell.chart} />}
    </section>
  );
}

function ChartSettings({ cell, named, onChange }: Props) {
  const source = cell.source ?? "";
  const result = named.find(({ name }) => sameName(name, source));
  const table = useSql(`select * from ${quoteName(...source.split("."))} limit 0`, {
    enabled: !result && /.\../.test(source),
  });
  const columns = result ? columnsOf(result.run) : (table.data?.columns ?? []);
  return (
    <Stack px={14} pb={10} gap={6}>
      <Autocomplete
        label={t("Source")}
        placeholder={t("A named result, or database.table")}
        data={named.map(({ name }) => name)}
        value={source}
        onChange={(own) => onChange({ ...cell, source: own })}
      />
      <ChartForm across={6} chart={cell.chart!} columns={columns} onChange={(chart) => onChange({ ...cell, chart })} />
    </Stack>
  );
}
