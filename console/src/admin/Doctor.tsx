import { useQuery } from "@tanstack/react-query";
import { RotateCw } from "lucide-react";
import { Link } from "react-router";
import { data, http, type Schemas } from "../api/client";
import { withQuery } from "../api/links";
import { Ago, Button, type Column, counted, Loaded, StatusBadge, Table } from "../ui";

type Finding = Schemas["Diagnosis"];

const LEVELS = { error: ["failed", "Error"], warning: ["warning", "Warning"], ok: ["completed", "Fine"] } as const;
const rank = ({ level }: Finding) => Object.keys(LEVELS).indexOf(level);

// The commands that a remedy names, and where the console does the same.
const PLACES = [
  { command: "`mendflow secrets set", label: "Add it under Secrets", to: "/settings", tab: "secrets" },
  { command: "`mendflow drain`, which says why", label: "Send a test, to see why", to: "/settings", tab: "channels" },
  { command: "`mendflow incidents", label: "See the inbox", to: "/" },
  { command: "`mendflow unpause", label: "Unpause it under Workflows", to: "/workflows" },
  { command: "`mendflow check`", label: "Mend it under Workflows", to: "/workflows" },
];

/** What stands between backticks is code. */
const marked = (text: string) => text.split("`").map((part, at) => (at % 2 ? <code key={at}>{part}</code> : part));

function Remedy({ text, project }: { text: string; project: string }) {
  const place = PLACES.find(({ command }) => text.includes(command));
  return (
    <p className="prose muted">
      {place ? <Link to={withQuery(place.to, { tab: place.tab, project })}>{place.label}</Link> : marked(text)}
    </p>
  );
}

const columns = (project: string): Column<Finding>[] => [
  {
    head: "Level",
    width: 120,
    cell: ({ level }) => <StatusBadge status={LEVELS[level][0]}>{LEVELS[level][1]}</StatusBadge>,
  },
  {
    head: "Finding",
    cell: ({ check, message, remedy }) => (
      <>
        <p className="prose">
          <strong>{check}</strong> {marked(message)}
        </p>
        {remedy && <Remedy text={remedy} project={project} />}
      </>
    ),
  },
];

/** It examines the whole store, so it runs only when it is asked to. */
export function Doctor({ project }: { project: string }) {
  const query = useQuery({
    queryKey: ["doctor", project],
    queryFn: () => data(http.GET("/api/v1/projects/{project}/doctor", { params: { path: { project } } })),
    gcTime: 0,
    staleTime: Infinity,
  });
  const count = (level: Finding["level"]) =>
    counted(query.data?.items.filter((each) => each.level === level).length ?? 0, level);
  return (
    <Loaded query={query}>
      {({ items }) => (
        <>
          <div className="toolbar row wrap">
            <p className="grow">
              <span role="status">{query.isFetching ? "Examining…" : `${count("error")}, ${count("warning")}`}</span>{" "}
              <span className="muted">
                · examined <Ago at={new Date(query.dataUpdatedAt).toISOString()} />
              </span>
            </p>
            <Button icon={RotateCw} onClick={() => query.refetch({ cancelRefetch: false })}>
              Examine again
            </Button>
          </div>
          <Table
            label="Findings"
            rows={items.toSorted((a, b) => rank(a) - rank(b))}
            columns={columns(project)}
            keyOf={(_, at) => `${at}`}
          />
        </>
      )}
    </Loaded>
  );
}
