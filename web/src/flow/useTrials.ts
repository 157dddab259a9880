import { useEffect, useRef, useState } from "react";

import { runSql } from "../api/sql";
import { numberOf } from "../api/values";
import type { Planned } from "./model";

/** What "run to here" found at a node. It is stale once the node's SQL is another. */
export interface Trial {
  sql: string;
  /** Of each output. Absent while it runs. */
  rows?: number[];
  findings?: { label: string; severity: string; count: number }[];
  error?: string;
}

export function useTrials() {
  const [trials, setTrials] = useState(new Map<string, Trial>());
  const stop = useRef<AbortController>(null);
  useEffect(() => () => stop.current?.abort(), []);

  /** Counts the rows of each node, in turn, until one fails. Nothing is written. */
  async function attempt(nodes: [string, Planned][]): Promise<void> {
    stop.current?.abort();
    const { signal } = (stop.current = new AbortController());
    const count = async (sql: string) => numberOf((await runSql({ sql }, signal)).rows[0]?.[0]);
    for (const [id, { outputs, findings }] of nodes) {
      const sql = outputs[0]?.sql;
      if (!sql) return;
      const keep = (own: Omit<Trial, "sql">) => setTrials((old) => new Map(old).set(id, { sql, ...own }));
      keep({});
      try {
        const rows = await Promise.all(outputs.map((own) => count(`select count(*) from (${own.sql}) own`)));
        const counted = await Promise.all(findings.map(async (own) => ({ ...own, count: await count(own.sql) })));
        const failure = counted.find((own) => own.count > 0 && own.severity === "failure");
        keep({
          rows,
          findings: counted.filter((own) => own.count > 0),
          error: failure && `${failure.label}: ${failure.count}`,
        });
        if (failure) return;
      } catch (error) {
        if (signal.aborted) setTrials((old) => new Map([...old].filter(([other]) => other !== id)));
        else keep({ error: (error as Error).message });
        return;
      }
    }
  }
  return { trials, attempt };
}
