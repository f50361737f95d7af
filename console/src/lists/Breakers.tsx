import { Unplug } from "lucide-react";
import type { Schemas } from "../api/client";
import { useCan } from "../api/session";
import { Ago, type Column, Empty, Loaded, Page, StatusBadge, Table, useNow } from "../ui";
import { useProbe } from "./Probe";
import { ProjectTag, useBreakers } from "./projects";

type Breaker = Schemas["Breaker"] & { project: string };

function Calls({ breaker: { probe, probe_at } }: { breaker: Breaker }) {
  const now = useNow();
  if (!probe || !probe_at) return "Calls go through";
  if (probe === "under_way") return "Calls wait; one is probing the host";
  if (probe === "next_call" || Date.parse(probe_at) <= now) return "The next call goes through, as a probe";
  return (
    <>
      Calls wait; next probe <Ago at={probe_at} />
    </>
  );
}

const COLUMNS: Column<Breaker>[] = [
  { head: "State", width: 100, cell: (each) => <StatusBadge status={each.state} /> },
  {
    head: "Host",
    cell: (each) => (
      <>
        <div className="row">
          <strong className="clip">{each.host}</strong>
          <ProjectTag of={each} />
        </div>
        <div className="muted">
          <Calls breaker={each} />
        </div>
      </>
    ),
  },
  { head: "Failures in a row", width: 140, end: true, minor: true, cell: (each) => each.failures.toLocaleString() },
  { head: "Opened", width: 100, end: true, minor: true, cell: ({ opened_at }) => opened_at && <Ago at={opened_at} /> },
];

export default function Breakers() {
  const { button, notice } = useProbe();
  const columns = useCan("operator") ? [...COLUMNS, { head: "Actions", width: 146, end: true, cell: button }] : COLUMNS;
  return (
    <Page title="Breakers">
      {notice}
      <Loaded query={useBreakers()}>
        {(rows) =>
          rows.length ? (
            <Table label="Breakers" rows={rows} columns={columns} keyOf={(each) => `${each.project}/${each.host}`} />
          ) : (
            <Empty icon={Unplug} title="No circuit breakers">
              <p>
                A breaker holds calls back while a service keeps failing. Set <code>breaker: true</code> under{" "}
                <code>hosts</code> in mendflow.yaml.
              </p>
            </Empty>
          )
        }
      </Loaded>
    </Page>
  );
}
