import { Button, Group, Text, TextInput } from "@mantine/core";
import { useListState } from "@mantine/hooks";
import { Plus, X } from "lucide-react";

import { t } from "../i18n";
import { Dialog } from "./Dialog";
import { IconButton } from "./IconButton";

interface Props {
  initial: Record<string, unknown>;
  onSubmit: (parameters: Record<string, string>) => Promise<unknown>;
  onClose: () => void;
}

export function ParametersDialog({ initial, onSubmit, onClose }: Props) {
  const [pairs, list] = useListState(Object.entries(initial).map(([name, value]) => ({ name, value: String(value) })));
  const submit = async () => {
    const all = Object.fromEntries(pairs.map(({ name, value }) => [name.trim(), value]));
    if (Object.keys(all).length < pairs.length) throw new Error(t("Two parameters have the same name."));
    await onSubmit(all);
  };
  return (
    <Dialog title={t("Parameters")} action={t("Save")} onSubmit={submit} onClose={onClose}>
      <Text size="xs" c="dimmed">
        {t("SQL reads a parameter as ${name}. ${date} and ${dt} are the day of the run.")}
      </Text>
      {pairs.map((pair, at) => (
        <Group key={at} gap="xs" wrap="nowrap">
          {(["name", "value"] as const).map((part) => (
            <TextInput
              key={part}
              flex={1}
              required={part === "name"}
              aria-label={part === "name" ? t("Name") : t("Value")}
              placeholder={part === "name" ? t("Name") : t("Value")}
              value={pair[part]}
              onChange={(event) => list.setItemProp(at, part, event.target.value)}
            />
          ))}
          <IconButton icon={X} label={t("Remove")} onClick={() => list.remove(at)} />
        </Group>
      ))}
      <Button variant="light" leftSection={<Plus />} onClick={() => list.append({ name: "", value: "" })}>
        {t("Add a parameter")}
      </Button>
    </Dialog>
  );
}
