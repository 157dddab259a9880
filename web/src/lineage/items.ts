import { CircleDashed, type LucideIcon, Table2, Zap } from "lucide-react";

import { pathOf } from "../api/client";
import { TABLE_ICONS, TABLE_KINDS } from "../catalog/kinds";
import { t } from "../i18n";
import { KINDS, linkTo } from "../objects/kinds";
import type { Item } from "./model";

interface Look {
  icon: LucideIcon;
  noun: string;
  /** Its page, if it has one. */
  to?: string;
}

export function nameOf({ database, name }: Item): string {
  return database ? `${database}.${name}` : name;
}

export function lookOf({ kind, database, name }: Item): Look {
  const pageIn = (section: string) => pathOf(section, database ?? "", name);
  if (kind === "missing") return { icon: CircleDashed, noun: t("Dropped or elsewhere") };
  if (kind === "deployment") return { icon: Zap, noun: t("Deployment"), to: pageIn("deployments") };
  if (kind === "dashboard") return { icon: KINDS[kind].icon, noun: KINDS[kind].singular, to: linkTo(kind, name) };
  return {
    icon: TABLE_ICONS[kind] ?? Table2,
    noun: TABLE_KINDS[kind] ?? kind,
    to: `${pageIn("catalog")}?tab=lineage`,
  };
}
