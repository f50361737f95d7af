import { Database, SearchX } from "lucide-react";
import { Link, useLocation, useParams } from "react-router";
import { data, http, type Schemas } from "../api/client";
import { withQuery } from "../api/links";
import { polled, useLive } from "../api/live";
import { type Column, Dialog, Empty, JsonView, Loaded, Page, Pager, SearchBox, Table, useAddress } from "../ui";

export default function Records() {
  const { project = "", table = "" } = useParams();
  const [{ cursor, key, begins, field }, set] = useAddress();
  const state: unknown = useLocation().state; // the way back through the pages
  const query = { table, cursor, key: begins, field };
  const records = useLive(
    ["records", project, query],
    () => data(http.GET("/api/v1/projects/{project}/records", { params: { path: { project }, query } })),
    field ? { affectedBy: () => false } : polled, // a look-up by field may read the whole table
  );
  const opened = records.data?.items.find((record) => record.key === key);
  const columns: Column<Schemas["Record"]>[] = [
    {
      head: "Key",
      width: "28%",
      cell: (each) => (
        <div className="row">
          <Link
            className="row-link clip mono"
            to={withQuery("", { cursor, begins, field, key: each.key })}
            state={state}
          >
            {each.key}
          </Link>
        </div>
      ),
    },
    { head: "Data", cell: (each) => <div className="clip mono muted">{JSON.stringify(each.data).slice(0, 300)}</div> },
  ];
  return (
    <Page title={table} parent={{ label: "Tables", to: "/tables" }}>
      <div className="toolbar row wrap">
        <SearchBox name="begins" label="Key" hint="Key, or its beginning" />
        <SearchBox name="field" label="Field" hint="Field, as plan=free" />
      </div>
      <Loaded query={records}>
        {({ items, next }) => (
          <>
            {items.length ? (
              <Table label="Records" rows={items} columns={columns} keyOf={(each) => each.key} />
            ) : begins || field ? (
              <Empty icon={SearchX} title="No record matches">
                <p>Letter case counts, and a field must have the whole value.</p>
              </Empty>
            ) : (
              <Empty icon={Database} title="No records" />
            )}
            <Pager next={next} />
          </>
        )}
      </Loaded>
      {opened && (
        <Dialog title={opened.key} wide onClose={() => set({ cursor, key: undefined }, true, state)}>
          <JsonView label="Data" value={opened.data} />
        </Dialog>
      )}
    </Page>
  );
}
