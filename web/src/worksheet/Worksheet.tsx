import type { EditorView } from "@codemirror/view";
import { Badge, Button, Group, TextInput, Tooltip } from "@mantine/core";
import { useLocalStorage, useWindowEvent } from "@mantine/hooks";
import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { Cpu, Database, Play, Square, TextCursor } from "lucide-react";
import { useEffect, useMemo, useRef } from "react";

import { ONCE, useClusters, useDatabaseNames } from "../api/hooks";
import { quoteName } from "../api/sql";
import { textOf } from "../api/values";
import { Tree } from "../catalog/Tree";
import { Editor } from "../editor/Editor";
import { databaseOf, withDatabase } from "../editor/useLine";
import { t } from "../i18n";
import { DocumentPage, type DocumentProps, OpenDocument } from "../objects/Document";
import { Choice } from "../ui/Fields";
import { Empty } from "../ui/Page";
import { Split } from "../ui/Split";
import { Results } from "./Results";
import { Session } from "./Session";
import { type Scope, useRun } from "./useRun";

export default function Worksheet() {
  return <OpenDocument kind="worksheet" view={View} />;
}

function useRemembered<T>(key: string, defaultValue: T) {
  return useLocalStorage({ key, defaultValue, getInitialValueInEffect: false, sync: false });
}

function View({ draft, text }: DocumentProps) {
  const view = useRef<EditorView>(null);
  const [cluster, setCluster] = useRemembered(`cluster ${draft.name}`, "interactive");
  const [values, setValues] = useRemembered<Record<string, string>>(`parameters ${draft.name}`, {});
  const session = useMemo(() => new Session(cluster), [cluster]);
  useEffect(() => session.close, [session]);
  useWindowEvent("pagehide", session.close);
  const { run, isRunning, start, stop } = useRun(session);

  const parameters = [...new Set(Array.from(text.matchAll(/\$\{(?:hivevar:)?([^\s:${}]+)\}/g), (found) => found[1]!))];
  const given = Object.entries(values).filter(([name, value]) => parameters.includes(name) && value !== "");
  const execute = (scope: Scope) => start(view.current!, scope, Object.fromEntries(given));
  const database = databaseOf(text) ?? "default";
  function insert(own: string, table: string): void {
    view.current!.dispatch(
      view.current!.state.replaceSelection(own === database ? quoteName(table) : quoteName(own, table)),
    );
    view.current!.focus();
  }

  const actions = (
    <>
      <Mode session={session} after={run?.query.id} isRunning={isRunning} />
      <Choice
        w={160}
        aria-label={t("Database")}
        leftSection={<Database />}
        options={useDatabaseNames()}
        value={database}
        onChange={(own) => draft.edit(withDatabase(text, own))}
      />
      <Choice
        w={160}
        aria-label={t("Cluster")}
        leftSection={<Cpu />}
        disabled={isRunning}
        options={useClusters().data?.map(({ name }) => name) ?? []}
        value={cluster}
        onChange={setCluster}
      />
      <Tooltip label={`${t("The selection, or the statement at the cursor")} · Ctrl Enter`}>
        <Button variant="default" leftSection={<TextCursor />} disabled={isRunning} onClick={() => execute("part")}>
          {t("Run current")}
        </Button>
      </Tooltip>
      {isRunning ? (
        <Button color="red.9" miw={96} leftSection={<Square />} onClick={stop}>
          {t("Stop")}
        </Button>
      ) : (
        <Tooltip label="Ctrl Shift Enter">
          <Button miw={96} leftSection={<Play />} onClick={() => execute("all")}>
            {t("Run all")}
          </Button>
        </Tooltip>
      )}
    </>
  );
  return (
    <DocumentPage draft={draft} actions={actions}>
      <div className="row fill">
        <Tree database={database} onTable={insert} />
        <Split>
          <>
            <Editor
              label="SQL"
              language="sql"
              autoFocus
              hint={t("Write SQL here")}
              value={text}
              onChange={draft.edit}
              onRun={(all) => execute(all ? "all" : "part")}
              viewRef={view}
            />
            {parameters.length > 0 && (
              <Group gap="xs" px="sm" py={6} bg="var(--raised)">
                {parameters.map((name) => (
                  <TextInput
                    key={name}
                    w={140}
                    label={name}
                    value={values[name] ?? ""}
                    onChange={(event) => setValues({ ...values, [name]: event.target.value })}
                  />
                ))}
              </Group>
            )}
          </>
          {run ? (
            <Results run={run} draft={draft} />
          ) : (
            <Empty
              icon={Play}
              title={t("Results appear here")}
              hint={t("Ctrl Enter runs the statement at the cursor, and Ctrl Shift Enter runs all.")}
            />
          )}
        </Split>
      </div>
    </DocumentPage>
  );
}

/** The session's `execute_mode`, which any run may have changed. */
function Mode({ session, after, isRunning }: { session: Session; after?: string; isRunning: boolean }) {
  const variables = useQuery({
    queryKey: ["mode", after],
    queryFn: () => session.read({ sql: "show variables" }),
    enabled: !isRunning,
    placeholderData: keepPreviousData,
    ...ONCE,
  });
  const mode = variables.data?.rows.find(([name]) => name === "execute_mode")?.[1];
  const labels: Record<string, string> = {
    offline: t("Offline mode"),
    online: t("Online mode"),
    request: t("Request mode"),
  };
  if (!mode) return null;
  return (
    <Badge variant={mode === "offline" ? "default" : "filled"} tt="none" fw={500} flex="none">
      {labels[textOf(mode)]}
    </Badge>
  );
}
