import "@xyflow/react/style.css";

import { useComputedColorScheme } from "@mantine/core";
import { Background, Controls, MarkerType, ReactFlow, type ReactFlowProps } from "@xyflow/react";

import { t } from "../i18n";

export const FIT = { maxZoom: 1, padding: "28px" } as const;
const ARROW = { markerEnd: { type: MarkerType.ArrowClosed, color: "#868e96" } };
const LABELS = {
  "controls.zoomIn.ariaLabel": t("Zoom in"),
  "controls.zoomOut.ariaLabel": t("Zoom out"),
  "controls.fitView.ariaLabel": t("Show everything"),
};

/** React Flow in the studio's look and language. Its children are further controls. */
export function Diagram({ children, ...rest }: ReactFlowProps) {
  return (
    <ReactFlow
      defaultEdgeOptions={ARROW}
      forceColorMode={useComputedColorScheme()}
      ariaLabelConfig={LABELS}
      fitViewOptions={FIT}
      minZoom={0.1}
      {...rest}
    >
      <Background gap={20} />
      <Controls showInteractive={false} fitViewOptions={FIT} orientation="horizontal">
        {children}
      </Controls>
    </ReactFlow>
  );
}
