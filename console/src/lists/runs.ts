// What Activity reads: a page of runs, and how many there are.

import { useMemo, useState } from "react";
import { useLocation } from "react-router";
import { data, http, type Schemas } from "../api/client";
import { SMALL_VALUES } from "../api/json";
import { useLive } from "../api/live";
import { counted, useAddress } from "../ui";
import { forgetPlace } from "../ui/place";

type Run = Schemas["Run"];

/** By the key of the history's entry: the time before which the runs of the list had started when it was left. */
const leftAt = new Map<string, string>();

/** After Back the list leaves out newer runs, which would push the reader's place off the page. */
export function usePin() {
  const { key } = useLocation();
  const [releases, setReleases] = useState(0);
  // eslint-disable-next-line react-hooks/exhaustive-deps -- read on arrival, not when the list is being left
  const until = useMemo(() => leftAt.get(key), [key, releases]);
  return {
    until,
    leave: ([newest]: Run[]) => newest && leftAt.set(key, new Date(Date.parse(newest.started_at) + 1).toISOString()),
    release() {
      leftAt.delete(key);
      forgetPlace(key);
      setReleases(releases + 1);
    },
  };
}

export function useRuns(held: boolean, pinnedAt?: string) {
  const [{ cursor, ...address }] = useAddress();
  const { project, workflow, status, minutes, dev, search, label, since, until } = address;
  const filters = () => ({
    project,
    workflow,
    search,
    since: since ?? (Number(minutes) ? new Date(Date.now() - Number(minutes) * 60_000).toISOString() : undefined),
    until: pinnedAt ?? until,
    label: label ? [label] : undefined,
    status: status as Run["status"],
    is_dev: dev ? dev === "true" : undefined,
  });
  const isLive = !held && !search; // a search reads many runs, so it is repeated only when one that it lists changes
  const runs = useLive(
    ["runs", address, cursor, pinnedAt],
    () => data(http.GET("/api/v1/runs", { params: { query: { ...filters(), cursor, ...SMALL_VALUES } } })),
    { affectedBy: ({ id }, page) => isLive || (!held && Boolean(page?.items.some((run) => run.id === id))) },
  );
  const hasPages = Boolean(cursor ?? runs.data?.next);
  const counting = useLive(
    ["count of runs", address, pinnedAt],
    () => data(http.GET("/api/v1/run-count", { params: { query: filters() } })),
    { affectedBy: () => isLive, enabled: hasPages },
  );
  const total = hasPages ? counting.data : runs.data && { count: runs.data.items.length, more: false };
  return {
    runs,
    count: total && `${total.more ? "More than " : ""}${counted(total.count, "run")}`,
    readAgain: () => void Promise.all([runs.refetch(), hasPages && counting.refetch()]),
  };
}
