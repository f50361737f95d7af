import { ScrollText } from "lucide-react";
import { Link } from "react-router";
import { data, http, type Schemas } from "../api/client";
import { links } from "../api/links";
import { polled, useLive } from "../api/live";
import { Ago, type Column, Empty, Loaded, Pager, SearchBox, Table, useAddress } from "../ui";

type Entry = Schemas["AuditEntry"];

const LONGEST_DETAILS = 300;

function placeOf(project: string, { action, subject }: Entry) {
  if (["redrive", "rollback", "settle", "dismiss"].includes(action)) return links.incident(subject);
  if (["message", "cancel", "terminate"].includes(action)) return links.run(subject);
  if (["take", "release", "note", "mute", "unmute"].includes(action)) return links.group(project, subject);
  return action.endsWith("bulk redrive") ? links.bulk(subject) : undefined;
}

function detailsOf({ details }: Entry) {
  const text = Object.entries(details && typeof details === "object" ? details : { details })
    .map(([name, value]) => [name, typeof value === "string" ? value : JSON.stringify(value)])
    .filter(([, value]) => !["null", "{}", "[]", "false"].includes(value ?? "null"))
    .map((pair) => pair.join(": "))
    .join(" · ");
  return text.length > LONGEST_DETAILS ? `${text.slice(0, LONGEST_DETAILS)}…` : text;
}

const columns = (project: string): Column<Entry>[] => [
  { head: "When", width: 90, cell: ({ at }) => <Ago at={at} /> },
  { head: "Who", width: "22%", cell: ({ actor }) => <span className="prose">{actor}</span> },
  {
    head: "What",
    cell: (entry) => {
      const to = placeOf(project, entry);
      const subject = <code>{entry.subject}</code>;
      return (
        <>
          <p className="prose">
            <strong>{entry.action.replaceAll("_", " ")}</strong> {to ? <Link to={to}>{subject}</Link> : subject}
          </p>
          <p className="prose muted">{detailsOf(entry)}</p>
        </>
      );
    },
  },
];

export function Audit({ project }: { project: string }) {
  const [{ subject, cursor }] = useAddress();
  const params = { path: { project }, query: { subject, cursor } };
  const query = useLive(
    ["audit log", params],
    () => data(http.GET("/api/v1/projects/{project}/audit", { params })),
    polled,
  );
  return (
    <>
      <div className="toolbar row wrap">
        <SearchBox name="subject" label="Subject" hint="A whole id or name" />
        <p className="grow muted">
          Who did what, newest first. Tokens and sign-ins are under the server's first project.
        </p>
      </div>
      <Loaded query={query}>
        {({ items, next }) => (
          <>
            {items.length ? (
              <Table label="Audit log" rows={items} columns={columns(project)} keyOf={({ id }) => id} />
            ) : (
              <Empty icon={ScrollText} title={subject ? "No entry has this subject" : "Nothing is on record yet"} />
            )}
            <Pager next={next} />
          </>
        )}
      </Loaded>
    </>
  );
}
