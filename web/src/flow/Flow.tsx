import "../workflow/workflow.css";

import { Button, Menu } from "@mantine/core";
import { useDebouncedValue, useHotkeys } from "@mantine/hooks";
import { notifications } from "@mantine/notifications";
import { ReactFlowProvider } from "@xyflow/react";
import { MousePointerClick, Play, Redo2, RotateCcw, Settings2, Undo2 } from "lucide-react";
import { useMemo, useRef, useState } from "react";

import { api, dataOf } from "../api/client";
import { cache, report, useAction } from "../api/hooks";
import { t } from "../i18n";
import { DocumentPage, type DocumentProps, OpenDocument } from "../objects/Document";
import { ParametersButton } from "../objects/ParametersButton";
import { append, assign, editing } from "../objects/yaml";
import { useUser } from "../shell/user";
import { Dialog, useDialog } from "../ui/Dialog";
import { IconButton } from "../ui/IconButton";
import { Failure, Waiting } from "../ui/Loaded";
import { Empty } from "../ui/Page";
import { Split } from "../ui/Split";
import { arranged, dependsOn, type Place } from "../workflow/model";
import { FlowCanvas } from "./FlowCanvas";
import {
  freshId,
  type Kind,
  needsOf,
  NODE,
  nodeOf,
  type Nodes,
  planQuery,
  readFlow,
  REST,
  useKinds,
  usePlan,
  worded,
} from "./model";
import { FORM_WIDTH, NodeForm } from "./NodeForm";
import { NodeOutput } from "./NodeOutput";
import { NodePalette } from "./NodePalette";
import { useTrials } from "./useTrials";

/** Edits that follow each other this closely are undone together. */
const ONE_EDIT_MS = 700;

export default function Flow() {
  return <OpenDocument kind="flow" view={WithKinds} />;
}

function WithKinds(props: DocumentProps) {
  const kinds = useKinds();
  return kinds ? <View {...props} kinds={kinds} /> : <Waiting />;
}

function View({ draft, text, kinds }: DocumentProps & { kinds: Kind[] }) {
  const [{ name }, { canEdit }, [dialog, open], [chosen, choose]] = [draft, useUser(), useDialog(), useState<string>()];
  const file = useMemo(() => readFlow(text), [text]);
  const nodes = useMemo((): Nodes => {
    const places = [...file.nodes.values()].every(({ at }) => at)
      ? undefined
      : arranged(needsOf(file.nodes), NODE, "LR");
    return new Map([...file.nodes].map(([id, node]) => [id, { ...node, at: node.at ?? places?.get(id) }]));
  }, [file]);
  const [plan, { trials, attempt }] = [usePlan(name, useDebouncedValue(file, 150)[0]), useTrials()];

  const [history, setHistory] = useState({ past: [] as string[], future: [] as string[], at: 0 });
  function change(all: Nodes, isTyping = false): void {
    const edit = editing((own) => {
      for (const id of file.nodes.keys()) if (!all.has(id)) own.deleteIn(["nodes", id]);
      for (const [id, node] of all) {
        const old = file.nodes.get(id);
        const differs = ([key, value]: [string, unknown]) => JSON.stringify(value) !== JSON.stringify(old?.[key]);
        if (old) assign(own, ["nodes", id], Object.fromEntries(Object.entries(node).filter(differs)));
        else append(own, "nodes", node, id);
      }
    });
    const isSame = isTyping && Date.now() - history.at < ONE_EDIT_MS;
    setHistory({
      past: isSame ? history.past : [...history.past.slice(-99), text],
      future: [],
      at: isTyping ? Date.now() : 0,
    });
    draft.edit(edit(text));
  }
  function travel(from: "past" | "future", to: "past" | "future"): void {
    if (history[from].length === 0) return;
    draft.edit(history[from].at(-1)!);
    setHistory({ ...history, [from]: history[from].slice(0, -1), [to]: [...history[to], text], at: 0 });
  }

  /** On an arrow, the node is put between its ends. */
  function add(kind: Kind, at?: Place, arrow?: { target: string; input: number }): void {
    const [id, all, target] = [freshId(kind.name), new Map(nodes), arrow && nodes.get(arrow.target)];
    const from = kind.inputs[1]! > 0 ? (target?.inputs?.[arrow!.input] ?? (at ? undefined : chosen)) : undefined;
    const [x, y] = nodes.get(chosen ?? "")?.at ?? [
      -NODE.width,
      Math.max(0, ...[...nodes.values()].map((own) => own.at![1] + 80)),
    ];
    all.set(id, {
      kind: kind.name,
      title: worded(kind.label),
      inputs: from && nodes.has(nodeOf(from)) ? [from] : undefined,
      at: at ?? [x + NODE.width + 48, y],
    });
    if (arrow && target && from) all.set(arrow.target, { ...target, inputs: target.inputs!.with(arrow.input, id) });
    change(all);
    choose(id);
  }

  const [selected, copied] = [useRef<string[]>([]), useRef<Nodes>(new Map())];
  function paste(): void {
    const [ids, all] = [new Map([...copied.current].map(([id, { kind }]) => [id, freshId(kind)])), new Map(nodes)];
    const copyOf = (port: string) =>
      ids.has(nodeOf(port))
        ? ids.get(nodeOf(port)) + (port.endsWith(REST) ? REST : "")
        : nodes.has(nodeOf(port))
          ? port
          : "";
    for (const [id, node] of copied.current)
      all.set(ids.get(id)!, { ...node, inputs: node.inputs?.map(copyOf), at: [node.at![0] + 24, node.at![1] + 64] });
    change(all);
  }
  const keep = { preventDefault: false };
  useHotkeys(
    canEdit
      ? [
          ["mod+Z", () => travel("past", "future")],
          ["mod+shift+Z", () => travel("future", "past")],
          ["mod+C", () => (copied.current = new Map([...nodes].filter(([id]) => selected.current.includes(id)))), keep],
          ["mod+V", paste, keep],
        ]
      : [],
  );

  async function runTo(ids: string[]): Promise<void> {
    const [planned, needs] = [await cache.fetchQuery(planQuery(name, file)), needsOf(nodes)];
    const depth = (id: string) => [...nodes.keys()].filter((other) => dependsOn(needs, id, other)).length;
    const wanted = [...nodes.keys()].filter((other) => ids.some((id) => dependsOn(needs, id, other)));
    await attempt(wanted.sort((left, right) => depth(left) - depth(right)).map((id) => [id, planned[id]!]));
  }
  const runToHere = (id: string) => {
    choose(id);
    runTo([id]).catch(report);
  };
  async function run(full: boolean): Promise<void> {
    await draft.save();
    const log = await dataOf(api.POST("/api/flows/{name}/runs", { params: { path: { name } }, body: { full } }));
    notifications.clean();
    notifications.show({
      color: "green",
      title: t("Succeeded"),
      message: <pre className="printed">{log || t("It has no target, so nothing was written.")}</pre>,
      autoClose: 8000,
    });
  }
  const running = useAction(run);

  const actions = (
    <>
      <IconButton
        icon={Undo2}
        label={t("Undo")}
        disabled={history.past.length === 0}
        onClick={() => travel("past", "future")}
      />
      <IconButton
        icon={Redo2}
        label={t("Redo")}
        disabled={history.future.length === 0}
        onClick={() => travel("future", "past")}
      />
      <ParametersButton draft={draft} current={file.parameters} />
      <Button leftSection={<Play />} loading={running.isPending} onClick={() => running.mutate(false)}>
        {t("Run")}
      </Button>
    </>
  );
  const askToReload = () =>
    open((close) => (
      <Dialog title={t("Run from the start")} action={t("Run")} onSubmit={() => run(true)} onClose={close}>
        {t("Incremental nodes read all their rows again. A target that appends then gets them twice.")}
      </Dialog>
    ));
  const menu = (
    <Menu.Item leftSection={<RotateCcw />} onClick={askToReload}>
      {t("Run from the start")}
    </Menu.Item>
  );
  const node = nodes.get(chosen ?? "");
  const [kind, planned] = [kinds.find((own) => own.name === node?.kind), plan.data?.[chosen ?? ""]];
  const inputs = node?.inputs?.map((port) => plan.data?.[nodeOf(port)]?.outputs[port.endsWith(REST) ? 1 : 0]) ?? [];
  return (
    <DocumentPage draft={draft} actions={canEdit && actions} menu={canEdit && menu}>
      <Failure error={plan.error} radius={0} />
      <div className="row fill">
        {canEdit && <NodePalette kinds={kinds} onAdd={add} />}
        <Split initial={56}>
          <ReactFlowProvider>
            <FlowCanvas
              nodes={nodes}
              kinds={kinds}
              plan={plan.data}
              trials={trials}
              chosen={chosen}
              onChoose={choose}
              onSelect={(ids) => (selected.current = ids)}
              onAdd={add}
              onChange={change}
              onRunTo={runToHere}
            />
          </ReactFlowProvider>
          {chosen && kind && planned ? (
            <NodeOutput
              key={chosen}
              kind={kind}
              planned={planned}
              inputs={inputs}
              trial={trials.get(chosen)}
              onRunTo={() => runToHere(chosen)}
            />
          ) : (
            <Empty
              icon={MousePointerClick}
              title={t("Choose a node to see its rows")}
              hint={t("Only Run writes. Previews and Run to here never do.")}
            />
          )}
        </Split>
        {chosen && node && kind ? (
          <NodeForm
            key={chosen}
            kind={kind}
            node={node}
            inputs={inputs.map((own) => own?.columns ?? [])}
            onChange={(changed) => change(new Map(nodes).set(chosen, { ...node, ...changed }), true)}
          />
        ) : (
          <aside className="side column" style={{ width: FORM_WIDTH }}>
            <Empty icon={Settings2} title={t("Choose a node to set it up")} />
          </aside>
        )}
      </div>
      {dialog}
    </DocumentPage>
  );
}
