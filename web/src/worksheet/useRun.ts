import type { EditorView } from "@codemirror/view";
import { useEffect, useRef, useState } from "react";

import { api, dataOf, type Schema } from "../api/client";
import { cache, report } from "../api/hooks";
import { splitScript } from "../api/sql";
import { inPlace, offsetOf, wordAt } from "../editor/places";
import { markFailure } from "../editor/sqlSupport";
import { databaseOf } from "../editor/useLine";
import { t } from "../i18n";
import type { Session } from "./Session";

export type Scope = "all" | "part";

export interface Run {
  query: Schema["Query"];
  statements: Schema["Statement"][];
  variables: Record<string, string>;
  session: Session;
}

/** The selection, or else the statement at the cursor. */
async function partOf({ state: { doc, selection } }: EditorView): Promise<string> {
  const { from, to } = selection.main;
  if (from < to) return inPlace(doc, from, doc.sliceString(from, to));
  const all = (await splitScript(doc.toString())).map(({ text, line, column }) => ({
    text,
    start: offsetOf(doc, line, column),
  }));
  const own = all.findLast(({ start }) => start <= from) ?? all[0];
  return own ? inPlace(doc, own.start, own.text) : "";
}

function drop(id: string | undefined): void {
  if (id) api.DELETE("/api/queries/{id}", { params: { path: { id } }, keepalive: true }).catch(() => undefined);
}

export function useRun(session: Session) {
  const [run, setRun] = useState<Run>();
  const [isRunning, setRunning] = useState(false);
  /** The query that is shown. Any other's progress is too late. */
  const current = useRef<string>(undefined);
  const hasEnded = useRef(true);
  useEffect(
    () => () => {
      // A script that is still running goes on, and ends up in the history.
      if (hasEnded.current) drop(current.current);
      current.current = undefined;
    },
    [],
  );

  async function follow(view: EditorView, scope: Scope, variables: Record<string, string>): Promise<void> {
    const { doc } = view.state;
    const sql = scope === "all" ? doc.toString() : await partOf(view);
    const statements = await splitScript(sql);
    if (statements.length === 0) return;
    const database = scope === "all" ? "default" : databaseOf(doc.toString());
    let query = await session.with((own) =>
      dataOf(api.POST("/api/queries", { body: { sql, variables, database, session: own } })),
    );
    const { id } = query;
    drop(current.current);
    current.current = id;
    for (let wait = 10; query.state === "running"; wait = Math.min(wait * 1.5, 500)) {
      setRun({ query, statements, variables, session });
      await new Promise((resume) => setTimeout(resume, wait));
      if (current.current === id) query = await dataOf(api.GET("/api/queries/{id}", { params: { path: { id } } }));
      if (current.current !== id) return;
    }
    setRun({ query, statements, variables, session });
    const { error } = query;
    if (view.state.doc !== doc) return;
    const place = error?.line && wordAt(doc, offsetOf(doc, error.line, error.column ?? 1));
    view.dispatch({ effects: markFailure.of(place ? { ...place, severity: "error", message: error.message } : null) });
  }

  function start(view: EditorView, scope: Scope, variables: Record<string, string>): void {
    if (!hasEnded.current) return;
    hasEnded.current = false;
    setRunning(true);
    void follow(view, scope, variables)
      .catch(report)
      .finally(() => {
        hasEnded.current = true;
        setRunning(false);
        void cache.invalidateQueries({ queryKey: ["catalog"] });
      });
  }

  function stop(): void {
    if (run?.query.state !== "running") return;
    drop(current.current);
    current.current = undefined;
    const error = { kind: "cancelled", message: t("Stopped. Statements that had ended keep their effect.") } as const;
    setRun({ ...run, query: { ...run.query, state: "cancelled", results: [], error } });
  }

  return { run, isRunning, start, stop };
}
