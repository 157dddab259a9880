import { Text } from "@mantine/core";
import { Columns3, Database, GitMerge, type LucideIcon, Rows3, Save, ShieldCheck, Sigma } from "lucide-react";

import { t } from "../i18n";
import { type Kind, worded } from "./model";

export const DRAGGED_TYPE = "application/x-lakemill-node";

const ICONS: Record<string, LucideIcon> = {
  Sources: Database,
  Columns: Columns3,
  Rows: Rows3,
  Combine: GitMerge,
  Reshape: Sigma,
  Quality: ShieldCheck,
};

export function KindIcon({ kind }: { kind: Kind }) {
  const Icon = ICONS[kind.group.split("|")[0]!] ?? Save;
  return <Icon />;
}

export function NodePalette({ kinds, onAdd }: { kinds: Kind[]; onAdd: (kind: Kind) => void }) {
  return (
    <aside className="side scroll" style={{ width: 184, padding: "0 6px 6px" }} aria-label={t("Nodes")}>
      {[...Map.groupBy(kinds, (kind) => kind.group)].map(([group, all]) => (
        <div key={group}>
          <Text c="dimmed" size="xs" px={8} pt={10} pb={2}>
            {worded(group)}
          </Text>
          {all.map((kind) => (
            <button
              key={kind.name}
              className="item"
              style={{ cursor: "grab" }}
              draggable
              onDragStart={(event) => event.dataTransfer.setData(DRAGGED_TYPE, kind.name)}
              onClick={() => onAdd(kind)}
            >
              <KindIcon kind={kind} />
              <span className="clip">{worded(kind.label)}</span>
            </button>
          ))}
        </div>
      ))}
    </aside>
  );
}
