import { Progress, Table } from "@mantine/core";
import { useQuery } from "@tanstack/react-query";

import { ONCE } from "../api/hooks";
import { type Row, textOf } from "../api/values";
import { t } from "../i18n";
import { Loaded } from "../ui/Loaded";
import { Note } from "../ui/Page";
import type { Run } from "./useRun";

const MS_PER_UNIT: Record<string, number> = { ns: 1e-6, µs: 1e-3, ms: 1, s: 1000 };

/** From the lines of EXPLAIN ANALYZE, which are indented by their depth. */
function operatorsOf(rows: Row[]) {
  const lines = rows.flatMap((row) => textOf(row.at(-1)).split("\n"));
  return lines.flatMap((line) => {
    const [, indent, name, detail, metrics] = /^( *)(\w+):? ?(.*?),? ?metrics=\[(.*)\]$/.exec(line) ?? [];
    if (!name) return [];
    const [, amount = "0", unit = "ms"] = /elapsed_compute=([\d.]+)(\S?s)/.exec(metrics!) ?? [];
    const output = /output_rows=([^,]+)/.exec(metrics!)?.[1];
    return [
      {
        depth: indent!.length / 2,
        name: name.replace(/Exec$/, ""),
        detail,
        output,
        ms: Number(amount) * MS_PER_UNIT[unit]!,
      },
    ];
  });
}

export function QueryProfile({ run, query }: { run: Run; query: string }) {
  const analyze = async (signal: AbortSignal) =>
    operatorsOf((await run.session.read({ sql: `explain analyze ${query}`, variables: run.variables }, signal)).rows);
  const operators = useQuery({
    queryKey: ["profile", run.query.id, query],
    queryFn: ({ signal }) => analyze(signal),
    ...ONCE,
  });
  return (
    <Loaded query={operators}>
      {(all) => (
        <div className="fill scroll" tabIndex={0}>
          <Table layout="fixed" stickyHeader horizontalSpacing="sm" verticalSpacing={4}>
            <Table.Caption>{t("The query was run again to measure it.")}</Table.Caption>
            <Table.Thead>
              <Table.Tr>
                <Table.Th>{t("Operator")}</Table.Th>
                <Table.Th w={100} ta="end">
                  {t("Rows")}
                </Table.Th>
                <Table.Th w={240} colSpan={2}>
                  {t("Processor time")}
                </Table.Th>
              </Table.Tr>
            </Table.Thead>
            <Table.Tbody>
              {all.map(({ depth, name, detail, output, ms }, at) => (
                <Table.Tr key={at}>
                  <Table.Td className="clip" pl={12 + 12 * depth} title={detail}>
                    {name} <Note>{detail}</Note>
                  </Table.Td>
                  <Table.Td ta="end">{output}</Table.Td>
                  <Table.Td>
                    <Progress value={(100 * ms) / all.reduce((sum, own) => sum + own.ms, 1e-9)} aria-label={name} />
                  </Table.Td>
                  <Table.Td ta="end">{ms.toFixed(2)} ms</Table.Td>
                </Table.Tr>
              ))}
            </Table.Tbody>
          </Table>
        </div>
      )}
    </Loaded>
  );
}
