import { Eye, Layers, type LucideIcon } from "lucide-react";

import { t } from "../i18n";

export interface TablePath {
  database: string;
  table: string;
}

export const TABLE_ICONS: Record<string, LucideIcon> = { view: Eye, "materialized view": Layers };

export const TABLE_KINDS: Record<string, string> = {
  table: t("Table"),
  "external table": t("External table"),
  view: t("View"),
  "materialized view": t("Materialized view"),
};
