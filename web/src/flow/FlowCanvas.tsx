import { Menu } from "@mantine/core";
import { type Edge, Handle, type Node, type NodeProps, Position } from "@xyflow/react";
import { useMemo, useState } from "react";

import type { Schema } from "../api/client";
import { t } from "../i18n";
import { rowCount } from "../i18n/format";
import { Board } from "../ui/Board";
import { Note } from "../ui/Page";
import { RunState } from "../ui/RunState";
import { arranged, dependsOn, type Place } from "../workflow/model";
import { type Kind, needsOf, NODE, nodeOf, type Nodes, type Planned, REST, withoutInputs, worded } from "./model";
import { DRAGGED_TYPE, KindIcon } from "./NodePalette";
import type { Trial } from "./useTrials";

type Box = Node<{ kind: Kind; title: string; state: [Schema["State"], string]; error?: string | null }>;

function stateOf(planned: Planned | undefined, trial: Trial | undefined): Box["data"]["state"] {
  if (!planned || planned.is_unconfigured) return ["skipped", t("Unconfigured")];
  if (planned.error) return ["failed", t("Has a mistake")];
  if (!trial) return ["waiting", t("Ready")];
  if (trial.sql !== planned.outputs[0]?.sql) return ["waiting", t("Stale")];
  if (trial.error) return ["failed", t("Failed")];
  return trial.rows ? ["succeeded", rowCount(trial.rows[0]!)] : ["running", t("Running")];
}

function NodeBox({ data: { kind, title, state, error } }: NodeProps<Box>) {
  const sides = kind.inputs[1] === 2 ? ["30%", "70%"] : kind.inputs[1] ? ["50%"] : [];
  return (
    <div className="task-node" title={error ?? title}>
      {sides.map((top, at) => (
        <Handle key={at} id={String(at)} type="target" position={Position.Left} style={{ top }} />
      ))}
      <KindIcon kind={kind} />
      <div className="column fill">
        <span className="clip" style={{ fontWeight: 600 }}>
          {title}
        </span>
        <Note>
          <RunState state={state[0]} label={state[1]} />
        </Note>
      </div>
      <Handle id="main" type="source" position={Position.Right} />
      {kind.rest && (
        <Handle
          id="rest"
          type="source"
          position={Position.Bottom}
          title={worded(kind.rest)}
          style={{ background: "#fd7e14" }}
        />
      )}
    </div>
  );
}

const NODE_TYPES = { box: NodeBox };

interface Props {
  nodes: Nodes;
  kinds: Kind[];
  plan?: Record<string, Planned>;
  trials: Map<string, Trial>;
  chosen?: string;
  onChoose: (id?: string) => void;
  onSelect: (ids: string[]) => void;
  onAdd: (kind: Kind, at: Place, arrow?: { target: string; input: number }) => void;
  onChange: (nodes: Nodes) => void;
  onRunTo: (id: string) => void;
}

export function FlowCanvas({
  nodes,
  kinds,
  plan,
  trials,
  chosen,
  onChoose,
  onSelect,
  onAdd,
  onChange,
  onRunTo,
}: Props) {
  const [menu, setMenu] = useState<{ id: string; left: number; top: number }>();
  const byName = useMemo(() => new Map(kinds.map((kind) => [kind.name, kind])), [kinds]);
  const drawing = useMemo(() => {
    const boxes = [...nodes].map(([id, { kind, title = id, at }]): Box => {
      const data = {
        kind: byName.get(kind)!,
        title,
        state: stateOf(plan?.[id], trials.get(id)),
        error: plan?.[id]?.error,
      };
      return { ...NODE, id, type: "box", ariaLabel: title, position: { x: at![0], y: at![1] }, data };
    });
    const edges = [...nodes].flatMap(([target, { kind, inputs = [] }]) =>
      inputs.flatMap((port, at): Edge[] => {
        const handles = {
          sourceHandle: port.endsWith(REST) ? "rest" : "main",
          targetHandle: byName.get(kind)?.inputs[1] === 2 ? String(at) : "0",
        };
        return port
          ? [{ id: JSON.stringify([target, at]), source: nodeOf(port), target, type: "smoothstep", ...handles }]
          : [];
      }),
    );
    return { nodes: boxes, edges };
  }, [nodes, byName, plan, trials]);

  function remove(ids: string[], edges: Edge[]): void {
    const isCut = (id: string) => (port: string, at: number) =>
      ids.includes(nodeOf(port)) || edges.some((own) => own.id === JSON.stringify([id, at]));
    onChange(
      new Map(
        [...nodes]
          .filter(([id]) => !ids.includes(id))
          .map(([id, node]) => [id, withoutInputs(node, byName.get(node.kind), isCut(id))]),
      ),
    );
  }
  const move = (places: Map<string, Place>) =>
    onChange(new Map([...nodes].map(([id, node]) => [id, { ...node, at: places.get(id) ?? node.at }])));
  return (
    <>
      <Board
        drawing={drawing}
        nodeTypes={NODE_TYPES}
        chosen={chosen}
        size={NODE}
        draggedType={DRAGGED_TYPE}
        empty={[t("Drag a source here from the left"), t("Then drag from the dot on its right to the next node.")]}
        refusal={(source, target) =>
          dependsOn(needsOf(nodes), source, target) ? t("That would make a cycle.") : undefined
        }
        onChoose={onChoose}
        onSelect={onSelect}
        onMenu={(id, { clientX, clientY }) => setMenu({ id, left: clientX, top: clientY })}
        onDrop={(name, at, edge) => {
          const [target, input] = edge ? (JSON.parse(edge) as [string, number]) : [];
          onAdd(byName.get(name)!, at, target === undefined ? undefined : { target, input: input! });
        }}
        onMove={move}
        onArrange={() => move(arranged(needsOf(nodes), NODE, "LR"))}
        onConnect={({ source, sourceHandle, target, targetHandle }) => {
          const [node, port] = [nodes.get(target)!, source + (sourceHandle === "rest" ? REST : "")];
          const [most, old] = [byName.get(node.kind)!.inputs[1]!, node.inputs ?? []];
          const inputs =
            most === 2 ? [old[0] ?? "", old[1] ?? ""].with(Number(targetHandle), port) : [...old, port].slice(-most);
          onChange(new Map(nodes).set(target, { ...node, inputs }));
        }}
        onDelete={remove}
      />
      {menu && (
        <Menu opened position="bottom-start" onClose={() => setMenu(undefined)}>
          <Menu.Target>
            <button
              aria-label={t("More")}
              style={{ position: "fixed", left: menu.left, top: menu.top, width: 0, height: 0, padding: 0, border: 0 }}
            />
          </Menu.Target>
          <Menu.Dropdown>
            <Menu.Item onClick={() => onRunTo(menu.id)}>{t("Run to here")}</Menu.Item>
            <Menu.Item onClick={() => onChoose(menu.id)}>{t("View the output")}</Menu.Item>
            <Menu.Item onClick={() => remove([menu.id], [])}>{t("Delete")}</Menu.Item>
          </Menu.Dropdown>
        </Menu>
      )}
    </>
  );
}
