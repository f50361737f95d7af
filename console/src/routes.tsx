import { createBrowserRouter } from "react-router";
import { PREFIX } from "./api/client";
import BulkPage from "./incidents/BulkPage";
import GroupPage from "./incidents/GroupPage";
import Inbox from "./incidents/Inbox";
import IncidentPage from "./incidents/IncidentPage";
import Activity from "./lists/Activity";
import Breakers from "./lists/Breakers";
import Records from "./lists/Records";
import Schedules from "./lists/Schedules";
import Tables from "./lists/Tables";
import Workflows from "./lists/Workflows";
import { Broken, NoPage } from "./shell/errors";
import { Shell } from "./shell/Shell";
import { Loading } from "./ui";

// The pages that draw a graph or a chart are loaded when they are first opened.
const pages = [
  { index: true, Component: Inbox },
  { path: "projects/:project/groups/:group", Component: GroupPage },
  { path: "incidents/:id", Component: IncidentPage },
  { path: "redrives/:id", Component: BulkPage },
  { path: "runs", Component: Activity },
  { path: "runs/:id", lazy: { Component: async () => (await import("./run/RunPage")).default } },
  { path: "workflows", Component: Workflows },
  { path: "schedules", Component: Schedules },
  { path: "breakers", Component: Breakers },
  { path: "tables", Component: Tables },
  { path: "projects/:project/tables/:table", Component: Records },
  {
    path: "projects/:project/workflows/:workflow",
    lazy: { Component: async () => (await import("./editor")).default },
  },
  { path: "settings", lazy: { Component: async () => (await import("./admin")).default } },
  {
    path: "projects/:project/workflows/:workflow/trend",
    lazy: { Component: async () => (await import("./trend/TrendPage")).default },
  },
  { path: "*", Component: NoPage },
];

const routes = [
  {
    Component: Shell,
    HydrateFallback: Loading,
    ErrorBoundary: Broken,
    children: [{ ErrorBoundary: Broken, children: pages }],
  },
];

export const router = createBrowserRouter(routes, { basename: decodeURI(PREFIX) || "/" });
