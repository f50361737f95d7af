import { useQuery, type UseQueryResult } from "@tanstack/react-query";
import { CircleDashed } from "lucide-react";
import { useEffect, useMemo } from "react";
import { Link, useParams } from "react-router";
import { links } from "../api/links";
import { useCan } from "../api/session";
import { type Diagram, stepsOf, type Target, WorkflowGraph } from "../graph";
import { IncidentBar } from "../incidents/IncidentActions";
import {
  Ago,
  CopyButton,
  counted,
  Empty,
  Labels,
  Loaded,
  Loading,
  Page,
  StatusBadge,
  Tabs,
  Took,
  useAddress,
} from "../ui";
import { Controls } from "./Controls";
import { runMarks } from "./marks";
import { RunPanel, StepPanel } from "./panels";
import { diagramOf, mostUrgent, progressOf, type Run, useRun, useWholeRun } from "./progress";
import { Related } from "./Related";
import { Timeline } from "./Timeline";

const PARENT = { label: "Activity", to: "/runs" };

/** A redrive that has mended its incident says so. */
function Mended({ run, earlier }: { run: Run; earlier: string }) {
  const resolved = useRun(earlier, 0).data?.incidents.filter(({ state }) => state === "resolved");
  return resolved?.length === 1 && resolved[0] && <IncidentBar project={run.project} incident={resolved[0]} />;
}

function RunView({ run, partial, diagram }: { run: Run; partial: boolean; diagram: UseQueryResult<Diagram, unknown> }) {
  const [{ step: asked, view = "graph", panel }, set] = useAddress();
  const operator = useCan("operator");
  const progress = useMemo(() => progressOf(run), [run]);
  const drawn = useMemo(
    () => new Map((diagram.data ? stepsOf(diagram.data) : []).map((step) => [step.id, step])),
    [diagram.data],
  );
  const select = (step: string) => set({ step, panel: undefined }, true);

  const selected = asked ? progress.all.find(({ key }) => key === asked) : progress.focus;
  const stepId = selected?.step.id ?? asked;
  const showsRun = panel === "run" || !stepId;
  const incident =
    run.incidents.find(({ path }) => path === selected?.step.path) ??
    run.incidents.find(({ closed_at }) => !closed_at) ??
    run.incidents[0];
  const expected = progress.all
    .filter(({ status }) => status === "waiting")
    .map(({ step }) => drawn.get(step.id)?.waits_for)
    .find(Boolean);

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
          <StatusBadge status={run.status} />
          {run.is_dev && <span className="tag">test</span>}
        </>
      }
      actions={operator && !run.ended_at && <Controls id={run.id} expected={expected ?? undefined} />}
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
        {partial && <span className="tag">Loading the earlier steps…</span>}
        {run.incidents.length > 1 && (
          <span className="muted">{counted(run.incidents.length, "incident")}; each shows with its step</span>
        )}
        <span className="row wrap page-actions">
          <Related run={run} />
        </span>
      </div>
      {incident ? (
        <IncidentBar project={run.project} key={incident.id} incident={incident} />
      ) : (
        run.redrive_of && run.status === "completed" && <Mended run={run} earlier={run.redrive_of} />
      )}
      <div className="run" aria-busy={partial}>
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
                    decorate={runMarks(progress)}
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
              <RunPanel run={run} select={select} />
            ) : selected ? (
              <StepPanel
                id={run.id}
                detail={drawn.get(stepId)?.detail}
                occurrence={selected}
                times={progress.byStep.get(stepId) ?? []}
                select={select}
              />
            ) : partial ? (
              <Loading />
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
  const { query: run, partial } = useWholeRun(id);
  const diagram = useQuery(diagramOf(id));
  const { refetch } = diagram;
  const called = diagram.data?.from_calls ? new Set(run.data?.steps?.map((step) => step.id)).size : 0;
  useEffect(() => {
    if (called) void refetch();
  }, [called, refetch]);
  if (run.data) return <RunView key={id} partial={partial} run={run.data} diagram={diagram} />;
  return (
    <Page title="Run" parent={PARENT}>
      <Loaded query={run}>{() => null}</Loaded>
    </Page>
  );
}
