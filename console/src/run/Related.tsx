import { Link } from "react-router";
import { links } from "../api/links";
import { StatusIcon } from "../ui";
import { type Run, useRun } from "./progress";

const MOST_OF_A_KIND = 4;

export function RunLink({ id, relation }: { id: string; relation: string }) {
  const { data: run } = useRun(id, 0);
  return (
    <Link className="run-link" to={links.run(id)} title={run && `${id}: ${run.status}`}>
      {run && <StatusIcon status={run.status} />}
      <span className="muted">{relation}</span> <span className="clip">{run?.workflow ?? id}</span>
      <span className="unseen">{run?.status}</span>
    </Link>
  );
}

export function Related({ run }: { run: Run }) {
  const relations = {
    "Child of": [run.parent],
    "Told of": [run.error_handler_for],
    "Redrive of": [run.redrive_of],
    "Error workflow": run.handlers?.map(({ id }) => id),
    "Redriven as": run.redrives?.toReversed(),
    Calls: run.steps?.map(({ child }) => child).toReversed(),
  };
  return Object.entries(relations).map(([relation, given = []]) => {
    const ids = given.filter((id) => id !== null);
    return [
      ...ids.slice(0, MOST_OF_A_KIND).map((id) => <RunLink key={id} id={id} relation={relation} />),
      ids.length > MOST_OF_A_KIND && (
        <span key="more" className="muted">
          and {(ids.length - MOST_OF_A_KIND).toLocaleString()}
          {relation === "Calls" && run.steps_left_out ? "+" : ""} earlier
        </span>
      ),
    ];
  });
}
