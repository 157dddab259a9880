import { Button, Group, Menu, Stack } from "@mantine/core";
import { Download, NotebookText, Play, Plus, RotateCcw, Square, Undo2 } from "lucide-react";
import { Fragment, useEffect, useMemo, useRef, useState } from "react";

import { api, dataOf } from "../api/client";
import { cache, useAction, useFetched } from "../api/hooks";
import { t } from "../i18n";
import { DocumentPage, type DocumentProps, OpenDocument } from "../objects/Document";
import { KINDS } from "../objects/kinds";
import { ParametersButton } from "../objects/ParametersButton";
import { editing } from "../objects/yaml";
import { useUser } from "../shell/user";
import { IconButton } from "../ui/IconButton";
import { Empty } from "../ui/Page";
import { saveFile } from "../ui/saveFile";
import { type Cell, CELL_KINDS, type CellKind, type CellRun, newCell, readNotebook, staleCells } from "./cells";
import { CellView } from "./CellView";

export default function Notebook() {
  return <OpenDocument kind="notebook" view={View} />;
}

function View({ draft, text }: DocumentProps) {
  const [user, params] = [useUser(), { path: { name: draft.name } }];
  const file = useMemo(() => readNotebook(text), [text]);
  const { cells } = file;
  const stored = useFetched(["cells", draft.name], () => api.GET("/api/notebooks/{name}/cells", { params }));
  const runs = new Map(stored.data?.map((run) => [run.cell.id ?? "", run]));
  const stale = staleCells(file, runs);

  /** Each takes back one addition, move or deletion, and leaves what has been typed since. */
  const [undoing, setUndoing] = useState<((cells: Cell[]) => Cell[])[]>([]);
  const setCells = (all: Cell[]) =>
    draft.edit(editing((own) => own.set("cells", own.createNode(all)))(draft.state.text));
  function rearrange(all: Cell[]): void {
    setUndoing([...undoing, (now) => cells.map((old) => now.find(({ id }) => id === old.id) ?? old)]);
    setCells(all);
  }
  function undo(): void {
    setCells(undoing.at(-1)!(cells));
    setUndoing(undoing.slice(0, -1));
  }

  const [runningCell, setRunningCell] = useState<string>();
  const stop = useRef<AbortController>(null);
  useEffect(() => () => stop.current?.abort(), []);
  const running = useAction(async (wanted: Cell[]) => {
    stop.current = new AbortController();
    for (const { id } of wanted.filter((cell) => cell.markdown === undefined)) {
      setRunningCell(id);
      await draft.save();
      const body = { cell: id, version: draft.state.version };
      const ran = await dataOf(api.POST("/api/notebooks/{name}/cells", { params, body, signal: stop.current.signal }));
      // Of two runs of one cell, the later counts.
      cache.setQueryData<CellRun[]>(["cells", draft.name], (old = []) => [...old, ...ran]);
      if (ran.some(({ error }) => error)) break;
    }
  });
  const run = (wanted: Cell[]) => running.isPending || running.mutate(wanted);
  const restart = useAction(() => api.POST("/api/notebooks/{name}/restart", { params }));
  const download = useAction(async () => {
    await draft.save();
    saveFile(await dataOf(api.GET("/api/notebooks/{name}/ipynb", { params, parseAs: "blob" })), `${draft.name}.ipynb`);
  });

  const kinds = (Object.keys(CELL_KINDS) as CellKind[]).filter(
    (kind) => kind !== "python" || user.python || user.isAdministrator,
  );
  const gap = (at: number) => (
    <Group className="cell-gap" justify="center" gap={4} h={at < cells.length ? 22 : 48}>
      {(user.canEdit ? kinds : []).map((kind) => (
        <Button
          key={kind}
          size={at < cells.length ? "compact-xs" : "xs"}
          variant={at < cells.length ? "subtle" : "default"}
          leftSection={<Plus />}
          onClick={() => rearrange(cells.toSpliced(at, 0, newCell(kind, cells.slice(0, at))))}
        >
          {CELL_KINDS[kind]}
        </Button>
      ))}
    </Group>
  );
  const actions = (
    <>
      <IconButton icon={Undo2} label={t("Undo")} disabled={undoing.length === 0} onClick={undo} />
      <IconButton
        icon={RotateCcw}
        label={t("Restart the session")}
        disabled={running.isPending}
        onClick={() => restart.mutate()}
      />
      <ParametersButton draft={draft} current={file.parameters} />
      {running.isPending ? (
        <Button color="red.9" miw={96} leftSection={<Square />} onClick={() => stop.current?.abort()}>
          {t("Stop")}
        </Button>
      ) : (
        <Button miw={96} leftSection={<Play />} onClick={() => run(cells)}>
          {t("Run all")}
        </Button>
      )}
    </>
  );
  const menu = (
    <Menu.Item leftSection={<Download />} onClick={() => download.mutate()}>
      {t("Export .ipynb")}
    </Menu.Item>
  );
  return (
    <DocumentPage draft={draft} actions={user.canEdit && actions} menu={menu}>
      <div className="fill scroll" style={{ background: "var(--raised)" }} tabIndex={0}>
        <Stack gap={0} maw={980} mx="auto" px="md" pb={80}>
          {cells.length === 0 && <Empty icon={NotebookText} title={t("No cells yet")} hint={KINDS.notebook.hint} />}
          {cells.map((cell, at) => (
            <Fragment key={cell.id}>
              {gap(at)}
              <CellView
                cell={cell}
                number={at + 1}
                run={runs.get(cell.id)}
                named={cells.slice(0, at).flatMap(({ id, name }) => (name ? [{ name, run: runs.get(id) }] : []))}
                isStale={stale.has(cell.id)}
                isRunning={running.isPending && runningCell === cell.id}
                onChange={(own) => setCells(cells.with(at, own))}
                onRun={(withLater) => run(withLater ? cells.slice(at) : [cell])}
                onMove={(by) => cells[at + by] && rearrange(cells.toSpliced(at, 1).toSpliced(at + by, 0, cell))}
                onDelete={() => rearrange(cells.toSpliced(at, 1))}
              />
            </Fragment>
          ))}
          {gap(cells.length)}
        </Stack>
      </div>
    </DocumentPage>
  );
}
