import "./editor.css";

import { acceptCompletion, autocompletion, closeBrackets } from "@codemirror/autocomplete";
import { defaultKeymap, history, historyKeymap } from "@codemirror/commands";
import { python } from "@codemirror/lang-python";
import { yaml } from "@codemirror/lang-yaml";
import { bracketMatching, HighlightStyle, syntaxHighlighting } from "@codemirror/language";
import { searchKeymap } from "@codemirror/search";
import { Annotation, EditorState, type Extension } from "@codemirror/state";
import { EditorView, keymap, lineNumbers, placeholder } from "@codemirror/view";
import { tags } from "@lezer/highlight";
import { type RefObject, useEffect, useEffectEvent, useRef } from "react";

import { sqlSupport } from "./sqlSupport";

const colours = HighlightStyle.define([
  { tag: [tags.keyword, tags.definition(tags.propertyName)], color: "var(--keyword)" },
  { tag: tags.string, color: "var(--string)" },
  { tag: [tags.number, tags.bool, tags.null], color: "var(--number)" },
  { tag: [tags.typeName, tags.standard(tags.name)], color: "var(--type)" },
  { tag: tags.comment, color: "var(--mantine-color-dimmed)" },
]);

const LANGUAGES = {
  sql: sqlSupport,
  expression: () => [sqlSupport(false), EditorView.lineWrapping],
  python,
  yaml,
  markdown: () => EditorView.lineWrapping,
} satisfies Record<string, () => Extension>;

const fromOutside = Annotation.define<boolean>();

interface Props {
  label: string;
  language: keyof typeof LANGUAGES;
  value: string;
  hint?: string;
  autoFocus?: boolean;
  /** Without it, the text cannot be changed. */
  onChange?: (text: string) => void;
  /** On Ctrl+Enter. */
  onRun?: (withShift: boolean) => void;
  viewRef?: RefObject<EditorView | null>;
}

export function Editor({ label, language, value, hint = "", autoFocus, onChange, onRun, viewRef }: Props) {
  const [parent, ownView] = [useRef<HTMLDivElement>(null), useRef<EditorView>(null)];
  const [view, isReadOnly] = [viewRef ?? ownView, !onChange];
  const changed = useEffectEvent((text: string) => onChange?.(text));
  const run = useEffectEvent((withShift: boolean) => {
    onRun?.(withShift);
    return true;
  });
  const start = useEffectEvent(() => ({ doc: value, autoFocus }));
  useEffect(() => {
    const keys = [
      { key: "Mod-Enter", run: () => run(false), shift: () => run(true) },
      { key: "Tab", run: acceptCompletion },
    ];
    const extensions = [
      keymap.of([...keys, ...defaultKeymap, ...historyKeymap, ...searchKeymap]),
      [
        language === "expression" ? [] : lineNumbers(),
        history(),
        closeBrackets(),
        bracketMatching(),
        autocompletion({ icons: false }),
        placeholder(hint),
      ],
      [LANGUAGES[language](), syntaxHighlighting(colours), EditorState.readOnly.of(isReadOnly)],
      EditorView.contentAttributes.of({ "aria-label": label, tabindex: "0" }),
      EditorView.updateListener.of(({ docChanged, transactions, state }) => {
        if (docChanged && !transactions.some((own) => own.annotation(fromOutside))) changed(state.doc.toString());
      }),
    ];
    const { doc, autoFocus } = start();
    const own = new EditorView({ parent: parent.current!, doc, extensions });
    view.current = own;
    if (autoFocus) own.focus();
    return () => own.destroy();
  }, [label, language, hint, isReadOnly, parent, view]);
  useEffect(() => {
    const { state } = view.current!;
    if (state.toText(value).eq(state.doc)) return;
    view.current!.dispatch({
      changes: { from: 0, to: state.doc.length, insert: value },
      annotations: fromOutside.of(true),
    });
  }, [value, view]);
  return <div ref={parent} className="editor fill" />;
}
