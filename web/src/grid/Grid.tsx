import "./grid.css";

import { Modal } from "@mantine/core";
import { useElementSize, useMergedRef } from "@mantine/hooks";
import { useVirtualizer } from "@tanstack/react-virtual";
import { type KeyboardEvent, useEffect, useRef, useState } from "react";

import { report } from "../api/hooks";
import { type Column, isNumeric, type Row, type Table, textOf } from "../api/values";
import { t } from "../i18n";
import { count } from "../i18n/format";
import { boundsOf, clipboardText, contains, type Place, type Selection } from "./selection";

export const ROW_HEIGHT = 28;
/** Browsers cannot lay out much more, so past this a pixel of scrolling stands for more than a pixel of rows. */
const MAX_HEIGHT = 8_000_000;
const MAX_COPIED_ROWS = 100_000;
const SHOWN_CHARACTERS = 200;

interface Props {
  columns: Column[];
  total: number;
  /** The first rows, which set the columns' widths. */
  sample: Row[];
  /** `undefined` while it is on its way. */
  rowAt: (row: number) => Row | undefined;
  read: (first: number, length: number) => Promise<Row[]>;
  onScroll?: (firstRow: number) => void;
  onColumn?: (column: number) => void;
}

function widthOf(text: string): number {
  return [...text.slice(0, 60)].reduce((sum, own) => sum + (own > "\u2e7f" ? 13 : 8), 0);
}

export function Grid({ columns, total, sample, rowAt, read, onScroll, onColumn }: Props) {
  const [scroller, { ref: measured, height }] = [useRef<HTMLDivElement>(null), useElementSize()];
  const ref = useMergedRef(scroller, measured);
  const [scrollTop, setScrollTop] = useState(0);
  const [selection, select] = useState<Selection>();
  const [opened, open] = useState<Place>();
  const gutter = 24 + 8 * count(total).length;
  const across = useVirtualizer({
    horizontal: true,
    count: columns.length,
    paddingStart: gutter,
    scrollPaddingStart: gutter,
    overscan: 2,
    getScrollElement: () => scroller.current,
    estimateSize(at) {
      const values = sample.slice(0, 100).map((row) => widthOf(textOf(row[at])));
      return 24 + Math.min(340, Math.max(widthOf(columns[at]!.name) + 6 * columns[at]!.type.length + 8, ...values));
    },
  });
  const layout = JSON.stringify([columns, sample.slice(0, 100).length, gutter]);
  useEffect(() => across.measure(), [across, layout]);

  const fitting = Math.max(1, Math.floor(height / ROW_HEIGHT) - 1);
  const lastFirst = Math.max(0, total - fitting);
  const travel = Math.min(lastFirst * ROW_HEIGHT, MAX_HEIGHT);
  const first = travel && Math.round(Math.min(1, scrollTop / travel) * lastFirst);
  useEffect(() => onScroll?.(first), [onScroll, first]);

  async function copy(range: Selection): Promise<void> {
    const { top, bottom, left, right } = boundsOf(range);
    if (bottom - top >= MAX_COPIED_ROWS)
      throw new Error(t("At most {0} rows can be copied. Download the result instead.", MAX_COPIED_ROWS));
    await navigator.clipboard.writeText(clipboardText(await read(top, bottom - top + 1), columns, left, right));
  }

  function onKeyDown(event: KeyboardEvent): void {
    if (event.target !== event.currentTarget || total === 0) return;
    const steps: Record<string, [number, number]> = {
      ArrowUp: [-1, 0],
      ArrowDown: [1, 0],
      ArrowLeft: [0, -1],
      ArrowRight: [0, 1],
      PageUp: [-fitting, 0],
      PageDown: [fitting, 0],
      Home: [-total, 0],
      End: [total, 0],
    };
    const [step, command] = [steps[event.key], event.ctrlKey || event.metaKey ? event.key : ""];
    const within = (at: number, length: number) => Math.max(0, Math.min(length - 1, at));
    if (step) {
      const { row, column } = selection?.head ?? { row: first, column: 0 };
      const head = { row: within(row + step[0], total), column: within(column + step[1], columns.length) };
      select({ anchor: event.shiftKey && selection ? selection.anchor : head, head });
      const top = Math.max(head.row - fitting + 1, Math.min(first, head.row));
      event.currentTarget.scrollTop = lastFirst && (top / lastFirst) * travel;
      across.scrollToIndex(head.column);
    } else if (command === "a")
      select({ anchor: { row: 0, column: 0 }, head: { row: total - 1, column: columns.length - 1 } });
    else if (command === "c" && selection) copy(selection).catch(report);
    else if (event.key === "Enter") open(selection?.head);
    else return;
    event.preventDefault();
  }

  const shown = across.getVirtualItems().filter(({ index }) => index < columns.length);
  const rowNumbers = Array.from({ length: Math.min(fitting + 1, total - first) }, (_, at) => first + at);
  return (
    <>
      <div
        ref={ref}
        role="grid"
        className="grid fill scroll nokey"
        tabIndex={0}
        aria-label={t("Rows")}
        aria-rowcount={total + 1}
        aria-colcount={columns.length + 1}
        aria-multiselectable
        onScroll={(event) => setScrollTop(event.currentTarget.scrollTop)}
        onKeyDown={onKeyDown}
      >
        <div style={{ position: "absolute", width: across.getTotalSize(), height: travel + height }}>
          <div className="grid-window" style={{ height }}>
            <div role="row" aria-rowindex={1}>
              <div role="columnheader" style={{ width: gutter }}>
                #
              </div>
              {shown.map(({ index, start, size }) => {
                const { name, type } = columns[index]!;
                const label = (
                  <>
                    {name}
                    <small>{type}</small>
                  </>
                );
                return (
                  <div
                    key={index}
                    role="columnheader"
                    title={`${name} ${type}`}
                    data-numeric={isNumeric(type) || undefined}
                    style={{ left: start, width: size }}
                  >
                    {onColumn ? <button onClick={() => onColumn(index)}>{label}</button> : label}
                  </div>
                );
              })}
            </div>
            {rowNumbers.map((row) => (
              <div key={row} role="row" aria-rowindex={row + 2}>
                <div role="rowheader" style={{ width: gutter }}>
                  {count(row + 1)}
                </div>
                {shown.map(({ index: column, start, size }) => {
                  const [place, value] = [{ row, column }, rowAt(row)?.[column]];
                  const extend = () => select({ anchor: selection?.anchor ?? place, head: place });
                  return (
                    <div
                      key={column}
                      role="gridcell"
                      style={{ left: start, width: size }}
                      aria-selected={contains(selection, place)}
                      data-null={value === null || undefined}
                      data-numeric={isNumeric(columns[column]!.type) || undefined}
                      onMouseDown={(event) => (event.shiftKey ? extend() : select({ anchor: place, head: place }))}
                      onMouseEnter={(event) => event.buttons === 1 && selection && extend()}
                      onDoubleClick={() => open(place)}
                    >
                      {value !== undefined && textOf(value).slice(0, SHOWN_CHARACTERS).replaceAll("\n", "↵")}
                    </div>
                  );
                })}
              </div>
            ))}
          </div>
        </div>
      </div>
      {opened && (
        <Modal opened size="lg" title={columns[opened.column]?.name} onClose={() => open(undefined)}>
          <pre className="printed">{textOf(rowAt(opened.row)?.[opened.column] ?? null)}</pre>
        </Modal>
      )}
    </>
  );
}

/** For rows that are all at hand. */
export function TableGrid({ columns, rows, onColumn }: Table & Pick<Props, "onColumn">) {
  const read = async (first: number, length: number) => rows.slice(first, first + length);
  return (
    <Grid
      columns={columns}
      total={rows.length}
      sample={rows}
      rowAt={(row) => rows[row]}
      read={read}
      onColumn={onColumn}
    />
  );
}

/** As high as its rows, up to `most` of them. */
export function ShortGrid({ most = 10, ...table }: Table & { most?: number }) {
  return (
    <div className="column" style={{ height: (Math.min(most, table.rows.length) + 1) * ROW_HEIGHT + 14 }}>
      <TableGrid {...table} />
    </div>
  );
}
