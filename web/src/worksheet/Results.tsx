import { Button, Loader, Menu, SegmentedControl } from "@mantine/core";
import { CircleCheck, Download } from "lucide-react";
import { useState } from "react";

import { api, type Schema } from "../api/client";
import { useAction } from "../api/hooks";
import { t } from "../i18n";
import { duration, rowCount } from "../i18n/format";
import type { Draft } from "../objects/Draft";
import { saveFile } from "../ui/saveFile";
import { Choice } from "../ui/Fields";
import { Failure, Waiting } from "../ui/Loaded";
import { Empty, Note } from "../ui/Page";
import { REUSED, Reuses } from "../ui/Reuses";
import { ChartPane } from "./ChartPane";
import { ColumnProfile } from "./ColumnProfile";
import { PagedGrid } from "./PagedGrid";
import { QueryProfile } from "./QueryProfile";
import type { Run } from "./useRun";

type Pane = "rows" | "chart" | "profile";

function summaryOf({ columns, rows, done }: Schema["Outcome"]): string {
  const written = typeof done?.rows_written === "number" && t("{0} written", rowCount(done.rows_written));
  const reused = new Set(
    done?.reuses?.filter(({ amount }) => amount !== "none").map(({ amount }) => REUSED[amount].label),
  );
  return [columns.length > 0 ? rowCount(rows) : written, ...reused, done && duration(done.ran_ms)]
    .filter(Boolean)
    .join(" · ");
}

export function Results({ run, draft }: { run: Run; draft: Draft }) {
  const { id, results, state, error } = run.query;
  const [picked, pick] = useState<{ id: string; at: number }>();
  const [profiled, profile] = useState<{ id: string; at: number; column: number }>();
  const [wanted, setPane] = useState<Pane>("rows");
  const at = picked?.id === id ? picked.at : results.length - 1;
  // `source` runs statements that the script does not have.
  const isInStep = run.statements.slice(0, at + 1).every(({ text }) => !/^source\s/i.test(text));
  const [outcome, statement] = [results[at], isInStep ? run.statements[at] : undefined];
  const query = outcome?.done && statement?.is_query && state !== "running" ? statement.text : undefined;
  const pane = query ? wanted : "rows";
  const labelOf = (own: Schema["Outcome"], number: number) =>
    [`${number + 1}. ${run.statements[number]?.text.replace(/\s+/g, " ").slice(0, 48) ?? ""}`, summaryOf(own)].join(
      " · ",
    );
  const column = profiled?.id === id && profiled.at === at ? profiled.column : undefined;

  function body(own: Schema["Outcome"]) {
    if (query && pane === "chart") return <ChartPane run={run} query={query} columns={own.columns} draft={draft} />;
    if (query && pane === "profile") return <QueryProfile run={run} query={query} />;
    if (own.columns.length === 0)
      return own.done ? (
        <Empty icon={CircleCheck} title={t("Statement {0} succeeded", at + 1)} hint={summaryOf(own)}>
          <Reuses reuses={own.done.reuses} maw={560} />
        </Empty>
      ) : (
        <Waiting />
      );
    return (
      <div className="row fill">
        <PagedGrid
          key={`${id} ${at}`}
          id={id}
          result={at}
          outcome={own}
          onColumn={query ? (chosen) => profile({ id, at, column: chosen }) : undefined}
        />
        {query && column !== undefined && (
          <ColumnProfile
            id={id}
            read={(sql, signal) => run.session.read({ sql, variables: run.variables }, signal)}
            query={query}
            columns={own.columns}
            at={column}
            onClose={() => profile(undefined)}
          />
        )}
      </div>
    );
  }

  return (
    <>
      <div className="bar">
        <SegmentedControl
          value={pane}
          onChange={(own) => setPane(own as Pane)}
          data={[
            { value: "rows", label: t("Result") },
            { value: "chart", label: t("Chart"), disabled: !query },
            { value: "profile", label: t("Profile"), disabled: !query },
          ]}
        />
        {outcome && run.statements.length > 1 && (
          <Choice
            w={340}
            aria-label={t("Statement")}
            options={Object.fromEntries(results.map((own, number) => [number, labelOf(own, number)]))}
            value={String(at)}
            onChange={(own) => pick({ id, at: Number(own) })}
          />
        )}
        <span className="fill" />
        {state === "running" && <Loader size={14} />}
        <span role="status">
          <Note>{outcome && summaryOf(outcome)}</Note>
        </span>
        {outcome?.done && outcome.columns.length > 0 && <Downloads id={id} result={at} name={draft.name} />}
      </div>
      <Failure error={error} radius={0} mah="50%" style={{ overflow: "auto" }} />
      {outcome && outcome.messages.length > 0 && (
        <pre className="printed scroll" tabIndex={0} style={{ padding: "6px 12px", maxHeight: "50%", flex: "none" }}>
          {outcome.messages.join("\n")}
        </pre>
      )}
      {outcome ? body(outcome) : state === "running" && <Waiting />}
    </>
  );
}

function Downloads({ id, result, name }: { id: string; result: number; name: string }) {
  const download = useAction(async (query: { format: "csv" | "xlsx" | "parquet"; encoding?: string }) => {
    const request = api.GET("/api/queries/{id}/results/{result}/file", {
      params: { path: { id, result }, query },
      parseAs: "blob",
    });
    saveFile((await request).data!, `${name}.${query.format}`);
  });
  return (
    <Menu>
      <Menu.Target>
        <Button variant="default" leftSection={<Download />} loading={download.isPending}>
          {t("Download")}
        </Button>
      </Menu.Target>
      <Menu.Dropdown>
        <Menu.Item onClick={() => download.mutate({ format: "csv" })}>CSV</Menu.Item>
        <Menu.Item onClick={() => download.mutate({ format: "csv", encoding: "gb18030" })}>CSV (GB18030)</Menu.Item>
        <Menu.Item onClick={() => download.mutate({ format: "xlsx" })}>Excel</Menu.Item>
        <Menu.Item onClick={() => download.mutate({ format: "parquet" })}>Parquet</Menu.Item>
      </Menu.Dropdown>
    </Menu>
  );
}
