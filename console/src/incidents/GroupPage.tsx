import { CircleCheck, RotateCw } from "lucide-react";
import { useState } from "react";
import { Link, useParams } from "react-router";
import { data, http } from "../api/client";
import { links } from "../api/links";
import { ofIncidents, useLive } from "../api/live";
import { useCan } from "../api/session";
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
  messageOfGroup,
  Page,
  Pager,
  Table,
  useAddress,
} from "../ui";
import { BulkDialog } from "./BulkDialog";
import { RunningBulks } from "./BulkPage";
import { GiveUpAll } from "./GiveUpAll";
import { type Group, Trend, useGroups } from "./groups";
import { type Incident, IncidentActions, IncidentState, isRedrivable, placeOf } from "./IncidentActions";
import { TriageBar } from "./Triage";

export const COLUMNS: Column<Incident>[] = [
  { head: "State", width: 116, cell: (each) => <IncidentState incident={each} /> },
  {
    head: "Incident",
    cell: (each) => (
      <>
        <div className="row">
          <Link className="row-link clip" to={placeOf(each)}>
            {each.path && <code>{each.path} </code>}
            <span className="cause-message">{messageOfError(each.error)}</span>
          </Link>
        </div>
        <Labels of={each} to="/" />
      </>
    ),
  },
  { head: "Run", width: 100, minor: true, cell: ({ run }) => run && <code className="muted">…{run.slice(-8)}</code> },
  { head: "Opened", width: 88, end: true, cell: (each) => <Ago at={each.created_at} /> },
];
const ACTIONS: Column<Incident> = {
  head: "Actions",
  width: 230,
  end: true,
  minor: true,
  cell: (each) => <IncidentActions incident={each} compact />,
};

function Summary({ group }: { group: Group }) {
  return (
    <div className="group-summary row wrap">
      <div className="grow stack tight">
        <p className="prose clamped">{messageOfGroup(group)}</p>
        <p className="muted">
          {counted(group.count, "open incident")} of{" "}
          <Link to={links.workflow(group.project, group.workflow)}>{group.workflow}</Link>
          {group.step && (
            <>
              {" "}
              at <code>{group.step}</code>
            </>
          )}{" "}
          · first <Ago at={group.first_at} /> · latest <Ago at={group.last_at} />
          {group.workflow && (
            <>
              {" "}
              · <Link to={links.trend(group.project, group.workflow)}>the workflow's trend</Link>
            </>
          )}
        </p>
      </div>
      <div className="stack tight">
        <Trend hours={group.trend} />
        <span className="hint">Last 24 hours</span>
      </div>
    </div>
  );
}

export default function GroupPage() {
  const { project = "", group = "" } = useParams();
  const [{ all, cursor }] = useAddress();
  const [asking, setAsking] = useState(false);
  const operator = useCan("operator");
  const summary = useGroups().data?.items.find((each) => each.group === group && each.project === project);
  const query = { project, group, cursor, all: Boolean(all) };
  const incidents = useLive(
    ["incidents", query],
    () => data(http.GET("/api/v1/incidents", { params: { query } })),
    ofIncidents,
  );
  const first = incidents.data?.items[0];
  const redrivable = first && isRedrivable(first) && !first.undo_failed && (summary || !first.closed_at);
  return (
    <Page
      title={summary?.type ?? first?.error.type ?? "Incidents"}
      parent={{ label: "Inbox", to: "/" }}
      actions={
        <>
          <Filter name="all" label="State" any="Open" options={[["true", "Open and closed"]]} />
          {operator && redrivable && (
            <Button variant="primary" icon={RotateCw} onClick={() => setAsking(true)}>
              Redrive all…
            </Button>
          )}
          {operator && <GiveUpAll group={summary} />}
        </>
      }
    >
      {summary && <Summary group={summary} />}
      {summary && <TriageBar group={summary} />}
      <RunningBulks />
      <Loaded query={incidents}>
        {({ items, next }) => (
          <>
            {items.length ? (
              <Table
                label="Incidents"
                rows={items}
                columns={operator ? [...COLUMNS, ACTIONS] : COLUMNS}
                keyOf={(each) => each.id}
              />
            ) : (
              <Empty icon={CircleCheck} tone="good" title="Nothing is open in this group">
                <Link className="button" to="/">
                  Back to the inbox
                </Link>
              </Empty>
            )}
            <Pager next={next} />
          </>
        )}
      </Loaded>
      {asking && <BulkDialog project={project} group={group} count={summary?.count} onClose={() => setAsking(false)} />}
    </Page>
  );
}
