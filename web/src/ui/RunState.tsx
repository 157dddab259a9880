import type { Schema } from "../api/client";
import { t } from "../i18n";

export const STATES: Record<Schema["State"], string> = {
  waiting: t("Waiting"),
  running: t("Running"),
  succeeded: t("Succeeded"),
  failed: t("Failed"),
  blocked: t("Blocked"),
  skipped: t("Skipped"),
  excluded: t("Not included"),
  cancelled: t("Cancelled"),
  interrupted: t("Interrupted"),
};

export function RunState({ state, label }: { state: Schema["State"]; label?: string }) {
  return (
    <span className="state" data-run-state={state}>
      {label ?? STATES[state]}
    </span>
  );
}
