import { Checkbox, Group, Text, TextInput } from "@mantine/core";
import { useInputState, useSetState } from "@mantine/hooks";

import { api, type Schema } from "../api/client";
import { useFetched } from "../api/hooks";
import { t } from "../i18n";
import { time } from "../i18n/format";
import { Dialog } from "../ui/Dialog";
import { CountInput } from "../ui/Fields";
import { Failure } from "../ui/Loaded";

interface RunProps {
  defaults: Record<string, string>;
  onSubmit: (request: Schema["RunRequest"]) => Promise<void>;
  onClose: () => void;
}

export function RunDialog({ defaults, onSubmit, onClose }: RunProps) {
  const [[date, setDate], [parameters, change]] = [useInputState(""), useSetState<Record<string, string>>({})];
  return (
    <Dialog
      title={t("Run with parameters")}
      action={t("Run")}
      onSubmit={() => onSubmit({ date: date || undefined, parameters })}
      onClose={onClose}
    >
      <TextInput type="date" label={t("As scheduled on")} value={date} onChange={setDate} />
      {Object.entries(defaults).map(([name, value]) => (
        <TextInput
          key={name}
          label={name}
          value={parameters[name] ?? value}
          onChange={(event) => change({ [name]: event.target.value })}
        />
      ))}
    </Dialog>
  );
}

export function BackfillDialog({
  name,
  onQueued,
  onClose,
}: {
  name: string;
  onQueued: () => void;
  onClose: () => void;
}) {
  const [body, change] = useSetState<Schema["Backfill"]>({ from: "", to: "", only_missing: false });
  const send = (preview: boolean) =>
    api.POST("/api/workflows/{name}/backfills", { params: { path: { name } }, body: { ...body, preview } });
  const due = useFetched(["backfill", name, body], () => send(true), { enabled: body.from !== "" && body.to !== "" });
  return (
    <Dialog title={t("Backfill")} action={t("Run")} onSubmit={() => send(false).then(onQueued)} onClose={onClose}>
      <Group grow gap="xs">
        {(["from", "to"] as const).map((end) => (
          <TextInput
            key={end}
            type="date"
            required
            withAsterisk={false}
            label={end === "from" ? t("From") : t("To")}
            value={body[end]}
            onChange={(event) => change({ [end]: event.target.value })}
          />
        ))}
      </Group>
      <CountInput
        label={t("Runs at once")}
        placeholder="1"
        min={1}
        max={64}
        value={body.parallel ?? undefined}
        onChange={(parallel) => change({ parallel })}
      />
      <Checkbox
        label={t("Only times that are missing or have failed")}
        checked={body.only_missing}
        onChange={(event) => change({ only_missing: event.target.checked })}
      />
      <Failure error={due.error} />
      {due.data && (
        <div>
          <Text size="xs" c="dimmed">
            {t("Runs to be queued: {0}", due.data.length)}
          </Text>
          <pre className="printed scroll" style={{ maxHeight: 140 }} tabIndex={0}>
            {due.data.map(({ scheduled_at }) => time(scheduled_at)).join("\n")}
          </pre>
        </div>
      )}
    </Dialog>
  );
}
