import type { EditorView } from "@codemirror/view";
import { Group, Input } from "@mantine/core";
import { useRef } from "react";

import { quoteName } from "../api/sql";
import type { Column } from "../api/values";
import { Editor } from "../editor/Editor";
import { t } from "../i18n";
import { Choice } from "../ui/Fields";
import { worded } from "./model";

/** The cursor goes after the first parenthesis. Completion offers all other functions. */
const FUNCTIONS = {
  "round()": "Round|四舍五入",
  "floor()": "Round down|向下取整",
  "ceil()": "Round up|向上取整",
  "abs()": "Absolute value|绝对值",
  "concat()": "Join texts|字符串拼接",
  "substr(, 1, 2)": "Part of a text|截取字符串",
  "replace(, '', '')": "Replace|替换",
  "trim()": "Trim spaces|去除首尾空格",
  "upper()": "Upper case|转大写",
  "lower()": "Lower case|转小写",
  "length()": "Length|字符数",
  "year()": "Year|年",
  "month()": "Month|月",
  "date_add(, 1)": "Add days|日期加减",
  "datediff(, current_date)": "Days between|相差天数",
  "date_format(, 'yyyy-MM')": "Format a date|日期格式化",
  "if(, 1, 0)": "If|条件判断",
  "coalesce(, 0)": "First that is not null|空值替换",
  "cast( as double)": "Convert|类型转换",
};

interface Props {
  label: string;
  columns: Column[];
  value: string;
  onChange: (text: string) => void;
}

export function ExpressionInput({ label, columns, value, onChange }: Props) {
  const view = useRef<EditorView>(null);
  function insert(text: string, cursor: number): void {
    const { from, to } = view.current!.state.selection.main;
    view.current!.dispatch({ changes: { from, to, insert: text }, selection: { anchor: from + cursor } });
    view.current!.focus();
  }
  const functions = Object.fromEntries(
    Object.entries(FUNCTIONS).map(([call, words]) => [call, `${worded(words)} ${call.split("(")[0]}`]),
  );
  return (
    <div>
      <Input.Label labelElement="div">{label}</Input.Label>
      <div className="card row">
        <Editor label={label} language="expression" value={value} onChange={onChange} viewRef={view} />
      </div>
      <Group gap={4} mt={4} grow>
        <Choice<string>
          aria-label={t("Function")}
          none={t("Function")}
          options={functions}
          value=""
          onChange={(call) => insert(call, call.indexOf("(") + 1)}
        />
        {columns.length > 0 && (
          <Choice
            aria-label={t("Field")}
            none={t("Field")}
            options={columns.map(({ name }) => name)}
            value=""
            onChange={(name) => insert(quoteName(name), quoteName(name).length)}
          />
        )}
      </Group>
    </div>
  );
}
