import type { Completion, CompletionContext, CompletionResult } from "@codemirror/autocomplete";
import { keywordCompletionSource, SQLDialect, StandardSQL } from "@codemirror/lang-sql";
import { syntaxTree } from "@codemirror/language";
import { type Diagnostic, linter } from "@codemirror/lint";
import { type Extension, StateEffect, StateField } from "@codemirror/state";
import type { EditorView } from "@codemirror/view";

import type { Schema } from "../api/client";
import { cache, databasesQuery, tablesQuery } from "../api/hooks";
import { quoteName, runSql, splitScript } from "../api/sql";
import { sameName, textOf } from "../api/values";
import { offsetOfError, wordAt } from "./places";
import { databaseOf } from "./useLine";

const KEYWORDS =
  `add all alter and as asc between by case cast check column columns comment create cross current database
  databases delete deploy deployment desc describe distinct drop else end except exclude exists explain external false
  following from full group having if in index inner insert intersect into is join last lateral left like limit load location
  materialized maxsize merge not null on online or order outer over overwrite partition partitioned preceding qualify
  refresh replace right rlike row rows rows_range select set show stored table tables temporary then true truncate
  unbounded union update use using values view when where window with`.split(/\s+/);

const hive = SQLDialect.define({
  ...StandardSQL.spec,
  keywords: KEYWORDS.join(" "),
  types:
    "array bigint binary boolean date decimal double float int map smallint string struct timestamp tinyint varchar",
  identifierQuotes: "`",
  doubleQuotedStrings: true,
  backslashEscapes: true,
});

const NAME = /`(?:[^`]|``)+`|[\p{L}\p{N}_]+/gu;
const unquoted = (name: string) => name.replace(/^`|`$/g, "").replaceAll("``", "`").toLowerCase();

function option(label: string, detail: string, boost: number): Completion {
  const isPlain = /^[\p{L}_][\p{L}\p{N}_]*$/u.test(label) && !KEYWORDS.includes(label.toLowerCase());
  return { label, detail, boost, apply: isPlain ? label : quoteName(label) };
}

function columnsOf(table: Schema["Table"]): Completion[] {
  return [...table.columns, ...table.partition_columns].map(({ name, type }) => option(name, type, 3));
}

async function functions(): Promise<Completion[]> {
  const queryFn = () => runSql({ sql: "show functions" });
  const { rows } = await cache.fetchQuery({ queryKey: ["functions"], queryFn, staleTime: "static" });
  return rows.map(([name]) => ({ label: textOf(name), detail: "()", boost: -1 }));
}

/** Offers the tables of the databases that the script names, and the columns of the tables that it names. */
async function fromCatalog(context: CompletionContext): Promise<CompletionResult | null> {
  const word = context.matchBefore(/[\p{L}\p{N}_]*/u)!;
  const before = context.state.sliceDoc(Math.max(0, word.from - 200), word.from);
  const qualifier = before.endsWith(".") ? before.match(NAME)?.map(unquoted).at(-1) : undefined;
  const isInText = /String|Comment/.test(syntaxTree(context.state).resolveInner(context.pos, -1).name);
  if (isInText || /^\d/.test(qualifier ?? word.text) || !(word.text || qualifier || context.explicit)) return null;

  const script = context.state.doc.toString();
  const [words, current] = [script.match(NAME)?.map(unquoted) ?? [], databaseOf(script) ?? "default"];
  const isNamed = ({ name }: { name: string }) => words.includes(name.toLowerCase());
  const databases = await cache.fetchQuery(databasesQuery);
  const wanted = databases.filter((own) => isNamed(own) || sameName(own.name, current));
  const tables = await Promise.all(wanted.map(({ name }) => cache.fetchQuery(tablesQuery(name))));
  const tablesOf = (database: string) =>
    tables[wanted.findIndex(({ name }) => sameName(name, database))]?.map(({ name, kind }) => option(name, kind, 2));
  const named = tables.flat().filter(isNamed);
  const isMeant = ({ name }: Schema["Table"]) =>
    words.some(
      (own, at) => sameName(own, name) && [own, words[words[at + 1] === "as" ? at + 2 : at + 1]].includes(qualifier),
    );
  const options = qualifier
    ? (tablesOf(qualifier) ?? (named.some(isMeant) ? named.filter(isMeant) : named).flatMap(columnsOf))
    : [
        ...named.flatMap(columnsOf),
        ...(tablesOf(current) ?? []),
        ...databases.map(({ name }) => option(name, "database", 1)),
        ...(await functions()),
      ];
  return { from: word.from, options, validFor: /^[\p{L}\p{N}_]*$/u };
}

/** Underlines where a run failed, until the text changes. */
export const markFailure = StateEffect.define<Diagnostic | null>();

const failure = StateField.define<Diagnostic | null>({
  create: () => null,
  update(marked, { effects, docChanged }) {
    const effect = effects.find((own) => own.is(markFailure));
    return effect ? (effect.value as Diagnostic | null) : docChanged ? null : marked;
  },
});

async function diagnose({ state }: EditorView): Promise<Diagnostic[]> {
  const failed = state.field(failure);
  if (failed) return [failed];
  const statements = state.readOnly ? [] : await splitScript(state.doc.toString()).catch(() => []);
  return statements.flatMap((own) =>
    own.error
      ? [{ ...wordAt(state.doc, offsetOfError(state.doc, own)), severity: "error", message: own.error.message }]
      : [],
  );
}

export function sqlSupport(isScript = true): Extension {
  return [
    hive.extension,
    hive.language.data.of({ autocomplete: keywordCompletionSource(hive) }),
    hive.language.data.of({ autocomplete: (context: CompletionContext) => fromCatalog(context).catch(() => null) }),
    failure,
    linter(isScript ? diagnose : null, {
      delay: 600,
      needsRefresh: ({ state, startState }) => state.field(failure) !== startState.field(failure),
    }),
  ];
}
