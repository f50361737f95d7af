import "./bulk.css";

import { Square } from "lucide-react";
import { Link, useParams } from "react-router";
import { data, http, type Schemas } from "../api/client";
import { links } from "../api/links";
import { polled, useChange, useLive } from "../api/live";
import { useCan } from "../api/session";
import { ProjectTag } from "../lists/projects";
import {
  Ago,
  Button,
  type Column,
  counted,
  inConsoleWords,
  Loaded,
  Notice,
  Page,
  Refusal,
  StatusBadge,
  type StatusName,
  Table,
  useNow,
} from "../ui";
import { useGroups } from "./groups";

type Bulk = Schemas["BulkRedrive"];
type Unmended = Schemas["Unmended"];

const HALT_SHOWN_MS = 3_600_000;
// The first four are shown even at zero.
const COUNTS: [keyof Bulk["counts"], StatusName, string][] = [
  ["mended", "completed", "mended"],
  ["failed", "failed", "failed again"],
  ["waiting", "waiting", "waiting"],
  ["skipped", "skipped", "skipped"],
  ["running", "running", "running"],
  ["cancelled", "cancelled", "cancelled"],
  ["left", "queued", "not reached"],
];
const REASONS: Partial<Record<Unmended["outcome"], string>> = {
  queued: "Its run waits for its turn",
  waiting: "Its run waits for a retry, a timer or a message",
  cancelled: "Its run was cancelled",
  terminated: "Its run was terminated",
};

/** For an incident that a bulk command has left alone because an action of it is in doubt. */
export const needsAnswer = (paths: string[]) =>
  `Nobody knows whether ${paths.join(", ")} took effect. Open it to answer.`;

function why({ outcome, reason, in_doubt, incident }: Unmended) {
  if (outcome === "skipped" && in_doubt.length) return needsAnswer(in_doubt);
  if (!reason) return REASONS[outcome] ?? incident;
  return outcome === "skipped" || outcome === "stuck" ? inConsoleWords(reason) : reason;
}

const COLUMNS: Column<Unmended>[] = [
  {
    head: "Result",
    width: 120,
    cell: ({ outcome }) =>
      outcome === "stuck" ? <StatusBadge status="failed">Stuck</StatusBadge> : <StatusBadge status={outcome} />,
  },
  {
    head: "Why",
    cell: (each) => (
      <div className="row">
        <Link className="row-link clip" to={each.run ? links.run(each.run) : links.incident(each.incident)}>
          <span className="cause-message">{why(each)}</span>
        </Link>
      </div>
    ),
  },
  {
    head: "Incident",
    width: 110,
    end: true,
    minor: true,
    cell: (each) => <code className="muted">…{each.incident.slice(-8)}</code>,
  },
];

const isBusy = ({ state, counts }: Bulk) => counts.running > 0 || (state === "running" && counts.left > 0);

const inWords = ({ counts }: Bulk) =>
  COUNTS.filter(([key]) => counts[key])
    .map(([key, , word]) => `${counts[key].toLocaleString()} ${word}`)
    .join(", ");

/** One that was not started for a group may have incidents of any. */
const covers = (bulk: Bulk, { project, group }: Pick<Bulk, "project" | "group">) =>
  bulk.project === project && (!bulk.group || bulk.group === group);

function standing(bulk: Bulk): [StatusName, string] {
  const { state, counts, total, reason } = bulk;
  if (state === "stopped") return reason ? ["failed", "Stopped by itself"] : ["cancelled", "Stopped"];
  if (state === "running") return counts.running || counts.left ? ["running", "Running"] : ["waiting", "Waiting"];
  if (counts.mended === total) return ["completed", "Done"];
  return counts.mended ? ["warning", "Partly mended"] : ["failed", "Nothing mended"];
}

/**
 * Those under way, and one that has just stopped by itself while nobody may have been looking. A group's page leaves
 * out those of other groups.
 */
export function RunningBulks() {
  const query = { all: true };
  const { data: found } = useLive(["bulks"], () => data(http.GET("/api/v1/redrives", { params: { query } })), polled);
  const now = useNow();
  const { project = "", group } = useParams();
  const open = useGroups().data;
  const isNews = (bulk: Bulk) =>
    bulk.reason &&
    bulk === found?.items.findLast((later) => covers(later, bulk)) &&
    (open?.next || open?.items.some((each) => covers(bulk, each))) &&
    now - Date.parse(bulk.stopped_at ?? "") < HALT_SHOWN_MS;
  return found?.items
    .filter((bulk) => !group || covers(bulk, { project, group }))
    .filter((bulk) => bulk.state === "running" || isNews(bulk))
    .map((bulk) => (
      <Notice key={bulk.id} tone={bulk.reason || bulk.counts.failed ? "warn" : "busy"}>
        <p>
          A bulk redrive by {bulk.actor}{" "}
          {bulk.reason ? "has stopped by itself" : isBusy(bulk) ? "is under way" : "has runs that wait"}:{" "}
          <Link to={links.bulk(bulk.id)}>{inWords(bulk)}</Link> <ProjectTag of={bulk} />
        </p>
      </Notice>
    ));
}

function Outlook({ bulk: { state, counts, reason, keep_going, stopped_by, stopped_at } }: { bulk: Bulk }) {
  const rest = `${counted(counts.left, "incident")} that it had not reached ${counts.left === 1 ? "stays" : "stay"} open.`;
  if (reason)
    return (
      <Notice tone="warn">
        {inConsoleWords(reason)} {rest} Once the cause is mended, choose Redrive all again.
      </Notice>
    );
  if (state === "stopped")
    return (
      <p className="muted">
        {stopped_by} stopped it {stopped_at && <Ago at={stopped_at} />}. Runs that had begun go on. {rest}
      </p>
    );
  if (state === "done") return null;
  return (
    <p className="muted">
      {counts.left
        ? "It goes on if you leave this page, and after a restart of the server."
        : "Every incident has had its turn. The counts follow the runs that have not ended."}
      {counts.left > 0 &&
        !counts.mended &&
        !keep_going &&
        " It stops by itself if the first ten all fail again, and holds the rest back while those are being tried."}
    </p>
  );
}

function Results({ bulk }: { bulk: Bulk }) {
  const { counts, total, unmended } = bulk;
  return (
    <>
      <div className="sheet stack">
        <p>
          <strong>{counted(total, "incident")}</strong> <ProjectTag of={bulk} />{" "}
          <span className="muted">
            · started by {bulk.actor} <Ago at={bulk.started_at} />
            {bulk.group && (
              <>
                {" "}
                · <Link to={links.group(bulk.project, bulk.group)}>Its group</Link>
              </>
            )}
          </span>
        </p>
        <div className="shares" aria-hidden>
          {COUNTS.map(([key]) => (
            <span key={key} className={key} style={{ flexGrow: counts[key] }} />
          ))}
        </div>
        <div className="row wrap" role="status" aria-label="Counts">
          {COUNTS.filter(([key], at) => at < 4 || counts[key]).map(([key, status, word]) => (
            <span key={key} className={counts[key] ? undefined : "none"}>
              <StatusBadge status={status}>{`${counts[key].toLocaleString()} ${word}`}</StatusBadge>
            </span>
          ))}
        </div>
        <Outlook bulk={bulk} />
        {counts.failed + counts.waiting + counts.cancelled + counts.skipped > unmended.length && (
          <p className="muted">These are the first {unmended.length} that are not mended.</p>
        )}
      </div>
      {unmended.length > 0 && (
        <Table label="Not mended" rows={unmended} columns={COLUMNS} keyOf={(each) => each.incident} />
      )}
    </>
  );
}

export default function BulkPage() {
  const { id = "" } = useParams();
  const path = { id };
  const read = () => data(http.GET("/api/v1/redrives/{id}", { params: { path, query: { results: false } } }));
  const query = useLive(["bulk", id], read, {
    affectedBy: (_, bulk) => !bulk || !isBusy(bulk),
    poll: (bulk) => Boolean(bulk && isBusy(bulk)) && 400,
  });
  const stop = useChange(() => http.POST("/api/v1/redrives/{id}/stop", { params: { path } }));
  const [status, word] = query.data ? standing(query.data) : [];
  const stoppable = useCan("operator") && query.data?.state === "running" && query.data.counts.left > 0;
  return (
    <Page
      title="Bulk redrive"
      parent={{ label: "Inbox", to: "/" }}
      status={status && <StatusBadge status={status}>{word}</StatusBadge>}
      actions={
        stoppable && (
          <Button icon={Square} busy={stop.isPending} onClick={() => stop.mutate()}>
            Stop
          </Button>
        )
      }
    >
      <Refusal error={stop.error} />
      <Loaded query={query}>{(bulk) => <Results bulk={bulk} />}</Loaded>
    </Page>
  );
}
