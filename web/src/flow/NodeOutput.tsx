import { Alert, Button, SegmentedControl } from "@mantine/core";
import { Play, Settings2 } from "lucide-react";
import { useState } from "react";

import type { Schema } from "../api/client";
import { useSql } from "../api/hooks";
import { runSql } from "../api/sql";
import { Editor } from "../editor/Editor";
import { TableGrid } from "../grid/Grid";
import { t } from "../i18n";
import { count, rowCount } from "../i18n/format";
import { Failure, Loaded } from "../ui/Loaded";
import { Empty, Note } from "../ui/Page";
import { ColumnProfile } from "../worksheet/ColumnProfile";
import { type Kind, type Planned, worded } from "./model";
import type { Trial } from "./useTrials";

type Output = Schema["PlannedOutput"];

const PREVIEW_ROWS = 200;

interface Props {
  kind: Kind;
  planned: Planned;
  inputs: (Output | undefined)[];
  trial?: Trial;
  onRunTo: () => void;
}

export function NodeOutput({ kind, planned: { outputs, error, is_unconfigured }, inputs, trial, onRunTo }: Props) {
  const [pane, setPane] = useState("0");
  const fresh = trial?.sql === outputs[0]?.sql ? trial : undefined;
  const panes = [
    { value: "0", label: t("View the output") },
    ...(kind.rest ? [{ value: "1", label: worded(kind.rest) }] : []),
    ...(inputs[0] ? [{ value: "both", label: t("Beside the input") }] : []),
    { value: "sql", label: "SQL" },
  ];
  const [at, findings] = [
    pane === "1" ? 1 : 0,
    fresh?.findings?.map((own) => `${worded(own.label)}: ${count(own.count)}`) ?? [],
  ];
  const [output, total] = [outputs[at], fresh?.rows?.[at]];
  function body() {
    if (!output)
      return is_unconfigured ? (
        <Empty icon={Settings2} title={t("Unconfigured")} hint={error ?? ""} />
      ) : (
        <Failure error={error} radius={0} />
      );
    if (pane === "sql") return <Editor label="SQL" language="sql" value={output.sql} />;
    return (
      <div className="row fill">
        {pane === "both" && inputs[0] && <Preview {...inputs[0]} />}
        <Preview key={at} {...output} />
      </div>
    );
  }
  return (
    <>
      <div className="bar">
        <SegmentedControl value={pane} onChange={setPane} data={panes} />
        <span className="fill" />
        <Note>
          {output &&
            [t("At most {0} rows are shown", PREVIEW_ROWS), total !== undefined && rowCount(total)]
              .filter(Boolean)
              .join(" · ")}
        </Note>
        <Button variant="default" leftSection={<Play />} disabled={!output} onClick={onRunTo}>
          {t("Run to here")}
        </Button>
      </div>
      <Failure error={fresh?.error} radius={0} />
      {findings.length > 0 && !fresh?.error && (
        <Alert color="yellow" radius={0} py={4} px="sm" flex="none" role="status">
          {findings.join(" · ")}
        </Alert>
      )}
      {body()}
    </>
  );
}

function Preview({ sql, columns }: Output) {
  const [profiled, profile] = useState<number>();
  const rows = useSql(`select * from (${sql}) own limit ${PREVIEW_ROWS}`, { gcTime: 0, refetchOnWindowFocus: false });
  return (
    <div className="row fill" style={{ borderRight: "1px solid var(--line)" }}>
      <div className="column fill">
        <Loaded query={rows}>{(found) => <TableGrid {...found} onColumn={profile} />}</Loaded>
      </div>
      {profiled !== undefined && columns[profiled] && (
        <ColumnProfile
          id="flow"
          read={(own, signal) => runSql({ sql: own }, signal)}
          query={sql}
          columns={columns}
          at={profiled}
          onClose={() => profile(undefined)}
        />
      )}
    </div>
  );
}
