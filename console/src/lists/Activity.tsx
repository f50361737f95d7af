import { Activity as ActivityIcon, Pause, Play, SearchX } from "lucide-react";
import { useState } from "react";
import { Link, useNavigate } from "react-router";
import type { Schemas } from "../api/client";
import { inBytes } from "../api/json";
import { links, withQuery } from "../api/links";
import {
  Ago,
  Button,
  type Column,
  counted,
  Empty,
  Filter,
  Labels,
  Loaded,
  messageOfError,
  Page,
  Pager,
  SearchBox,
  StatusBadge,
  StatusIcon,
  Table,
  Took,
  useAddress,
} from "../ui";
import { PeriodFilter } from "./PeriodFilter";
import { ProjectFilter, ProjectTag, useWorkflows } from "./projects";
import { usePin, useRuns } from "./runs";

type Run = Schemas["Run"];

const STATUSES: Run["status"][] = [
  "failed",
  "warning",
  "completed",
  "running",
  "waiting",
  "queued",
  "cancelled",
  "terminated",
];

const briefly = (input: unknown) =>
  JSON.stringify(input)
    .replace(/{"\$omitted":(\d+)}/g, (_, bytes) => `(${inBytes(Number(bytes))})`)
    .slice(0, 200)
    .replace(/^{}$/, "");

/** The console shows only the end of an id, which a search finds. */
const placeOfId = (id: string) => (/^…?\w{8}$/.test(id) ? withQuery("/runs", { search: id.slice(-8) }) : links.run(id));

function Outcome({ run }: { run: Run }) {
  const error = run.error ?? run.errors[0];
  const input = <div className="clip muted mono">{briefly(run.input)}</div>;
  if (!error) return input;
  return (
    <>
      <div className="clip muted">
        {error.path && (
          <>
            <code>{error.path}</code> ·{" "}
          </>
        )}
        {run.error
          ? `${error.type}: ${messageOfError(error)}`
          : `${counted(run.errors.length, "error")} handled: ${error.type}`}
      </div>
      {input}
    </>
  );
}

const COLUMNS: Column<Run>[] = [
  { head: "Status", width: 140, minor: true, cell: (run) => <StatusBadge status={run.status} /> },
  {
    head: "Workflow",
    cell: (run) => (
      <>
        <div className="row">
          <span className="phone-only row">
            <StatusIcon status={run.status} />
            <span className="unseen">{run.status}</span>
          </span>
          <Link className="row-link clip" to={links.run(run.id)}>
            {run.workflow}
          </Link>
          <ProjectTag of={run} />
          {Object.entries({
            redrive: run.redrive_of,
            handler: run.error_handler_for,
            child: run.parent,
            test: run.is_dev,
          }).map(
            ([tag, has]) =>
              has && (
                <span key={tag} className="tag">
                  {tag}
                </span>
              ),
          )}
          {run.started_by && <span className="muted clip">by {run.started_by}</span>}
        </div>
        <Labels of={run} to="/runs" />
        <div className="phone-only">
          <Outcome run={run} />
        </div>
      </>
    ),
  },
  { head: "Error and input", width: "34%", minor: true, cell: (run) => <Outcome run={run} /> },
  { head: "Run", width: 100, minor: true, cell: (run) => <code className="muted">…{run.id.slice(-8)}</code> },
  { head: "Started", width: 84, end: true, cell: (run) => <Ago at={run.started_at} /> },
  { head: "Took", width: 90, end: true, minor: true, cell: (run) => <Took of={run} /> },
];

export default function Activity() {
  const [address] = useAddress();
  const { project, cursor } = address;
  const pin = usePin();
  const [paused, setPaused] = useState(false);
  const [pointing, setPointing] = useState(false); // rows must not move away under a click
  const held = paused || pointing;
  const navigate = useNavigate();
  const { data: workflows = [] } = useWorkflows();
  const { runs, count, readAgain } = useRuns(held, pin.until);
  const ids = new Set(workflows.filter((each) => !project || each.project === project).map((each) => each.id));

  function toggle() {
    setPaused(!paused && !pin.until);
    if (pin.until) pin.release();
    else if (paused) readAgain();
  }

  return (
    <Page
      title="Activity"
      status={
        <>
          <span className="muted" role="status">
            {count}
          </span>
          {(held || pin.until) && (
            <span className="tag">
              {paused ? "paused" : pin.until ? "as you left it, without newer runs" : "held while you point at it"}
            </span>
          )}
          {address.search && !held && !pin.until && <span className="tag wide-only">search again for newer runs</span>}
        </>
      }
      actions={
        <>
          {" "}
          <form className="wide-only" action={(form) => navigate(placeOfId(String(form.get("id")).trim()))}>
            <input
              className="input"
              name="id"
              required
              aria-label="Go to a run by its id"
              placeholder="Go to run id"
              autoComplete="off"
            />
          </form>
          <Button icon={paused || pin.until ? Play : Pause} onClick={toggle}>
            {paused || pin.until ? "Resume updates" : "Pause updates"}
          </Button>
        </>
      }
    >
      <div className="toolbar row wrap">
        <SearchBox name="search" label="Search runs" hint="Search runs" />
        <SearchBox name="label" label="Label" hint="Label, as order=A1" />
        <ProjectFilter />
        <Filter name="workflow" label="Workflow" any="All workflows" options={[...ids].map((id) => [id, id])} />
        <Filter name="status" label="Status" any="Any status" options={STATUSES.map((each) => [each, each])} />
        <PeriodFilter />
        <Filter
          name="dev"
          label="Test runs"
          any="With test runs"
          options={[
            ["false", "No test runs"],
            ["true", "Only test runs"],
          ]}
        />
      </div>
      <Loaded query={runs}>
        {({ items, next }) =>
          items.length ? (
            <>
              <div
                onPointerMove={(event) => setPointing(event.pointerType === "mouse")}
                onPointerLeave={() => {
                  setPointing(false);
                  if (!paused && !address.search) readAgain();
                }}
                onClickCapture={() => cursor ?? pin.leave(items)}
              >
                <Table label="Runs" rows={items} columns={COLUMNS} keyOf={(run) => run.id} />
              </div>
              <Pager next={next} />
            </>
          ) : Object.keys(address).length ? (
            <Empty icon={SearchX} title="No run matches these filters">
              <Link className="button" to="/runs">
                Clear the filters
              </Link>
            </Empty>
          ) : (
            <Empty icon={ActivityIcon} title="Nothing has run yet">
              <p>
                Runs appear here as they start. Start one from <Link to="/workflows">Workflows</Link>.
              </p>
            </Empty>
          )
        }
      </Loaded>
    </Page>
  );
}
