import { BellOff, Send } from "lucide-react";
import { data, http, type Schemas } from "../api/client";
import { polled, useChange, useLive } from "../api/live";
import { Button, Empty, Loaded, Notice, Refusal, Sentence } from "../ui";

type Channel = Schemas["Channel"];

const EVENTS: Record<string, string> = {
  JOB_FAILED: "a run fails",
  JOB_WARNING: "a run parks work",
  JOB_COMPLETED: "a run completes",
  JOB_CANCELLED: "a run is cancelled",
  GROUP_OPENED: "a new kind of incident opens",
  GROUP_RESOLVED: "the last incident of a kind closes",
};

/** One entry under `notifications`, which may have several channels. */
function Entry({ project, channels }: { project: string; channels: Channel[] }) {
  const [{ entry, events, rule, workflows }] = channels as [Channel];
  const test = useChange(() =>
    http.POST("/api/v1/projects/{project}/notifications/test", { params: { path: { project }, query: { entry } } }),
  );
  const name = `${entry}. ${channels.map(({ channel }) => channel).join(", ")}`;
  const occasions = [...events.map((event) => EVENTS[event] ?? event), ...(rule ? [rule] : [])];
  return (
    <section className="entry stack" aria-label={name}>
      <div className="row wrap">
        <div className="grow">
          <h2>{name}</h2>
          <p className="muted prose">
            When {occasions.join(", or ")}, in {workflows?.join(", ") ?? "any workflow"}.
          </p>
        </div>
        <Button icon={Send} onClick={() => test.mutate()}>
          Send a test
        </Button>
      </div>
      <div className="stack tight" role="status">
        {test.isPending && <p className="muted">Sending…</p>}
        {test.data?.items.map(({ channel, ok, answer }) => (
          <Notice key={channel} tone={ok ? "good" : "warn"}>
            The {channel} channel <Sentence text={ok ? "accepted the test." : `did not take it. ${answer}`} />
          </Notice>
        ))}
      </div>
      <Refusal error={test.error} />
    </section>
  );
}

export function Channels({ project }: { project: string }) {
  const read = () => data(http.GET("/api/v1/projects/{project}/notifications", { params: { path: { project } } }));
  const where = (
    <>
      Channels are set under <code>notifications</code> in mendflow.yaml.
    </>
  );
  return (
    <Loaded query={useLive(["channels", project], read, polled)}>
      {({ items }) =>
        items.length ? (
          <>
            <p className="toolbar muted">{where} A test is a real message that says that nothing has failed.</p>
            {[...Map.groupBy(items, ({ entry }) => entry).values()].map((channels) => (
              <Entry key={JSON.stringify(channels)} {...{ project, channels }} />
            ))}
          </>
        ) : (
          <Empty icon={BellOff} title="No notification channels">
            <p>{where} Without one, only error workflows and the inbox tell of failures.</p>
          </Empty>
        )
      }
    </Loaded>
  );
}
