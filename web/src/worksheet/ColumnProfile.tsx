import { Group, Progress, Stack, Text, Title } from "@mantine/core";
import { useQuery } from "@tanstack/react-query";
import { X } from "lucide-react";

import { ONCE } from "../api/hooks";
import { type Column, isNumeric, numberOf, type Table, textOf } from "../api/values";
import { locale, t } from "../i18n";
import { count } from "../i18n/format";
import { Facts } from "../ui/Fields";
import { IconButton } from "../ui/IconButton";
import { Loaded } from "../ui/Loaded";

const BINS = 20;

interface Props {
  /** Of the run whose result this is. */
  id: string;
  read: (sql: string, signal: AbortSignal) => Promise<Table>;
  query: string;
  columns: Column[];
  at: number;
  onClose: () => void;
}

async function measure({ read: run, query, columns, at }: Props, signal: AbortSignal) {
  const { type } = columns[at]!;
  // By position, as two columns may have one name.
  const value = /^(array|map|struct)/.test(type) ? `cast(c${at} as string)` : `c${at}`;
  const source = `(select ${value} as v from (${query}\n) result (${columns.map((_, own) => `c${own}`).join(", ")})) own`;
  const read = async (list: string, rest = "") => (await run(`select ${list} from ${source} ${rest}`, signal)).rows;
  const [rows, present, distinct, least, most] = (
    await read("count(*), count(v), count(distinct v), min(v), max(v)")
  )[0]!;
  const frequent = await read("v, count(*)", "where v is not null group by 1 order by 2 desc, 1 limit 8");
  const [low, width] = [numberOf(least), (numberOf(most) - numberOf(least)) / BINS];
  const hasSpread = isNumeric(type) && width > 0 && Number.isFinite(width);
  const bin = `least(floor((cast(v as double) - cast('${low}' as double)) / cast('${width}' as double)), ${BINS - 1})`;
  const binned = hasSpread ? await read(`${bin}, count(*)`, "where v is not null group by 1") : [];
  const histogram = Array.from({ length: hasSpread ? BINS : 0 }, (_, own) => ({
    from: low + own * width,
    rows: numberOf(binned.find(([number]) => number === own)?.[1] ?? 0),
  }));
  return {
    rows: numberOf(rows),
    nulls: numberOf(rows) - numberOf(present),
    distinct: numberOf(distinct),
    least,
    most,
    frequent,
    histogram,
  };
}

export function ColumnProfile(props: Props) {
  const { id, query, columns, at, onClose } = props;
  const measured = useQuery({
    queryKey: ["column", id, query, at],
    queryFn: ({ signal }) => measure(props, signal),
    ...ONCE,
  });
  const share = new Intl.NumberFormat(locale, { style: "percent", maximumFractionDigits: 2 }).format;
  return (
    <section className="side column" style={{ width: 272 }} aria-label={t("Column profile")}>
      <Group px="sm" pt={6} wrap="nowrap">
        <Title order={2} flex={1} className="clip">
          {columns[at]?.name}
        </Title>
        <IconButton icon={X} label={t("Close")} onClick={onClose} />
      </Group>
      <Loaded query={measured}>
        {({ rows, nulls, distinct, least, most, frequent, histogram }) => (
          <Stack className="scroll" tabIndex={0} px="sm" pb="sm" gap="xs">
            <Facts
              facts={[
                ["NULL", `${count(nulls)} (${share(nulls / (rows || 1))})`],
                [t("Distinct count"), count(distinct)],
                [t("Minimum"), textOf(least).slice(0, 80)],
                [t("Maximum"), textOf(most).slice(0, 80)],
              ]}
            />
            {histogram.length > 0 && (
              <Group role="img" aria-label={t("Histogram")} gap={1} h={56} align="end" wrap="nowrap" flex="none">
                {histogram.map((own) => (
                  <div
                    key={own.from}
                    title={`≥ ${count(own.from)}: ${count(own.rows)}`}
                    style={{
                      flex: 1,
                      background: "#4c6ef5",
                      height: `${(100 * own.rows) / Math.max(...histogram.map((bin) => bin.rows))}%`,
                    }}
                  />
                ))}
              </Group>
            )}
            <Text size="xs" c="dimmed">
              {t("Frequent values")}
            </Text>
            {frequent.map(([value, times], own) => (
              <div key={own}>
                <Group justify="space-between" wrap="nowrap" fz="xs">
                  <span className="clip">{textOf(value)}</span>
                  {count(numberOf(times))}
                </Group>
                <Progress size={3} value={(100 * numberOf(times)) / rows} aria-label={textOf(value)} />
              </div>
            ))}
          </Stack>
        )}
      </Loaded>
    </section>
  );
}
