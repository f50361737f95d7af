import { CalendarClock } from "lucide-react";
import { Link } from "react-router";
import { http, type Schemas } from "../api/client";
import { links, withQuery } from "../api/links";
import { useFromProjects } from "../api/live";
import { Ago, type Column, Empty, exactly, Loaded, Page, span, StatusBadge, Table } from "../ui";
import { ProjectTag } from "./projects";

type Schedule = Schemas["Schedule"] & { project: string };

function Missed({ schedule: { project, workflow, still_missed = 0, incidents = [] } }: { schedule: Schedule }) {
  const [only, other] = incidents;
  const to = only && !other ? links.incident(only) : withQuery("/", { project, workflow, kind: "missed" });
  return (
    still_missed > 0 && (
      <Link to={to}>
        <StatusBadge status="warning">{`${still_missed.toLocaleString()} missed`}</StatusBadge>
      </Link>
    )
  );
}

const COLUMNS: Column<Schedule>[] = [
  {
    head: "Workflow",
    cell: (each) => (
      <>
        <div className="row wrap">
          <Link className="row-link clip" to={links.runsOf(each.project, each.workflow)}>
            {each.workflow}
          </Link>
          <ProjectTag of={each} />
          {!each.enabled && <StatusBadge status="disabled" />}
          <Missed schedule={each} />
          {each.skipped > 0 && <span className="tag">{each.skipped.toLocaleString()} skipped so far</span>}
        </div>
        <div className="clip muted">
          {each.cron ? (
            <>
              <code>{each.cron}</code> · {each.timezone}
            </>
          ) : (
            `every ${span((each.every ?? 0) * 1000)}`
          )}
        </div>
        {each.next[0] && <div className="phone-only">Next: {exactly(each.next[0])}</div>}
      </>
    ),
  },
  { head: "On overlap", width: 110, minor: true, cell: (each) => each.overlap },
  { head: "Next time", width: 260, minor: true, cell: ({ next: [at] }) => at && exactly(at) },
  { head: "Due", width: 70, end: true, cell: ({ next: [at] }) => at && <Ago at={at} /> },
  {
    head: "Last run",
    width: 80,
    end: true,
    cell: ({ last_at }) => (last_at ? <Ago at={last_at} /> : <span className="muted">Never</span>),
  },
];

export default function Schedules() {
  const schedules = useFromProjects("schedules", (path) =>
    http.GET("/api/v1/projects/{project}/schedules", { params: { path } }),
  );
  return (
    <Page title="Schedules">
      <Loaded query={schedules}>
        {(rows) =>
          rows.length ? (
            <Table label="Schedules" rows={rows} columns={COLUMNS} keyOf={(_, at) => String(at)} />
          ) : (
            <Empty icon={CalendarClock} title="No schedules">
              <p>
                Give a workflow a <code>schedule</code> trigger, and its next times appear here.
              </p>
            </Empty>
          )
        }
      </Loaded>
    </Page>
  );
}
