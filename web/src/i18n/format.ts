import { locale, t } from ".";

type Moment = string | number;

export function count(value: number): string {
  return value.toLocaleString(locale);
}

export function rowCount(rows: number): string {
  return rows === 1 ? t("1 row") : t("{0} rows", rows);
}

export function duration(ms: number): string {
  if (ms < 1000) return `${ms} ms`;
  if (ms < 60_000) return `${(ms / 1000).toFixed(1)} s`;
  const minutes = Math.floor(ms / 60_000);
  if (minutes < 60) return t("{0} min {1} s", minutes, Math.floor(ms / 1000) % 60);
  return t("{0} h {1} min", Math.floor(minutes / 60), minutes % 60);
}

export function bytes(size: number): string {
  const power = Math.min(4, Math.floor(Math.log2(size || 1) / 10));
  return `${count(Number((size / 1024 ** power).toFixed(1)))} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

/** As SQL writes it, which Swedish happens to as well. */
export function time(moment: Moment, timeZone?: string): string {
  return new Date(moment).toLocaleString("sv", { timeZone });
}

export function ago(moment: Moment): string {
  const minutes = Math.floor((Date.now() - new Date(moment).getTime()) / 60_000);
  const relative = new Intl.RelativeTimeFormat(locale);
  if (minutes < 1) return t("just now");
  if (minutes < 60) return relative.format(-minutes, "minute");
  if (minutes < 48 * 60) return relative.format(-Math.floor(minutes / 60), "hour");
  return relative.format(-Math.floor(minutes / (24 * 60)), "day");
}
