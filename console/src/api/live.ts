// Keeps what is on screen current: the server announces changes, and the queries keyed under LIVE are read again.

import { useMutation, useQuery } from "@tanstack/react-query";
import { useEffect, useRef, useState } from "react";
import { data, http, ME, PREFIX, queries, type Schemas } from "./client";

const LIVE = "live";
const LEAST_PAUSE_MS = 700;
const UNANNOUNCED_MS = 5000; // definitions, schedules, breakers and tables change with no event

/** Rests for several times as long as a read took, so that an open page never keeps a busy server busier. */
export const pauseAfter = (tookMs: number) => Math.max(LEAST_PAUSE_MS, 5 * tookMs);

interface Options<T> {
  enabled?: boolean;
  /** Whether to read it again on a change. Default: always. */
  affectedBy?: (event: Schemas["Event"], data: T | undefined) => boolean;
  /** Milliseconds until it is read again without an event. */
  poll?: (data: T | undefined) => number | false;
}

export function useLive<T>(key: unknown[], read: () => Promise<T>, { enabled, affectedBy, poll }: Options<T> = {}) {
  return useQuery({
    queryKey: [LIVE, ...key],
    queryFn: read,
    enabled,
    meta: { affectedBy },
    gcTime: 60_000,
    staleTime: LEAST_PAUSE_MS,
    refetchInterval: ({ state }) => (poll ? poll(state.data) : false),
  });
}

/** Starts the read that `useLive` will ask for under this key. */
export const readAhead = <T>(key: unknown[], read: () => Promise<T>) =>
  queries.prefetchQuery({ queryKey: [LIVE, ...key], queryFn: read });

/** Joins the read that `useLive` has under way under this key, if there is one. */
export const readOnce = <T>(key: unknown[], read: () => Promise<T>) =>
  queries.fetchQuery({ queryKey: [LIVE, ...key], queryFn: read });

/** What `useLive` has under this key. */
export const lastRead = <T>(key: unknown[]) => queries.getQueryData<T>([LIVE, ...key]);

export const polled = {
  affectedBy: (event: Schemas["Event"]) => event.type === "incident",
  poll: () => UNANNOUNCED_MS,
};
export const ofIncidents = { ...polled, poll: () => 60_000 };

export const refresh = () => queries.invalidateQueries({ queryKey: [LIVE] });

/** A request that changes something, sent once at a time; what is on screen is then read again. */
export function useChange<T, Given = void>(
  request: (given: Given) => Promise<{ data?: T }>,
  done?: (result: T) => unknown,
) {
  // `isPending` disables a button only with the next render, and a second click can come before that.
  const sending = useRef(false);
  const change = useMutation({
    mutationFn: (given: Given) => data(request(given)),
    onSuccess: (result) => void done?.(result),
    onSettled: () => {
      sending.current = false;
      void refresh();
    },
  });
  function mutate(given: Given) {
    if (sending.current) return;
    sending.current = true;
    change.mutate(given);
  }
  return { ...change, mutate };
}

export const useProjects = () =>
  useLive(["projects"], async () => (await data(http.GET("/api/v1/projects"))).items, polled);

/** One list from each project, joined. */
export function useFromProjects<T>(
  key: string,
  read: (path: { project: string }) => Promise<{ data?: { items: T[] } }>,
) {
  const projects = useProjects();
  const names = projects.data?.map((each) => each.name);
  const one = async (project: string) => (await data(read({ project }))).items.map((item) => ({ ...item, project }));
  const query = useLive([key, names], async () => (await Promise.all((names ?? []).map(one))).flat(), {
    ...polled,
    enabled: Boolean(names),
  });
  return names ? query : { ...projects, data: undefined };
}

const rest = (ms: number) => new Promise((resolve) => setTimeout(resolve, ms));

function follow(onConnection: (connected: boolean) => void) {
  let events: Schemas["Event"][] = [];
  let reading = false;
  async function readAgain() {
    reading = true;
    while (events.length) {
      // What has just been read for a new page is drawn first, and read again after that.
      const connecting = events.some(({ type }) => type === "sync");
      if (connecting) await rest(LEAST_PAUSE_MS);
      const batch = events;
      const began = performance.now();
      events = [];
      // A read that is under way may have begun before the change.
      await Promise.allSettled(
        queries
          .getQueryCache()
          .findAll({ queryKey: [LIVE], fetchStatus: "fetching" })
          .map((query) => query.promise),
      );
      await queries.invalidateQueries({
        queryKey: [LIVE],
        predicate: ({ meta, state }) => {
          const affectedBy = meta?.affectedBy as Options<unknown>["affectedBy"];
          return batch.some((event) => event.type === "sync" || (affectedBy?.(event, state.data) ?? true));
        },
      });
      if (!connecting) await rest(pauseAfter(performance.now() - began));
    }
    reading = false;
  }
  const source = new EventSource(`${PREFIX}/api/v1/events`);
  source.onopen = () => onConnection(true);
  source.onerror = () => onConnection(false);
  source.onmessage = (message: MessageEvent<string>) => {
    events.push(JSON.parse(message.data) as Schemas["Event"]);
    if (!reading) void readAgain();
  };
  return source;
}

/** Gives whether the stream is connected. A hidden tab lets go of it: a browser has only six connections to a host. */
export function useEvents() {
  const [connected, setConnected] = useState(true);
  useEffect(() => {
    let source: EventSource | undefined;
    function tend() {
      if (document.hidden) source?.close();
      else if (!source || source.readyState === EventSource.CLOSED) {
        if (source) void queries.invalidateQueries({ queryKey: ME }); // it may have ended with the session
        source = follow(setConnected);
      }
    }
    tend();
    const timer = setInterval(tend, UNANNOUNCED_MS);
    document.addEventListener("visibilitychange", tend);
    return () => {
      clearInterval(timer);
      document.removeEventListener("visibilitychange", tend);
      source?.close();
    };
  }, []);
  return connected;
}
