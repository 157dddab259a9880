import "./notebook.css";

import { Typography } from "@mantine/core";
import Markdown from "react-markdown";
import remarkGfm from "remark-gfm";

import type { Schema } from "../api/client";
import { type Column, isNumeric } from "../api/values";
import { ChartView } from "../charts/ChartView";
import type { Chart } from "../charts/points";
import { ShortGrid } from "../grid/Grid";
import { t } from "../i18n";
import { rowCount } from "../i18n/format";
import { Failure } from "../ui/Loaded";
import { Note } from "../ui/Page";
import type { CellRun } from "./cells";

type Output = Schema["CellOutput"];

/** HTML in it is shown as text, and a picture, which would be fetched from elsewhere, as a link. */
export function Prose({ text }: { text: string }) {
  return (
    <Typography className="prose">
      <Markdown remarkPlugins={[remarkGfm]} components={{ img: ({ src, alt }) => <a href={src}>{alt || src}</a> }}>
        {text}
      </Markdown>
    </Typography>
  );
}

export function columnsOf(run: CellRun | undefined): Column[] {
  const table = run?.outputs.findLast((output) => output.kind === "table");
  return table?.names.map((name, at) => ({ name, type: table.types[at] ?? "" })) ?? [];
}

/** `chart` may differ from the run's in how it looks, though not in what it computes. */
export function Outputs({ run, chart = run.cell.chart }: { run: CellRun; chart?: Chart | null }) {
  return (
    <>
      {run.outputs.map((output, at) => (
        <div key={at} className="output">
          <Shown output={output} chart={chart} />
        </div>
      ))}
      <Failure error={run.error} radius={0} />
    </>
  );
}

function Shown({ output, chart }: { output: Output; chart?: Chart | null }) {
  if (output.kind === "png") return <img src={`data:image/png;base64,${output.data}`} alt={t("Plot")} />;
  if (output.kind === "text") {
    return (
      <pre className="printed scroll" tabIndex={0}>
        {output.text}
      </pre>
    );
  }
  const { names, types, rows, total } = output;
  const typed = () =>
    rows.map((row) =>
      row.map((value, at) =>
        at === 0 && value !== null && isNumeric(types[0]!) && Number.isSafeInteger(Number(value))
          ? Number(value)
          : value,
      ),
    );
  return (
    <>
      {chart ? (
        <div className="column" style={{ height: chart.type === "number" ? 96 : 280 }}>
          <ChartView chart={chart} rows={typed()} />
        </div>
      ) : (
        <ShortGrid columns={names.map((name, at) => ({ name, type: types[at] ?? "" }))} rows={rows} most={8} />
      )}
      {(!chart || total > rows.length) && (
        <footer>
          <Note>{total > rows.length ? t("The first {0} of {1} rows", rows.length, total) : rowCount(total)}</Note>
        </footer>
      )}
    </>
  );
}
