import { quoteName } from "../api/sql";

// A worksheet's database is its first statement, so that it holds in workflows and dashboards too.
const USE = /^\s*use\s+(?:`((?:[^`]|``)+)`|([^\s;]+))\s*;[ \t]*\n?/i;

export function databaseOf(script: string): string | undefined {
  const found = USE.exec(script);
  return found?.[1]?.replaceAll("``", "`") ?? found?.[2];
}

export function withDatabase(script: string, database: string): string {
  return `use ${quoteName(database)};\n${script.replace(USE, "")}`;
}
