import { CircleCheck } from "lucide-react";
import { Link } from "react-router";
import { links } from "../api/links";
import { ProjectFilter, ProjectTag } from "../lists/projects";
import {
  Ago,
  type Column,
  counted,
  Empty,
  Filter,
  Loaded,
  messageOfGroup,
  Page,
  Pager,
  SearchBox,
  Table,
  useAddress,
} from "../ui";
import { RunningBulks } from "./BulkPage";
import { type Group, KINDS, total, Trend, useGroups } from "./groups";
import { LabelledIncidents } from "./LabelledIncidents";
import { TriageLine } from "./Triage";

const columns = (all: boolean): Column<Group>[] => [
  {
    head: "Cause",
    cell: (group) => (
      <>
        <div className="row">
          <Link className="row-link clip" to={links.group(group.project, group.group) + (all ? "?all=true" : "")}>
            <strong>{group.type}</strong> <span className="cause-message">{messageOfGroup(group)}</span>
          </Link>
        </div>
        <div className="row muted">
          <span className="clip">
            {group.workflow}
            {group.step && (
              <>
                {" "}
                › <code>{group.step}</code>
              </>
            )}
          </span>
          <span className="tag">{KINDS[group.kind]}</span>
          <ProjectTag of={group} />
        </div>
        <TriageLine group={group} />
      </>
    ),
  },
  { head: "Last 24 hours", width: 150, minor: true, cell: (group) => <Trend hours={group.trend} /> },
  { head: "Count", width: 68, end: true, cell: (group) => <strong>{group.count.toLocaleString()}</strong> },
  {
    head: "First",
    width: 90,
    end: true,
    minor: true,
    cell: (group) => (
      <span className="muted">
        <Ago at={group.first_at} />
      </span>
    ),
  },
  { head: "Latest", width: 80, end: true, cell: (group) => <Ago at={group.last_at} /> },
];

export default function Inbox() {
  const [{ project, workflow, kind, all, cursor, order, label }] = useAddress();
  const groups = useGroups({ all: Boolean(all), cursor: label ? undefined : cursor });
  const every = groups.data?.items ?? [];
  const shown = every.filter(
    (each) =>
      each.project === (project ?? each.project) &&
      each.workflow === (workflow ?? each.workflow) &&
      each.kind === (kind ?? each.kind),
  );
  if (order) shown.sort((a, b) => Date.parse(b.last_at) - Date.parse(a.last_at));
  const workflows = [...new Set(every.map((each) => each.workflow))].sort();
  const summary = `${counted(total(shown), "incident")} in ${counted(shown.length, "group")}${groups.data?.next || cursor ? " on this page" : ""}`;
  return (
    <Page title="Inbox" status={!label && shown.length > 0 && <span className="muted">{summary}</span>}>
      <div className="toolbar row wrap">
        <SearchBox name="label" label="Label" hint="Label, as order=A1" />
        <ProjectFilter />
        <Filter name="workflow" label="Workflow" any="All workflows" options={workflows.map((id) => [id, id])} />
        <Filter name="kind" label="Kind" any="Any kind" options={Object.entries(KINDS)} />
        <Filter name="all" label="State" any="Open" options={[["true", "Open and closed"]]} />
        {!label && <Filter name="order" label="Order" any="Largest first" options={[["latest", "Latest first"]]} />}
      </div>
      <RunningBulks />
      {label ? (
        <LabelledIncidents label={label} />
      ) : (
        <Loaded query={groups}>
          {({ next }) => (
            <>
              {shown.length ? (
                <Table
                  label="Incident groups"
                  rows={shown}
                  columns={columns(Boolean(all))}
                  keyOf={(each) => `${each.project}/${each.group}`}
                />
              ) : every.length ? (
                <Empty icon={CircleCheck} title="No incident matches these filters">
                  <Link className="button" to="/">
                    Clear the filters
                  </Link>
                </Empty>
              ) : (
                <Empty icon={CircleCheck} tone="good" title="Nothing needs you">
                  <p>
                    Failed runs, parked work and missed schedules land here, grouped by cause.{" "}
                    <Link to="/runs">See what is running</Link>.
                  </p>
                </Empty>
              )}
              <Pager next={next} />
            </>
          )}
        </Loaded>
      )}
    </Page>
  );
}
