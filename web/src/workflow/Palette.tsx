import { Text, TextInput } from "@mantine/core";
import { useInputState } from "@mantine/hooks";
import { Search } from "lucide-react";

import { useObjects } from "../api/hooks";
import { t } from "../i18n";
import { KINDS } from "../objects/kinds";
import { TASK_KINDS, type TaskKind } from "./model";

export const DRAGGED_TYPE = "application/x-lakemill-object";

export interface Offered {
  kind: TaskKind;
  name: string;
}

export function Palette({ onAdd }: { onAdd: (offered: Offered) => void }) {
  const [wanted, setWanted] = useInputState("");
  const objects = useObjects().data?.filter(({ name }) => name.toLowerCase().includes(wanted.toLowerCase())) ?? [];
  return (
    <aside className="side column" style={{ width: 216 }} aria-label={t("Work")}>
      <div className="bar" style={{ padding: "0 8px" }}>
        <TextInput
          flex={1}
          aria-label={t("Filter by name")}
          placeholder={t("Filter by name")}
          leftSection={<Search />}
          value={wanted}
          onChange={setWanted}
        />
      </div>
      <div className="fill scroll" style={{ padding: "0 6px 6px" }}>
        {TASK_KINDS.map((kind) => {
          const { icon: Icon, plural } = KINDS[kind];
          const names = objects.flatMap((own) => (own.kind === kind ? [own.name] : [])).sort();
          return (
            <details key={kind} open>
              <Text component="summary" c="dimmed" size="xs" px={8} pt={12} pb={2} style={{ cursor: "pointer" }}>
                {plural}
              </Text>
              {names.map((name) => (
                <button
                  key={name}
                  className="item"
                  style={{ cursor: "grab" }}
                  title={name}
                  draggable
                  onDragStart={(event) => event.dataTransfer.setData(DRAGGED_TYPE, JSON.stringify({ kind, name }))}
                  onClick={() => onAdd({ kind, name })}
                >
                  <Icon />
                  <span className="clip">{name}</span>
                </button>
              ))}
            </details>
          );
        })}
      </div>
    </aside>
  );
}
