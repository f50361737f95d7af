import { useQuery } from "@tanstack/react-query";
import { RotateCw } from "lucide-react";
import { Link } from "react-router";
import { data, http, type Schemas } from "../api/client";
import { links, withQuery, workflowIn } from "../api/links";
import { Ago, Button, type Column, counted, Loaded, Sentence, StatusBadge, Table } from "../ui";

type Finding = Schemas["Diagnosis"];

const LEVELS = { error: ["failed", "Error"], warning: ["warning", "Warning"], ok: ["completed", "Fine"] } as const;
const rank = ({ level }: Finding) => Object.keys(LEVELS).indexOf(level);

// What a remedy says, and where the console does the same.
const PLACES = [
  { words: "`mendflow secrets set", label: "Add it under Secrets", to: "/settings", tab: "secrets" },
  { words: "`mendflow drain`, which says why", label: "Send a test, to see why", to: "/settings", tab: "channels" },
  { words: "`mendflow incidents", label: "See the inbox", to: "/" },
  { words: "`mendflow unpause", label: "Unpause it under Workflows", to: "/workflows" },
  { words: "`mendflow check`", label: "Mend it under Workflows", to: "/workflows" },
  { words: "when a probe succeeds", label: "Probe it under Breakers, once the service is back", to: "/breakers" },
];

function Remedy({ finding: { check, message, remedy }, project }: { finding: Finding; project: string }) {
  const workflow = check === "definitions" && workflowIn(message.split(":")[0] ?? "");
  const place = PLACES.find(({ words }) => remedy?.includes(words));
  return (
    <p className="prose muted">
      {workflow ? (
        <Link to={links.workflow(project, workflow)}>Mend it in the editor</Link>
      ) : place ? (
        <Link to={withQuery(place.to, { tab: place.tab, project })}>{place.label}</Link>
      ) : (
        <Sentence text={remedy ?? ""} />
      )}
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
    cell: (finding) => (
      <>
        <p className="prose">
          <strong>{finding.check}</strong> <Sentence text={finding.message} />
        </p>
        {finding.remedy && <Remedy {...{ finding, project }} />}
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
