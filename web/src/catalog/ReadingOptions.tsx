import { Group } from "@mantine/core";

import type { paths } from "../api/schema";
import { t } from "../i18n";
import { Choice, CountInput } from "../ui/Fields";

export type Reading = NonNullable<paths["/api/uploads/{id}/preview"]["get"]["parameters"]["query"]>;

interface Props {
  file: string;
  sheets: string[];
  reading: Reading;
  onChange: (change: Reading) => void;
}

export function ReadingOptions({ file, sheets, reading, onChange }: Props) {
  const choice = (
    key: "sheet" | "encoding" | "delimiter" | "date_order" | "decimal_mark",
    label: string,
    options: string[] | Record<string, string>,
  ) => (
    <Choice
      label={label}
      none={key === "encoding" ? "UTF-8" : t("Automatic")}
      options={options}
      value={reading[key] ?? ""}
      onChange={(value) => onChange({ [key]: value || undefined })}
    />
  );
  const count = (key: "header_row" | "last_row" | "max_bad_rows", label: string, hint: string) => (
    <CountInput
      label={label}
      placeholder={hint}
      value={reading[key] ?? undefined}
      onChange={(value) => onChange({ [key]: value })}
    />
  );
  if (/\.parquet$/i.test(file)) return null;
  const hasLines = !/\.(json|jsonl|ndjson)(\.gz)?$/i.test(file);
  const delimiters = { ",": t("Comma"), tab: t("Tab"), ";": t("Semicolon"), "|": "|", " ": t("Space") };
  return (
    <Group gap="xs" grow>
      {sheets.length > 0
        ? choice("sheet", t("Sheet"), sheets)
        : choice("encoding", t("Encoding"), {
            gb18030: "GBK / GB18030",
            big5: "Big5",
            shift_jis: "Shift JIS",
            "utf-16le": "UTF-16",
            "windows-1252": "Latin-1",
          })}
      {hasLines && sheets.length === 0 && choice("delimiter", t("Delimiter"), delimiters)}
      {hasLines && sheets.length === 0 && (
        <Choice
          label={t("Quotes")}
          none={t("Automatic")}
          options={{ true: t("Enclose values"), false: t("Are only text") }}
          value={String(reading.quotes ?? "")}
          onChange={(value) => onChange({ quotes: value ? value === "true" : undefined })}
        />
      )}
      {hasLines && count("header_row", t("Header line"), t("0 for none"))}
      {hasLines && count("last_row", t("Last line"), t("The end"))}
      {choice("date_order", t("Dates"), { dmy: t("Day first"), mdy: t("Month first") })}
      {choice("decimal_mark", t("Decimal mark"), { ".": "1.5", ",": "1,5" })}
      {count("max_bad_rows", t("Bad rows to set aside"), "0")}
    </Group>
  );
}
