import type { Schema } from "../api/client";
import { t } from "../i18n";
import { bytes } from "../i18n/format";

export const TYPES = { local: t("Lakehouse"), distributed: t("Distributed lakehouse") };

export function typeOf(size?: Schema["ClusterSize"]): keyof typeof TYPES {
  return size?.is_distributed ? "distributed" : "local";
}

export function described({ threads, memory_bytes, queries }: Schema["ClusterSize"]): string {
  return t("{0} threads · {1} · {2} jobs at once", threads, bytes(memory_bytes), queries);
}
