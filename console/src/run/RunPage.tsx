import { useQuery, type UseQueryResult } from "@tanstack/react-query";
import { CircleDashed } from "lucide-react";
import { useEffect, useMemo, useState } from "react";
import { Link, useParams } from "react-router";
import { links } from "../api/links";
import { useCan } from "../api/session";
import { type Diagram, type Step, stepsOf, type Target, WorkflowGraph } from "../graph";
import { IncidentBar } from "../incidents/IncidentActions";
import { type Incident, stateOf } from "../incidents/state";
import {
  Ago,
  Button,
  CopyButton,
  counted,
  Empty,
  Labels,
  Loaded,
  Page,
  Refusal,
  StatusBadge,
  Tabs,
  Took,
  useAddress,
} from "../ui";
import { Controls } from "./Controls";
import { incidentFor, inLoops, placing, useRelatedIncidents } from "./incidents";
import { runMarks } from "./marks";
import { RunPanel, StepPanel } from "./panels";
import { diagramOf, mostUrgent, progressOf, type Run, useLongRun } from "./progress";
import { Related } from "./Related";
import { Keys, UnreadBar, Waiting } from "./Standing";
import { Timeline } from "./Timeline";

const PARENT = { label: "Activity", to: "/runs" };

const MOST_CHOICES = 200;

/** The names that these steps wait for, but for those that an expression computes. */
const messagesOf = (steps: (Step | undefined)[]) =>
  [...new Set(steps.flatMap((step) => step?.waits_for ?? []))].filter((name) => !/{{|\${/.test(name));

function IncidentChoice({
  all,
  shown,
  onChoose,
}: {
  all: Incident[];
  shown?: Incident;
  onChoose: (chosen?: Incident) => void;
}) {
  const open = all.filter(({ closed_at }) => !closed_at);
  const first = [...open, ...all.filter(({ closed_at }) => closed_at)].slice(0, MOST_CHOICES);
  return (
    <select
      className="input incident-choice"
      aria-label="Show an incident"
      value=""
      onChange={(event) => onChoose(all.find(({ id }) => id === event.target.value))}
    >
      <option value="">
        {counted(all.length, "incident")}, {open.length.toLocaleString()} open
      </option>
      {first.map((each) => (
        <option key={each.id} value={each.id} disabled={each === shown}>
          {each.path ?? each.error.type}: {stateOf(each)}
        </option>
      ))}
    </select>
  );
}

interface Props {
  run: Run;
  diagram: UseQueryResult<Diagram, unknown>;
  /** The read of the steps that `run` leaves out, once it has been asked for. */
  rest?: UseQueryResult<Run>;
  readRest: () => void;
}

function RunView({ run, diagram, rest, readRest }: Props) {
  const loading = Boolean(rest?.isPending);
  const [{ step: asked, view = "graph", panel, incident: named }, set] = useAddress();
  const operator = useCan("operator");
  const related = useRelatedIncidents(run);
  const incidents = useMemo(() => {
    const own = new Set(run.incidents.map(({ id }) => id));
    return [...run.incidents, ...related.filter(({ id }) => !own.has(id))];
  }, [run.incidents, related]);
  const progress = useMemo(() => progressOf(run, incidents), [run, incidents]);
  const drawn = useMemo(
    () => new Map((diagram.data ? stepsOf(diagram.data) : []).map((step) => [step.id, step])),
    [diagram.data],
  );
  const partlyRead = useMemo(() => (run.steps_left_out ? inLoops(drawn) : undefined), [run.steps_left_out, drawn]);
  const select = (step: string) => set({ step, panel: undefined, incident: undefined }, true);

  const selected = asked ? progress.all.find(({ key }) => key === asked) : progress.focus;
  const stepId = selected?.step.id ?? asked;
  const showsRun = panel === "run" || !stepId;
  const incident = incidents.find(({ id }) => id === named) ?? incidentFor(run, incidents, drawn, selected);
  // A confidential run, and one that an earlier version left waiting, has the names only in its definition.
  const waiting = progress.all.filter(({ status }) => status === "waiting").map(({ step }) => drawn.get(step.id));
  const awaited = run.awaited_messages?.length ? run.awaited_messages : messagesOf(waiting);

  function choose(target: Target) {
    const step =
      target.type === "step"
        ? target.step
        : target.type === "lane"
          ? (target.lane.steps[0] ?? target.owner)
          : undefined;
    const times = step && progress.byStep.get(step.id);
    if (step) select(times ? mostUrgent(times).key : step.id);
    else set({ panel: "run" }, true);
  }

  return (
    <Page
      title={diagram.data?.name ?? run.workflow}
      parent={PARENT}
      fill
      status={
        <>
          <StatusBadge status={run.stopping ?? run.status} />
          {run.is_dev && <span className="tag">test</span>}
          {diagram.data?.from_calls && (
            <span className="tag" title="Its graph shows the calls that its code has made">
              Python
            </span>
          )}
        </>
      }
      actions={operator && <Controls run={run} awaited={awaited} written={messagesOf([...drawn.values()])} />}
    >
      <div className="run-facts row wrap">
        <Link to={links.workflow(run.project, run.workflow)}>
          {run.project}/{run.workflow}
        </Link>
        <span className="row tight muted">
          <code>{run.id}</code>
          <CopyButton text={run.id} label="Copy the run's id" />
        </span>
        <span className="muted">
          <Ago at={run.started_at} /> · <Took of={run} />
        </span>
        <Labels of={run} to="/runs" />
        <Keys run={run} />
        {loading ? (
          <span className="tag">Loading the earlier steps…</span>
        ) : (
          run.steps_left_out && (
            <Button onClick={() => (rest ? rest.refetch() : readRest())}>
              Load {counted(run.steps_left_out, "earlier step")}
            </Button>
          )
        )}
        {incidents.length > (incident ? 1 : 0) && (
          <IncidentChoice
            all={incidents}
            shown={incident}
            onChoose={(to) => set({ incident: to?.id, step: (to && placing(run)(to)) ?? undefined }, true)}
          />
        )}
        <span className="row wrap page-actions">
          <Related run={run} />
        </span>
      </div>
      {run.steps_left_out && <Refusal error={rest?.error} />}
      {incident && <IncidentBar project={run.project} on={run.id} incident={incident} />}
      <Waiting run={run} awaited={awaited} />
      <UnreadBar run={run} to="?panel=run" />
      <div className="run" aria-busy={loading}>
        <section className="run-steps" aria-label="Steps">
          <Tabs
            label="How to show the steps"
            value={view}
            tabs={{ graph: "Graph", timeline: "Timeline" }}
            onChange={(to) => set({ view: to }, true)}
          />
          <div className="run-canvas">
            {view === "timeline" ? (
              <Timeline run={run} all={progress.all} selected={showsRun ? undefined : selected} select={select} />
            ) : (
              <Loaded query={diagram}>
                {(tree) => (
                  <WorkflowGraph
                    diagram={tree}
                    selected={showsRun ? [] : drawn.get(stepId)?.pointer}
                    onSelect={choose}
                    decorate={runMarks(progress, partlyRead)}
                  />
                )}
              </Loaded>
            )}
          </div>
        </section>
        <section className="run-panel" aria-label="Details">
          <Tabs<string>
            label="Details of"
            value={showsRun ? "run" : "step"}
            tabs={stepId ? { step: "Step", run: "Run" } : { run: "Run" }}
            onChange={(to) => set({ panel: to === "run" ? to : undefined }, true)}
          />
          <div
            key={showsRun ? "" : stepId}
            className="run-details stack"
            tabIndex={0}
            role="tabpanel"
            aria-label={showsRun ? "Run" : "Step"}
          >
            {showsRun ? (
              <RunPanel run={run} incidents={incidents} select={select} />
            ) : selected ? (
              <StepPanel
                id={run.id}
                detail={drawn.get(stepId)?.detail}
                occurrence={selected}
                times={progress.byStep.get(stepId) ?? []}
                partly={Boolean(run.steps_left_out)}
                select={select}
              />
            ) : rest && run.steps_left_out ? (
              <Loaded query={rest}>{() => null}</Loaded>
            ) : (
              <Empty icon={CircleDashed} title={`${stepId} ${run.ended_at ? "did not run" : "has not started"}`}>
                {drawn.get(stepId)?.detail}
              </Empty>
            )}
          </div>
        </section>
      </div>
    </Page>
  );
}

export default function RunPage() {
  const { id = "" } = useParams();
  const [{ step, view }] = useAddress();
  const [readInFull, setReadInFull] = useState<string>();
  const { query: run, rest } = useLongRun(
    id,
    // Any item may be what a waiting run waits for.
    ({ status, steps }) =>
      readInFull === id ||
      view === "timeline" ||
      status === "waiting" ||
      Boolean(step && !steps?.some(({ path }) => path === step.split("~")[0])),
  );
  if (rest && readInFull !== id) setReadInFull(id);
  const diagram = useQuery(diagramOf(id));
  const { refetch } = diagram;
  const called = diagram.data?.from_calls ? new Set(run.data?.steps?.map((step) => step.id)).size : 0;
  useEffect(() => {
    if (called) void refetch();
  }, [called, refetch]);
  if (run.data) return <RunView key={id} run={run.data} {...{ diagram, rest }} readRest={() => setReadInFull(id)} />;
  return (
    <Page title="Run" parent={PARENT}>
      <Loaded query={run}>{() => null}</Loaded>
    </Page>
  );
}
