import { SearchX } from "lucide-react";
import { data, http } from "../api/client";
import { ofIncidents, useLive } from "../api/live";
import { Empty, Loaded, Pager, Table, useAddress } from "../ui";
import { COLUMNS } from "./GroupPage";
import type { Incident } from "./IncidentActions";

/** The incidents that have a label. They are listed one by one, as a group has no labels. */
export function LabelledIncidents({ label }: { label: string }) {
  const [{ project, workflow, kind, all, cursor }] = useAddress();
  const query = { project, workflow, cursor, kind: kind as Incident["kind"], all: Boolean(all), label: [label] };
  const incidents = useLive(
    ["incidents", query],
    () => data(http.GET("/api/v1/incidents", { params: { query } })),
    ofIncidents,
  );
  return (
    <Loaded query={incidents}>
      {({ items, next }) => (
        <>
          {items.length ? (
            <Table label="Incidents" rows={items} columns={COLUMNS} keyOf={(each) => each.id} />
          ) : (
            <Empty icon={SearchX} title="No incident has this label" />
          )}
          <Pager next={next} />
        </>
      )}
    </Loaded>
  );
}
