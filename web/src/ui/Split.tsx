import { type ReactNode, useState } from "react";

import { t } from "../i18n";

const within = (percent: number) => Math.max(10, Math.min(85, percent));

/** One pane above another, with a line between them to drag. */
export function Split({
  initial = 36,
  children: [upper, lower],
}: {
  initial?: number;
  children: [ReactNode, ReactNode];
}) {
  const [percent, setPercent] = useState(initial);
  return (
    <div className="column fill">
      <div className="column" style={{ height: `${percent}%`, flex: "none" }}>
        {upper}
      </div>
      <div
        role="separator"
        className="split"
        tabIndex={0}
        aria-label={t("Resize")}
        aria-valuenow={Math.round(percent)}
        onKeyDown={({ key }) => setPercent(within(percent + (key === "ArrowUp" ? -5 : key === "ArrowDown" ? 5 : 0)))}
        onPointerDown={(event) => event.currentTarget.setPointerCapture(event.pointerId)}
        onPointerMove={({ currentTarget, pointerId, clientY }) => {
          const { top, height } = currentTarget.parentElement!.getBoundingClientRect();
          if (currentTarget.hasPointerCapture(pointerId)) setPercent(within((100 * (clientY - top)) / height));
        }}
      />
      <div className="column fill">{lower}</div>
    </div>
  );
}
