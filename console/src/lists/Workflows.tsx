import { CirclePause, CirclePlay, Play, Workflow as WorkflowIcon } from "lucide-react";
import { type ComponentType, useState } from "react";
import { Link } from "react-router";
import { http, type Schemas } from "../api/client";
import { links, withQuery } from "../api/links";
import { useCan } from "../api/session";
import { NewWorkflowButton } from "../editor/NewWorkflow";
import { RunDialog } from "../start/RunDialog";
import { Button, type Column, Confirm, counted, Empty, Loaded, Page, StatusBadge, Table } from "../ui";
import { ProjectTag, useWorkflows } from "./projects";

type Workflow = Schemas["Workflow"] & { project: string };

interface DialogProps {
  workflow: Workflow;
  onClose: () => void;
}

function Pausing({ workflow: { project, id, paused }, onClose }: DialogProps) {
  const verb = paused ? "Unpause" : "Pause";
  const route = `/api/v1/projects/{project}/workflows/{workflow}/${paused ? "unpause" : "pause"}` as const;
  return (
    <Confirm
      title={`${verb} ${id}?`}
      project={project}
      verb={verb}
      onClose={onClose}
      request={() => http.POST(route, { params: { path: { project, workflow: id } } })}
    >
      <p>
        {paused
          ? "The runs that queued meanwhile will start. Redrive the missed incident of a schedule to run its slots."
          : "New runs will queue until it is unpaused, and a schedule's slots are kept. Runs that have begun go on."}
      </p>
    </Confirm>
  );
}

function Controls({ workflow }: { workflow: Workflow }) {
  const [open, setOpen] = useState<{ Dialog: ComponentType<DialogProps>; workflow: Workflow }>();
  const verb = workflow.paused ? "Unpause" : "Pause";
  return (
    <div className="controls row wrap">
      <Button
        variant="quiet"
        icon={workflow.paused ? CirclePlay : CirclePause}
        label={`${verb} ${workflow.id}`}
        onClick={() => setOpen({ Dialog: Pausing, workflow })}
      >
        {verb}
      </Button>
      <Button
        variant="quiet"
        icon={Play}
        label={`Run ${workflow.id}`}
        onClick={() => setOpen({ Dialog: RunDialog, workflow })}
      >
        Run
      </Button>
      {open && <open.Dialog workflow={open.workflow} onClose={() => setOpen(undefined)} />}
    </div>
  );
}

function Indicator({ workflow: { project, id, open_incidents: open } }: { workflow: Workflow }) {
  return (
    open > 0 && (
      <Link to={withQuery("/", { project, workflow: id })}>
        <StatusBadge status="open">{counted(open, "incident")}</StatusBadge>
      </Link>
    )
  );
}

function Runs({ workflow: { project, id } }: { workflow: Workflow }) {
  return (
    <span className="row">
      <Link to={links.trend(project, id)} aria-label={`Trend of ${id}`}>
        Trend
      </Link>
      ·<Link to={links.runsOf(project, id)}>All runs</Link>
    </span>
  );
}

const COLUMNS: Column<Workflow>[] = [
  {
    head: "Workflow",
    cell: (each) => (
      <>
        <div className="row">
          <Link className="row-link clip" to={links.workflow(each.project, each.id)}>
            {each.name}
          </Link>
          <ProjectTag of={each} />
          {each.paused && <StatusBadge status="paused" />}
          {!each.enabled && <StatusBadge status="disabled" />}
        </div>
        <div className="clip muted">
          <code>{each.id}</code> · {each.triggers.join(", ") || "on request"}
        </div>
        <div className="phone-only row wrap">
          <Indicator workflow={each} />
          <Runs workflow={each} />
        </div>
      </>
    ),
  },
  { head: "Open incidents", width: 170, minor: true, cell: (each) => <Indicator workflow={each} /> },
  {
    head: "Last run",
    width: 140,
    minor: true,
    cell: ({ last_run, last_status }) =>
      last_run && last_status ? (
        <Link to={links.run(last_run)}>
          <StatusBadge status={last_status} />
        </Link>
      ) : (
        <span className="muted">Never</span>
      ),
  },
  {
    head: "Runs",
    width: 140,
    minor: true,
    cell: (each) => <Runs workflow={each} />,
  },
];
const CONTROLS: Column<Workflow> = {
  head: "Actions",
  width: "30%",
  end: true,
  cell: (each) => <Controls workflow={each} />,
};

export default function Workflows() {
  const columns = useCan("operator") ? [...COLUMNS, CONTROLS] : COLUMNS;
  return (
    <Page title="Workflows" actions={<NewWorkflowButton />}>
      <Loaded query={useWorkflows()}>
        {(rows) =>
          rows.length ? (
            <Table label="Workflows" rows={rows} columns={columns} keyOf={(each) => `${each.project}/${each.id}`} />
          ) : (
            <Empty icon={WorkflowIcon} title="No workflows yet">
              <p>
                Each file in a project's <code>workflows</code> folder is one.
              </p>
            </Empty>
          )
        }
      </Loaded>
    </Page>
  );
}
