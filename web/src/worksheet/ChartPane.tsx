import { Anchor, Autocomplete, Button, Stack, TextInput } from "@mantine/core";
import { useInputState, useSessionStorage } from "@mantine/hooks";
import { notifications } from "@mantine/notifications";
import { useQuery } from "@tanstack/react-query";
import { LayoutDashboard } from "lucide-react";
import { useState } from "react";
import { useNavigate } from "react-router";

import { api, dataOf } from "../api/client";
import { ONCE, report, useObjectNames } from "../api/hooks";
import { splitScript } from "../api/sql";
import { type Column, sameName } from "../api/values";
import { suggestedChart } from "../charts/aggregates";
import { ChartForm } from "../charts/ChartForm";
import { ChartView } from "../charts/ChartView";
import { type Chart, titleOf } from "../charts/points";
import { t } from "../i18n";
import type { Draft } from "../objects/Draft";
import { KINDS, linkTo } from "../objects/kinds";
import { changeObject, saveObject } from "../objects/store";
import { append, editing, readYaml } from "../objects/yaml";
import { useUser } from "../shell/user";
import { Dialog, useDialog } from "../ui/Dialog";
import { Loaded } from "../ui/Loaded";
import type { Run } from "./useRun";

interface Props {
  run: Run;
  query: string;
  columns: Column[];
  draft: Draft;
}

export function ChartPane({ run, query, columns, draft }: Props) {
  const [remembered, setChart] = useSessionStorage<Chart | null>({
    key: `chart ${draft.name}`,
    defaultValue: null,
    getInitialValueInEffect: false,
  });
  const fits =
    remembered && [remembered.axis, remembered.series].every((own) => !own || columns.some(({ name }) => name === own));
  const chart = fits ? remembered : suggestedChart(columns);
  const [{ canEdit }, [dialog, open]] = [useUser(), useDialog()];
  const computed = useQuery({
    queryKey: ["chart", run.query.id, query, chart.axis, chart.bucket, chart.series, chart.value],
    async queryFn({ signal }) {
      const sql = await dataOf(api.POST("/api/chart-sql", { body: { chart, sql: query } }));
      return run.session.read({ sql, variables: run.variables }, signal);
    },
    ...ONCE,
  });
  return (
    <div className="row fill">
      <div className="column fill">
        <Loaded query={computed}>{({ rows }) => <ChartView chart={chart} rows={rows} />}</Loaded>
      </div>
      <Stack className="side scroll" w={300} p="sm">
        <ChartForm chart={chart} columns={columns} onChange={setChart} />
        {canEdit && (
          <Button
            flex="none"
            leftSection={<LayoutDashboard />}
            disabled={!computed.data}
            onClick={() => open((close) => <Send chart={chart} query={query} draft={draft} onClose={close} />)}
          >
            {t("Send to dashboard")}
          </Button>
        )}
      </Stack>
      {dialog}
    </div>
  );
}

function Send({ chart, query, draft, onClose }: { chart: Chart; query: string; draft: Draft; onClose: () => void }) {
  const [dashboards, navigate] = [useObjectNames("dashboard"), useNavigate()];
  const [typed, setName] = useState<string>();
  const [title, setTitle] = useInputState("");
  const name = typed ?? dashboards[0] ?? "";
  async function send(): Promise<void> {
    if ((await splitScript(draft.state.text)).at(-1)?.text.replaceAll("\r\n", "\n") !== query) {
      throw new Error(t("A dashboard shows its worksheet's last statement, and this result is of another."));
    }
    await draft.save();
    const add = editing((document) =>
      append(document, "charts", { title: title || undefined, worksheet: draft.name, ...chart }),
    );
    let position = 0;
    if (dashboards.some((own) => sameName(own, name))) {
      await changeObject("dashboard", name, (text) => {
        position = readYaml<{ charts: Chart[] }>(text).charts?.length ?? 0;
        return add(text);
      });
    } else await saveObject("dashboard", name, add(KINDS.dashboard.blank));
    api
      .POST("/api/dashboards/{name}/refresh", { params: { path: { name }, query: { chart: position } } })
      .catch(report);
    const link = (
      <Anchor component="button" inherit onClick={() => void navigate(linkTo("dashboard", name))}>
        {t("Sent to {0}", name)}
      </Anchor>
    );
    notifications.clean();
    notifications.show({ message: link });
  }
  return (
    <Dialog title={t("Send to dashboard")} action={t("Send")} onSubmit={send} onClose={onClose}>
      <Autocomplete
        label={t("Dashboard")}
        description={t("A new name makes a new dashboard.")}
        required
        withAsterisk={false}
        data={dashboards}
        filter={({ options }) => options}
        value={name}
        onChange={setName}
      />
      <TextInput label={t("Title")} data-autofocus placeholder={titleOf(chart)} value={title} onChange={setTitle} />
    </Dialog>
  );
}
