import type { Text } from "@codemirror/state";

import type { Schema } from "../api/client";

/** The server counts lines and columns from 1, and a column in characters; the editor counts UTF-16 units. */
export function offsetOf(doc: Text, line: number, column: number): number {
  const own = doc.line(Math.min(line, doc.lines));
  return own.from + [...own.text].slice(0, column - 1).join("").length;
}

/** The word at an offset, or else the character before it. */
export function wordAt(doc: Text, offset: number): { from: number; to: number } {
  const word = /^[\p{L}\p{N}_.`]+|^./u.exec(doc.sliceString(offset, doc.lineAt(offset).to))?.[0];
  return word ? { from: offset, to: offset + word.length } : { from: Math.max(0, offset - 1), to: offset };
}

/** Where a statement's syntax error is in the whole script. */
export function offsetOfError(doc: Text, { line, column, error }: Schema["Statement"]): number {
  const [innerLine, innerColumn] = [error?.line ?? 1, error?.column ?? 1];
  return offsetOf(doc, line + innerLine - 1, innerLine === 1 ? column + innerColumn - 1 : innerColumn);
}

/** A part of the script after blanks, so that its errors have their true line and column. */
export function inPlace(doc: Text, from: number, text: string): string {
  const line = doc.lineAt(from);
  return "\n".repeat(line.number - 1) + " ".repeat([...doc.sliceString(line.from, from)].length) + text;
}
