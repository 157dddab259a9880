import { Anchor } from "@mantine/core";
import { Handle, type Node, type NodeProps, Position } from "@xyflow/react";
import { Link } from "react-router";

import { isDocument, KINDS, linkTo } from "../objects/kinds";
import { Note } from "../ui/Page";
import { lookOf, nameOf } from "./items";
import type { Item } from "./model";

export type ItemNode = Node<{ item: Item; writers: string[] }>;

export function sizeOf({ item, writers }: ItemNode["data"]): { width: number; height: number } {
  return { width: 208, height: 54 + 18 * (writers.length + Number(item.column !== undefined)) };
}

function Line({ to, children }: { to?: string; children: string }) {
  const props = { className: "clip nopan", title: children, children };
  // React Flow turns off the pointer over a node that can be neither dragged nor selected.
  const style = { pointerEvents: "auto" } as const;
  return to ? <Anchor component={Link} inherit to={to} style={style} {...props} /> : <span style={style} {...props} />;
}

/** `writer` is a kind and a name, as in `flow orders`. */
function Writer({ writer }: { writer: string }) {
  const [, kind = "", name = ""] = /^(\S+) (.+)$/.exec(writer) ?? [];
  if (!isDocument(kind)) return <Line>{writer}</Line>;
  return <Line to={linkTo(kind, name)}>{`${KINDS[kind].singular} ${name}`}</Line>;
}

export function ItemBox({ data: { item, writers } }: NodeProps<ItemNode>) {
  const { icon: Icon, noun, to } = lookOf(item);
  return (
    <div className="task-node" style={{ borderStyle: to ? undefined : "dashed" }}>
      <Handle type="target" position={Position.Left} isConnectable={false} style={{ opacity: 0 }} />
      <Icon />
      <div className="column fill">
        <div className="column" style={{ fontWeight: 600 }}>
          {item.column !== undefined && <Line>{item.column}</Line>}
          <Line to={to}>{nameOf(item)}</Line>
        </div>
        <Note>{noun}</Note>
        {writers.map((writer) => (
          <Writer key={writer} writer={writer} />
        ))}
      </div>
      <Handle type="source" position={Position.Right} isConnectable={false} style={{ opacity: 0 }} />
    </div>
  );
}
