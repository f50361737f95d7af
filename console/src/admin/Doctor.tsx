import { useQuery } from "@tanstack/react-query";
import { RotateCw } from "lucide-react";
import { data, http, type Schemas } from "../api/client";
import { Ago, Button, type Column, counted, Loaded, StatusBadge, Table } from "../ui";

type Finding = Schemas["Diagnosis"];

const LEVELS = { error: ["failed", "Error"], warning: ["warning", "Warning"], ok: ["completed", "Fine"] } as const;
const rank = ({ level }: Finding) => Object.keys(LEVELS).indexOf(level);

const COLUMNS: Column<Finding>[] = [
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
          <strong>{check}</strong> {message}
        </p>
        {remedy && <p className="prose muted">{remedy}</p>}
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
            columns={COLUMNS}
            keyOf={(_, at) => `${at}`}
          />
        </>
      )}
    </Loaded>
  );
}
