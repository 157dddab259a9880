import { TextInput } from "@mantine/core";
import { useInputState } from "@mantine/hooks";
import { useQuery } from "@tanstack/react-query";
import { ChevronDown, ChevronRight, Database, Search, Table2 } from "lucide-react";
import { useState } from "react";

import type { Schema } from "../api/client";
import { databasesQuery, tablesQuery } from "../api/hooks";
import { sameName } from "../api/values";
import { t } from "../i18n";
import { Loaded } from "../ui/Loaded";
import { Note } from "../ui/Page";
import { TABLE_ICONS } from "./kinds";

const SHOWN_TABLES = 300;

interface Props {
  database?: string;
  table?: string;
  onTable: (database: string, table: string) => void;
}

export function Tree(props: Props) {
  const [typed, setTyped] = useInputState("");
  const hint = t("Find a table or column");
  return (
    <aside className="side column" style={{ width: 232 }} aria-label={t("Data")}>
      <div className="bar" style={{ padding: "0 8px" }}>
        <TextInput
          flex={1}
          aria-label={hint}
          placeholder={hint}
          leftSection={<Search />}
          value={typed}
          onChange={setTyped}
        />
      </div>
      <div className="fill scroll" style={{ padding: 6 }}>
        <Loaded query={useQuery(databasesQuery)}>
          {(all) =>
            all.map(({ name }) => <Branch key={name} name={name} wanted={typed.trim().toLowerCase()} {...props} />)
          }
        </Loaded>
      </div>
    </aside>
  );
}

function iconOf({ kind }: Schema["Table"]) {
  const Icon = TABLE_ICONS[kind] ?? Table2;
  return <Icon />;
}

function Branch({ name, wanted, database, table, onTable }: Props & { name: string; wanted: string }) {
  const [toggled, setToggled] = useState<boolean>();
  const isCurrent = sameName(name, database ?? "");
  const isOpen = wanted !== "" || (toggled ?? isCurrent);
  const tables = useQuery({ ...tablesQuery(name), enabled: isOpen }).data;
  const matches = (own: Schema["Table"]) =>
    [`${name}.${own.name}`, own.comment, ...own.columns.map((column) => column.name)].some((text) =>
      text?.toLowerCase().includes(wanted),
    );
  const shown = (isOpen && tables?.filter(matches)) || [];
  if (wanted && shown.length === 0) return null;
  return (
    <>
      <button
        className="item"
        style={{ gap: 5, paddingLeft: 2 }}
        aria-expanded={isOpen}
        onClick={() => setToggled(!isOpen)}
      >
        {isOpen ? <ChevronDown /> : <ChevronRight />}
        <Database />
        <span className="clip">{name}</span>
      </button>
      <div style={{ paddingLeft: 24 }}>
        {shown.slice(0, SHOWN_TABLES).map((own) => (
          <button
            key={own.name}
            className="item"
            title={own.name}
            aria-current={(isCurrent && sameName(own.name, table ?? "")) || undefined}
            onClick={() => onTable(name, own.name)}
          >
            {iconOf(own)}
            <span className="clip">{own.name}</span>
          </button>
        ))}
        {isOpen && tables?.length === 0 && <Note>{t("No tables")}</Note>}
        {shown.length > SHOWN_TABLES && <Note>{t("{0} more; search to see them", shown.length - SHOWN_TABLES)}</Note>}
      </div>
    </>
  );
}
