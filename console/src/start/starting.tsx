// Starts a run, so that a lost reply neither starts a second one unasked nor passes the first off as a new one.

import { useState } from "react";
import { Link } from "react-router";
import { data, http, isUnanswered, newKey, withSentence } from "../api/client";
import { links } from "../api/links";

const RUNS = "/api/v1/projects/{project}/workflows/{workflow}/runs";

interface Start {
  /** The input, which is sent as it is written. */
  json: string;
  dev: boolean;
  fail?: string;
}

/** The keys of the starts that got no answer, by workflow and then by what was sent. They outlast their dialog. */
const unanswered = new Map<string, Map<string, string>>();

export function useStart(path: { project: string; workflow: string }) {
  const [earlier, setEarlier] = useState<string>();

  async function start({ json, ...query }: Start) {
    const workflow = JSON.stringify(path);
    const keys = unanswered.get(workflow) ?? new Map<string, string>();
    unanswered.set(workflow, keys);
    for (const [sent, key] of keys) {
      const [run] = (await data(http.GET(RUNS, { params: { path, query: { key } } }))).items;
      if (!run) continue;
      keys.delete(sent);
      setEarlier(run.id);
      throw new Error("Your earlier try did start a run, so this one was not sent. Send it again for a second run.");
    }
    const sent = JSON.stringify([json, query]);
    const key = keys.get(sent) ?? newKey();
    try {
      const params = { path, query, header: { "Idempotency-Key": key } };
      const reply = await http.POST(RUNS, { params, body: {}, bodySerializer: () => json });
      keys.delete(sent);
      return reply;
    } catch (error) {
      if (!isUnanswered(error)) throw error;
      keys.set(sent, key);
      throw withSentence(
        error as Error,
        "It is not known whether the run has started. Trying again finds that out first.",
      );
    }
  }

  const earlierRun = earlier && (
    <p>
      <Link to={links.run(earlier)}>Open the run that your earlier try started</Link>
    </p>
  );
  return { start, earlierRun };
}
