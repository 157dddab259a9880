import { Group, Stack, type StackProps, Text } from "@mantine/core";
import { Equal, type LucideIcon, Plus, RefreshCw } from "lucide-react";

import type { Schema } from "../api/client";
import { t } from "../i18n";

export const REUSED: Record<Schema["Reused"], { icon: LucideIcon; label: string }> = {
  full: { icon: Equal, label: t("Reused") },
  partial: { icon: Plus, label: t("Partly reused") },
  none: { icon: RefreshCw, label: t("Computed in full") },
};

/** How much of each table or chart was taken from an earlier result, and why. */
export function Reuses({ reuses = [], ...rest }: { reuses?: Schema["Reuse"][] } & StackProps) {
  if (reuses.length === 0) return null;
  return (
    <Stack role="list" aria-label={t("Reuse")} gap={6} flex="none" fz="xs" ta="start" {...rest}>
      {reuses.map(({ target, amount, reason }, at) => {
        const { icon: Icon, label } = REUSED[amount];
        return (
          <Group key={at} role="listitem" gap={8} wrap="nowrap" align="start">
            <Icon style={{ marginTop: 2 }} />
            <div style={{ overflowWrap: "anywhere" }}>
              {target} · {label}
              <Text inherit c="dimmed">
                {reason}
              </Text>
            </div>
          </Group>
        );
      })}
    </Stack>
  );
}
