import { Plus } from "lucide-react";
import { useState } from "react";
import { useNavigate } from "react-router";
import { api, http } from "../api/client";
import { links } from "../api/links";
import { useProjects } from "../api/live";
import { useCan } from "../api/session";
import { Button, Confirm, Radios, SelectField, TextField } from "../ui";

const STARTS = {
  request: { label: "On request", hint: "A person, the API or another workflow starts it.", stem: "workflow" },
  webhook: { label: "Webhook", hint: "An HTTP request with a token starts it.", stem: "webhook" },
  schedule: { label: "Schedule", hint: "Every hour, until you change that.", stem: "job" },
  error: {
    label: "Another workflow fails",
    hint: "An error workflow: it gets the failed run's details.",
    stem: "alert",
  },
};
type Start = keyof typeof STARTS;

export const mistakeInId = (id: string) => (/^\w[\w.-]*$/.test(id) ? undefined : "Use letters, digits, _ and -.");

function firstText(start: Start, id: string) {
  const trigger = {
    request: "",
    webhook: `webhook: {path: "${id}"}`,
    schedule: "schedule: {every: 1h}",
    error: "id: failure\n    error: {}",
  }[start];
  return `${trigger && `triggers:\n  - ${trigger}\n`}steps: []\n`;
}

function NewWorkflow({ project: given, onClose }: { project?: string; onClose: () => void }) {
  const navigate = useNavigate();
  const projects = useProjects().data?.map(({ name }) => name) ?? [];
  const [chosen, setChosen] = useState(given);
  const project = chosen ?? projects[0] ?? "";
  const params = { path: { project } };
  const palette = api.useQuery("get", "/api/v1/projects/{project}/palette", { params }, { enabled: Boolean(project) });
  const [start, setStart] = useState<Start>("request");
  const [typed, setTyped] = useState<string>();
  let free = STARTS[start].stem;
  for (let number = 2; palette.data?.workflows.includes(free); number++) free = `${STARTS[start].stem}_${number}`;
  const id = typed?.trim() ?? free;
  const error = mistakeInId(id);
  return (
    <Confirm
      title="New workflow"
      verb="Create"
      ready={Boolean(project) && !error}
      onClose={onClose}
      onDone={() => navigate(links.workflow(project, id))}
      request={() =>
        http.POST("/api/v1/projects/{project}/workflows", { params, body: { id, text: firstText(start, id) } })
      }
    >
      <TextField
        label="Id"
        hint={`Its file is workflows/${id}.yaml.`}
        error={error}
        value={typed ?? free}
        onChange={setTyped}
      />
      {projects.length > 1 && (
        <SelectField label="Project" value={project} onChange={setChosen}>
          {projects.map((name) => (
            <option key={name}>{name}</option>
          ))}
        </SelectField>
      )}
      <Radios
        label="What starts it"
        value={start}
        onChange={setStart}
        options={Object.entries(STARTS).map(([value, { label, hint }]) => ({ value: value as Start, label, hint }))}
      />
    </Confirm>
  );
}

export function NewWorkflowButton({ project }: { project?: string }) {
  const [open, setOpen] = useState(false);
  if (!useCan("editor")) return null;
  return (
    <>
      <Button variant="primary" icon={Plus} onClick={() => setOpen(true)}>
        New workflow
      </Button>
      {open && <NewWorkflow project={project} onClose={() => setOpen(false)} />}
    </>
  );
}
