import { FileCode2, LayoutDashboard, type LucideIcon, NotebookText, Route, Workflow } from "lucide-react";

import { pathOf } from "../api/client";
import { t } from "../i18n";

export type DocumentKind = "worksheet" | "notebook" | "flow" | "dashboard" | "workflow";

interface Kind {
  icon: LucideIcon;
  singular: string;
  plural: string;
  create: string;
  hint: string;
  /** The text of a new one. */
  blank: string;
}

export const KINDS: Record<DocumentKind, Kind> = {
  worksheet: {
    icon: FileCode2,
    singular: t("Worksheet"),
    plural: t("Worksheets"),
    create: t("New worksheet"),
    hint: t("A worksheet is a SQL script. Run it, chart its result, or make it a task of a workflow."),
    blank: "",
  },
  notebook: {
    icon: NotebookText,
    singular: t("Notebook"),
    plural: t("Notebooks"),
    create: t("New notebook"),
    hint: t("A notebook mixes SQL, Python, charts and notes. Later cells read the results of earlier ones."),
    blank: "cells: []\n",
  },
  flow: {
    icon: Route,
    singular: t("ETL flow"),
    plural: t("ETL flows"),
    create: t("New ETL flow"),
    hint: t("A flow cleans and joins files, tables and other databases on a canvas, without SQL."),
    blank: "nodes: {}\n",
  },
  dashboard: {
    icon: LayoutDashboard,
    singular: t("Dashboard"),
    plural: t("Dashboards"),
    create: t("New dashboard"),
    hint: t("Run a worksheet, open Chart on its result, and send the chart to a dashboard."),
    blank: "charts: []\n",
  },
  workflow: {
    icon: Workflow,
    singular: t("Workflow"),
    plural: t("Workflows"),
    create: t("New workflow"),
    hint: t("A workflow runs worksheets, notebooks and dashboards in order, by hand or on a schedule."),
    blank: "tasks: {}\n",
  },
};

export function isDocument(kind: string): kind is DocumentKind {
  return Object.hasOwn(KINDS, kind);
}

export function linkTo(kind: DocumentKind, name: string): string {
  return pathOf(`${kind}s`, name);
}
