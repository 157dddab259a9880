import type { ComponentType } from "react";
import type { RouteObject } from "react-router";

import { ObjectList } from "./objects/ObjectList";
import { Home } from "./shell/Home";
import { Lost } from "./shell/Lost";
import { Shell } from "./shell/Shell";

function page(path: string, load: () => Promise<{ default: ComponentType }>): RouteObject {
  return { path, lazy: async () => ({ Component: (await load()).default }) };
}

const lists = (["worksheet", "notebook", "flow", "dashboard", "workflow"] as const).map((kind) => ({
  path: `${kind}s`,
  element: <ObjectList key={kind} kind={kind} />,
}));

const pages: RouteObject[] = [
  { index: true, Component: Home },
  ...lists,
  page("catalog/:database?/:table?", () => import("./catalog/Catalog")),
  page("worksheets/:name", () => import("./worksheet/Worksheet")),
  page("notebooks/:name", () => import("./notebook/Notebook")),
  page("flows/:name", () => import("./flow/Flow")),
  page("connections", () => import("./catalog/Connections")),
  page("dashboards/:name", () => import("./dashboard/Dashboard")),
  page("workflows/:name/:tab?/:run?", () => import("./workflow/Workflow")),
  page("deployments", () => import("./features/Deployments")),
  page("deployments/:database/:name", () => import("./features/Deployment")),
  page("clusters", () => import("./compute/Clusters")),
  page("jobs", () => import("./compute/Jobs")),
  page("history", () => import("./compute/History")),
  page("users", () => import("./settings/Users")),
  page("account", () => import("./settings/Account")),
  { path: "*", Component: Lost },
];

export const routes: RouteObject[] = [
  { Component: Shell, HydrateFallback: () => null, children: [{ ErrorBoundary: Lost, children: pages }] },
];
