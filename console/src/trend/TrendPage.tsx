import "./trend.css";

import { ChartColumn, Play } from "lucide-react";
import { useState } from "react";
import { Link, useNavigate, useParams } from "react-router";
import { data, http, type Schemas } from "../api/client";
import { links, withQuery } from "../api/links";
import { useLive } from "../api/live";
import { useCan } from "../api/session";
import { RunDialog } from "../start/RunDialog";
import { Button, type Column, counted, Empty, exactly, Loaded, Page, span, Table, Tabs, useAddress } from "../ui";
import { Chart, type Series } from "./Chart";
import { holds, type Period, queryOf, type Range, RANGES, when } from "./periods";

type Path = { project: string; workflow: string };
type Counts = Pick<Period, "runs" | "failed" | "parked">;

const VIEWS = { charts: "Charts", table: "Table" };
const COUNTS: Series[] = [
  { name: "All runs", tone: "soft", of: (each) => each.runs },
  { name: "Parked work", tone: "warn", of: (each) => each.failed + each.parked },
  { name: "Failed", tone: "bad", of: (each) => each.failed },
];
const DURATIONS: Series[] = [
  { name: "95th percentile", tone: "soft", of: (each) => each.p95 },
  { name: "Median", tone: "busy", of: (each) => each.median },
];
const COMPACT = new Intl.NumberFormat(undefined, { notation: "compact" });
const SHARE = new Intl.NumberFormat(undefined, { style: "percent", maximumSignificantDigits: 3 });

/** The next round number whose half is whole too. */
function roundUp(peak: number) {
  const unit = 10 ** Math.floor(Math.log10(Math.max(peak, 1)));
  return 2 * unit * Math.max(1, Math.ceil(peak / (2 * unit)));
}

function roundUpSeconds(peak: number) {
  const unit = [86_400, 3600, 60, 1].find((each) => peak >= 2 * each) ?? 0.001;
  return unit * roundUp(peak / unit);
}

const took = (seconds: number | null) => (seconds === null ? "–" : span(seconds * 1000));
const sum = (spans: Counts[], of: (counts: Counts) => number) => spans.reduce((all, each) => all + of(each), 0);
const runsIn = (path: Path, times: { since: string; until?: string }, status?: string) =>
  withQuery("/runs", { ...path, since: times.since, until: times.until, status, dev: "false" });

function Figures({ path, trend }: { path: Path; trend: Schemas["Trend"] }) {
  const linked = (period: Period, count: number, status?: string) =>
    count ? <Link to={runsIn(path, period, status)}>{count.toLocaleString()}</Link> : 0;
  const changed = (period: Period) => trend.changes.some((each) => each.previous && holds(period, each));
  const columns: Column<Period>[] = [
    {
      head: "From",
      cell: (each) => (
        <div className="row wrap">
          {when(each.since)}
          {changed(each) && <span className="tag">changed</span>}
        </div>
      ),
    },
    { head: "Runs", width: "16%", end: true, cell: (each) => linked(each, each.runs) },
    { head: "Failed", width: "16%", end: true, cell: (each) => linked(each, each.failed, "failed") },
    { head: "Parked", width: "12%", end: true, minor: true, cell: (each) => linked(each, each.parked, "warning") },
    { head: "Median", width: "17%", end: true, cell: (each) => took(each.median) },
    { head: "95th", width: "17%", end: true, cell: (each) => took(each.p95) },
  ];
  return <Table label="Runs by period" rows={trend.periods.toReversed()} columns={columns} keyOf={(it) => it.since} />;
}

function Charts({ path, range, trend }: { path: Path; range: Range; trend: Schemas["Trend"] }) {
  const navigate = useNavigate();
  const { periods } = trend;
  const [runs, failed] = [sum(periods, (each) => each.runs), sum(periods, (each) => each.failed)];
  const changes = trend.changes.filter((each) => each.previous);
  const shared = { range, periods, changes, onOpen: (period: Period) => void navigate(runsIn(path, period)) };
  const more = "The tab Table has the figures.";
  if (!runs) return <Empty icon={ChartColumn} title="No runs in this time" />;
  return (
    <>
      <Chart
        title={`${counted(runs, "run")}, ${failed.toLocaleString()} failed`}
        summary={`Runs and failures by period, with ${counted(changes.length, "change")} of the definition. ${more}`}
        series={COUNTS}
        topFor={roundUp}
        spell={COMPACT.format}
        describe={(it) => `${when(it.since)}: ${counted(it.runs, "run")}, ${it.failed} failed, ${it.parked} parked`}
        {...shared}
      />
      <Chart
        title="Duration"
        summary={`Durations by period, of up to ${took(Math.max(...periods.map(({ p95 }) => p95 ?? 0)))}. ${more}`}
        series={DURATIONS}
        topFor={roundUpSeconds}
        spell={took}
        describe={(it) => `${when(it.since)}: median ${took(it.median)}, 95th percentile ${took(it.p95)}`}
        {...shared}
      />
    </>
  );
}

function fared({ runs, failed, parked }: Counts) {
  if (!runs) return "no runs";
  const share = failed ? ` (${SHARE.format(failed / runs)})` : "";
  const parking = parked ? `, ${parked.toLocaleString()} parked work` : "";
  return `${failed.toLocaleString()} of ${counted(runs, "run")} failed${share}${parking}`;
}

function Notes({ path, trend: { periods, kept_since, ...trend } }: { path: Path; trend: Schemas["Trend"] }) {
  const changes = trend.changes.filter((each) => each.previous);
  const before = (name: keyof Counts) => sum(periods, (each) => each[name]) - sum(changes, (each) => each[name]);
  return (
    <section className="trend-notes stack" aria-label="Changes of the definition">
      <h2>Changes of the definition</h2>
      {changes.length ? (
        <>
          <p>
            Before the first: {fared({ runs: before("runs"), failed: before("failed"), parked: before("parked") })}.
          </p>
          <ol>
            {changes.map(({ at, version, previous, ...counts }) => (
              <li key={at}>
                {exactly(at)}: <code>{previous?.slice(0, 8)}</code> became <code>{version.slice(0, 8)}</code>. With it,{" "}
                <strong>{fared(counts)}</strong> ·{" "}
                <Link to={runsIn(path, { since: at }, "failed")}>Failed runs since</Link>
              </li>
            ))}
          </ol>
        </>
      ) : (
        <p className="muted">None in this time.</p>
      )}
      <p className="hint">
        A run counts where it started, and test runs are left out. A change of Python code alone is not marked.
        {periods.some(({ sampled }) => sampled) && " In busy periods, durations are those of a random sample."}
        {periods.some(({ until }) => Date.parse(until) < Date.parse(kept_since)) &&
          ` Retention removes the runs from before ${when(kept_since)}.`}
      </p>
    </section>
  );
}

export default function TrendPage() {
  const { project = "", workflow = "" } = useParams();
  const path = { project, workflow };
  const [address, set] = useAddress();
  const range = Object.hasOwn(RANGES, address.range ?? "") ? (address.range as Range) : "day";
  const view = address.view === "table" ? "table" : "charts";
  const [running, setRunning] = useState(false);
  const trend = useLive(
    ["trend", path, range],
    () =>
      data(
        http.GET("/api/v1/projects/{project}/workflows/{workflow}/trend", { params: { path, query: queryOf(range) } }),
      ),
    { affectedBy: (event) => event.workflow === workflow, poll: () => 30_000 },
  );
  const actions = (
    <>
      <Link className="button" to={links.workflow(project, workflow)}>
        Definition
      </Link>
      <Link className="button" to={links.runsOf(project, workflow)}>
        All runs
      </Link>
      {useCan("operator") && (
        <Button icon={Play} onClick={() => setRunning(true)}>
          Run…
        </Button>
      )}
    </>
  );
  return (
    <Page title={workflow} parent={{ label: "Workflows", to: "/workflows" }} actions={actions}>
      <div className="toolbar trend-toolbar row wrap">
        <Tabs label="View" tabs={VIEWS} value={view} onChange={(view) => set({ view }, true)} />
        <select className="input" aria-label="Time" value={range} onChange={(it) => set({ range: it.target.value })}>
          {Object.entries(RANGES).map(([name, { label }]) => (
            <option key={name} value={name}>
              {label}
            </option>
          ))}
        </select>
      </div>
      <Loaded query={trend}>
        {(trend) => (
          <div role="tabpanel" aria-label={VIEWS[view]}>
            {view === "table" ? <Figures {...{ path, trend }} /> : <Charts {...{ path, range, trend }} />}
            <Notes {...{ path, trend }} />
          </div>
        )}
      </Loaded>
      {running && <RunDialog workflow={{ project, id: workflow }} onClose={() => setRunning(false)} />}
    </Page>
  );
}
