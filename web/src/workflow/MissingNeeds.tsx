import { Alert, Button, Group, Stack } from "@mantine/core";
import { keepPreviousData } from "@tanstack/react-query";
import { TriangleAlert } from "lucide-react";
import { useMemo } from "react";

import { api, type Schema } from "../api/client";
import { useFetched } from "../api/hooks";
import { t } from "../i18n";
import type { Draft } from "../objects/Draft";
import { useUser } from "../shell/user";
import { dependsOn, type Task } from "./model";

type Missing = Schema["MissingNeed"];

export function useMissingNeeds(draft: Draft, tasks: Map<string, Task>): Missing[] {
  // The server has accepted the saved text, so it is valid and has no cycle.
  const body = { text: draft.state.savedText };
  const { data } = useFetched(["missing needs", body], (signal) => api.POST("/api/missing-needs", { body, signal }), {
    placeholderData: keepPreviousData,
    gcTime: 0,
  });
  return useMemo(() => {
    // The answer may be about an earlier text.
    const isOpen = (one: string, other: string) => tasks.has(one) && !dependsOn(tasks, one, other);
    return data?.filter(({ task, needs }) => isOpen(task, needs) && isOpen(needs, task)) ?? [];
  }, [data, tasks]);
}

export function MissingNeeds({ missing, onAdd }: { missing: Missing[]; onAdd: (chosen: Missing[]) => void }) {
  const { canEdit } = useUser();
  if (missing.length === 0) return null;
  return (
    <Alert color="yellow" icon={<TriangleAlert />} radius={0} p="xs" flex="none" role="status">
      <Group gap="xs" wrap="nowrap" align="start">
        <Stack role="list" aria-label={t("Missing arrows")} className="fill scroll" mah={112} gap={4} tabIndex={0}>
          {missing.map((own) => (
            <Group key={JSON.stringify(own)} role="listitem" gap="xs" wrap="nowrap">
              <span className="fill" style={{ overflowWrap: "anywhere" }}>
                {t("{0} reads {1}, which {2} writes, but does not wait for it.", own.task, own.table, own.needs)}
              </span>
              {canEdit && (
                <Button variant="default" size="compact-xs" onClick={() => onAdd([own])}>
                  {t("Add the arrow")}
                </Button>
              )}
            </Group>
          ))}
        </Stack>
        {canEdit && missing.length > 1 && (
          <Button size="compact-xs" onClick={() => onAdd(missing)}>
            {t("Add all")}
          </Button>
        )}
      </Group>
    </Alert>
  );
}
