import { matchPath } from "react-router";
import { PREFIX, queries } from "../api/client";
import { readGroupsAhead } from "../incidents/groups";
import { readRunAhead } from "../run/progress";
import { meQuery } from "./Shell";

/** Asks for the first page's data before anything is drawn, so that the server and the browser work at once. */
export function readFirstPage({ pathname, search }: Location) {
  void queries.prefetchQuery(meQuery);
  const run = matchPath("/runs/:id", pathname.slice(PREFIX.length))?.params.id;
  if (run) readRunAhead(run, new URLSearchParams(search).get("view") === "timeline");
  else void readGroupsAhead();
}
