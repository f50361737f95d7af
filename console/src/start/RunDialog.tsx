import { useQuery } from "@tanstack/react-query";
import { useState } from "react";
import { useNavigate } from "react-router";
import { data, http } from "../api/client";
import { links } from "../api/links";
import { Choice, Confirm } from "../ui";
import { useStart } from "./starting";
import { useInput } from "./useInput";

interface Props {
  workflow: { project: string; id: string };
  onClose: () => void;
}

export function RunDialog({ workflow, onClose }: Props) {
  const path = { project: workflow.project, workflow: workflow.id };
  const { data: reply, isPending } = useQuery({
    queryKey: ["input schema", path],
    queryFn: () => data(http.GET("/api/v1/projects/{project}/workflows/{workflow}/input", { params: { path } })),
    gcTime: 0,
    staleTime: Infinity,
  });
  // Without the schema the input can still be written as JSON, and the server checks it either way.
  return isPending ? null : <Opened schema={reply?.schema} {...{ workflow, onClose }} />;
}

function Opened({ workflow: { project, id }, schema, onClose }: Props & { schema: unknown }) {
  const [given, setGiven] = useState("");
  const { json, fields, ready } = useInput(schema, given, setGiven);
  const [dev, setDev] = useState(false);
  const { start, earlierRun } = useStart({ project, workflow: id });
  const navigate = useNavigate();
  return (
    <Confirm
      title={`Run ${id}`}
      verb="Run"
      onDone={(run) => navigate(links.run(run.id))}
      request={() => start({ json, dev })}
      {...{ project, ready, onClose }}
    >
      {fields}
      <Choice
        label="Mark it as a test run"
        hint="Its actions still take effect."
        checked={dev}
        onChange={() => setDev(!dev)}
      />
      {earlierRun}
    </Confirm>
  );
}
