import { type Column, isNumeric, type Row, textOf } from "../api/values";

export interface Place {
  row: number;
  column: number;
}

export interface Selection {
  anchor: Place;
  head: Place;
}

export function boundsOf({ anchor, head }: Selection) {
  const [top, bottom] = [Math.min(anchor.row, head.row), Math.max(anchor.row, head.row)];
  return { top, bottom, left: Math.min(anchor.column, head.column), right: Math.max(anchor.column, head.column) };
}

export function contains(selection: Selection | undefined, { row, column }: Place): boolean {
  if (!selection) return false;
  const { top, bottom, left, right } = boundsOf(selection);
  return top <= row && row <= bottom && left <= column && column <= right;
}

/** One value is copied as it is. A range is for a spreadsheet, where text must not become a formula. */
export function clipboardText(rows: Row[], columns: Column[], left: number, right: number): string {
  if (rows.length === 1 && left === right) return textOf(rows[0]![left] ?? "");
  const field = (value: unknown, at: number) => {
    const text = textOf(value ?? "");
    const safe = !isNumeric(columns[left + at]!.type) && /^[=+\-@\t\r]/.test(text) ? `'${text}` : text;
    return /["\t\r\n]/.test(safe) ? `"${safe.replaceAll('"', '""')}"` : safe;
  };
  return rows
    .map((row) =>
      row
        .slice(left, right + 1)
        .map(field)
        .join("\t"),
    )
    .join("\n");
}
