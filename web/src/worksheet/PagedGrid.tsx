import { useThrottledValue } from "@mantine/hooks";
import { useQueries } from "@tanstack/react-query";
import { useState } from "react";

import { api, dataOf, type Schema } from "../api/client";
import { parseExactly, type Row } from "../api/values";
import { Grid } from "../grid/Grid";
import { Failure } from "../ui/Loaded";

const PAGE_ROWS = 200;

interface Props {
  id: string;
  result: number;
  outcome: Schema["Outcome"];
  onColumn?: (column: number) => void;
}

/** A kept result, of which only the pages in view are fetched. */
export function PagedGrid({ id, result, outcome: { columns, rows: total }, onColumn }: Props) {
  const [firstRow, setFirstRow] = useState(0);
  const page = useThrottledValue(Math.floor(firstRow / PAGE_ROWS), 50);

  async function read(first: number, length: number): Promise<Row[]> {
    let rows: Row[] = [];
    // A page of very wide rows comes short.
    for (let offset: Schema["Rows"]["next_offset"] = first; typeof offset === "number" && rows.length < length;) {
      const params = { path: { id, result }, query: { offset, limit: length - rows.length } };
      const part: Schema["Rows"] = parseExactly(
        await dataOf(api.GET("/api/queries/{id}/results/{result}", { params, parseAs: "text" })),
      );
      [rows, offset] = [rows.concat(part.rows), part.next_offset];
    }
    return rows;
  }

  const starts = [...new Set([0, page - 1, page, page + 1])]
    .map((own) => own * PAGE_ROWS)
    .filter((own) => own >= 0 && own < total);
  const pages = useQueries({
    queries: starts.map((start) => {
      const length = Math.min(PAGE_ROWS, total - start);
      return {
        queryKey: ["page", id, result, start, length],
        queryFn: () => read(start, length),
        staleTime: "static" as const,
        gcTime: 10_000,
      };
    }),
  });
  const rowAt = (row: number) => pages[starts.indexOf(row - (row % PAGE_ROWS))]?.data?.[row % PAGE_ROWS];
  const error = pages.find((own) => own.error)?.error;
  if (error) return <Failure error={error} m="sm" flex={1} />;
  return (
    <Grid
      columns={columns}
      total={total}
      sample={pages[0]?.data ?? []}
      rowAt={rowAt}
      read={read}
      onScroll={setFirstRow}
      onColumn={onColumn}
    />
  );
}
