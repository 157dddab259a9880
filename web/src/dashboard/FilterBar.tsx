import { Button, Group, Menu, Pill, TagsInput, TextInput } from "@mantine/core";
import { useQuery } from "@tanstack/react-query";
import { Check, ListFilter } from "lucide-react";
import { useState } from "react";

import { useAction } from "../api/hooks";
import { type Column, isTemporal, sameName, textOf } from "../api/values";
import type { Chart } from "../charts/points";
import { t } from "../i18n";
import type { Draft } from "../objects/Draft";
import { assign, editing } from "../objects/yaml";
import { useUser } from "../shell/user";
import { Note } from "../ui/Page";
import { explore, type Filter, useColumns, useFilters } from "./model";

interface Props {
  draft: Draft;
  charts: Chart[];
  /** The columns that have a control. */
  offered: string[];
}

export function FilterBar({ draft, charts, offered }: Props) {
  const [{ canEdit }, [filters, setFilter], [isChoosing, setChoosing]] = [useUser(), useFilters(), useState(false)];
  const columns = useColumns(draft.name, charts, isChoosing || offered.length > 0);
  const toggle = useAction((name: string) => {
    const kept = offered.includes(name) ? offered.filter((own) => own !== name) : [...offered, name];
    setFilter(name);
    return draft.commit(editing((file) => assign(file, [], { filters: kept.length ? kept : undefined })));
  });
  const hasControl = ({ column, tile }: Filter) => tile === undefined && offered.includes(column);
  return (
    <div className="bar" style={{ flexWrap: "wrap", paddingBlock: 5 }}>
      {offered.map((name) => {
        const column = columns.find((own) => sameName(own.name, name));
        const filter = filters.find((own) => own.column === name && hasControl(own));
        const Control = column && isTemporal(column.type) ? Days : Values;
        return (
          column && (
            <Control
              key={name}
              dashboard={draft.name}
              column={{ ...column, name }}
              filter={filter}
              onChange={(own) => setFilter(name, own)}
            />
          )
        );
      })}
      {filters
        .filter((own) => !hasControl(own))
        .map(({ column, values, from, to }) => (
          <Pill
            key={column}
            bg="var(--chosen)"
            withRemoveButton
            removeButtonProps={{ "aria-label": t("Remove"), "aria-hidden": false, tabIndex: 0 }}
            onRemove={() => setFilter(column)}
          >
            {column}: {values?.map(textOf).join(", ") ?? `${from ?? ""} – ${to ?? ""}`}
          </Pill>
        ))}
      {canEdit && (
        <Menu position="bottom-start" onOpen={() => setChoosing(true)}>
          <Menu.Target>
            <Button variant="subtle" leftSection={<ListFilter />}>
              {t("Filters")}
            </Button>
          </Menu.Target>
          <Menu.Dropdown mah={360} style={{ overflow: "auto" }}>
            {[...new Set([...offered, ...columns.map(({ name }) => name)])].map((name) => (
              <Menu.Item
                key={name}
                rightSection={offered.includes(name) && <Check />}
                onClick={() => toggle.mutate(name)}
              >
                {name}
              </Menu.Item>
            ))}
          </Menu.Dropdown>
        </Menu>
      )}
      <span className="fill" />
      <Note>{t("Click a bar or a slice to filter the other charts.")}</Note>
    </div>
  );
}

interface ControlProps {
  dashboard: string;
  column: Column & { chart: number };
  filter?: Filter;
  onChange: (filter?: Filter) => void;
}

/** Suggests the commonest values, and takes any other that is typed. */
function Values({ dashboard, column: { name, chart }, filter, onChange }: ControlProps) {
  const [isWanted, setWanted] = useState(false);
  const common = useQuery({
    queryKey: ["values", dashboard, name],
    queryFn: ({ signal }) => explore(dashboard, chart, { values_of: name }, signal),
    enabled: isWanted,
  });
  return (
    <TagsInput
      size="xs"
      miw={170}
      aria-label={name}
      placeholder={name}
      limit={50}
      splitChars={[]}
      data={common.data?.rows.flatMap(([value]) => (value === null ? [] : [textOf(value)])) ?? []}
      value={filter?.values?.map(textOf) ?? []}
      onFocus={() => setWanted(true)}
      onChange={(values) => onChange(values.length ? { column: name, values } : undefined)}
    />
  );
}

function Days({ column: { name }, filter, onChange }: ControlProps) {
  function change(changed: Partial<Filter>): void {
    const own: Filter = { column: name, bucket: "day", ...filter, ...changed };
    onChange(own.from || own.to ? own : undefined);
  }
  return (
    <Group gap={6}>
      <Note>{name}</Note>
      {(["from", "to"] as const).map((end) => (
        <TextInput
          key={end}
          type="date"
          aria-label={`${name} ${end === "from" ? t("From") : t("To")}`}
          defaultValue={filter?.[end] ?? ""}
          onChange={(event) => change({ [end]: event.target.value || undefined })}
        />
      ))}
    </Group>
  );
}
