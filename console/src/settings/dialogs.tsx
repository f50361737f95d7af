import { useState } from "react";
import { useCan } from "../api/session";
import { Confirm, Loaded, Notice, Radios, SelectField, toast } from "../ui";
import { assignToProject, assignToWorkflow, type Handler, useSettings } from "./graphql";

export interface SettingsProps {
  project: string;
  workflow: string;
  file: string;
  /** Given while the workflow has unsaved changes: its setting is written into the same file. */
  saveFirst?: () => Promise<unknown>;
  onChanged: () => Promise<unknown>;
}

type Props = SettingsProps & { onClose: () => void };
type Mode = "inherit" | "override" | "disabled";

const HOW_TO_MAKE_ONE =
  "To make one, create a workflow that starts when another workflow fails, or add the trigger “error” to one.";

const options = (handlers: Handler[]) =>
  handlers.map(({ id, label }) => (
    <option key={id} value={id}>
      {label === id ? id : `${label} (${id})`}
    </option>
  ));

const ReadOnly = () => <p className="hint">Changing this needs the role editor.</p>;

export function ErrorWorkflowDialog({ project, onChanged, onClose }: Props) {
  const query = useSettings(project);
  const editable = useCan("editor");
  const [chosen, setChosen] = useState<string>();
  const handler = chosen ?? query.data?.project.errorProjectWorkflowId ?? "";
  return (
    <Confirm
      title="Error Workflow"
      verb="Save"
      ready={editable && Boolean(query.data?.eligibleErrorWorkflows.length)}
      request={() => assignToProject(project, handler || null)}
      onClose={onClose}
      onDone={() =>
        onChanged().finally(() =>
          toast(handler ? `${handler} now handles failures in ${project}` : `${project} has no default handler`),
        )
      }
    >
      <p className="muted">Runs when a workflow of {project} fails, unless that workflow overrides or disables it.</p>
      <Loaded query={query}>
        {({ eligibleErrorWorkflows: eligible }) =>
          eligible.length ? (
            <SelectField label="Handler workflow" value={handler} disabled={!editable} onChange={setChosen}>
              <option value="">None</option>
              {options(eligible)}
            </SelectField>
          ) : (
            <Notice>This project has no error workflow yet. {HOW_TO_MAKE_ONE}</Notice>
          )
        }
      </Loaded>
      {!editable && <ReadOnly />}
    </Confirm>
  );
}

export function ErrorHandlingDialog({ project, workflow, file, saveFirst, onChanged, onClose }: Props) {
  const query = useSettings(project);
  const inPython = file.endsWith(".py");
  const editable = useCan("editor") && !inPython;
  const [chosenMode, setMode] = useState<Mode>();
  const [chosen, setChosen] = useState<string>();
  const now = query.data?.project.workflows.find(({ id }) => id === workflow);
  const eligible = query.data?.eligibleErrorWorkflows.filter(({ id }) => id !== workflow) ?? [];
  const mode =
    chosenMode ?? (now?.errorWorkflowDisabled ? "disabled" : now?.errorProjectWorkflowId ? "override" : "inherit");
  const handler = chosen ?? now?.errorProjectWorkflowId ?? eligible[0]?.id ?? "";
  const inherited = query.data?.project.errorProjectWorkflowId;

  async function request() {
    await saveFirst?.();
    const reply = await assignToWorkflow(project, workflow, mode === "override" ? handler : null, mode === "disabled");
    await onChanged();
    return reply;
  }

  const modes = [
    {
      value: "inherit" as const,
      label: "Inherit project default",
      hint: !inherited
        ? "The project has none."
        : inherited === workflow
          ? "That is this workflow, which never handles its own failure."
          : `That is ${inherited}.`,
    },
    {
      value: "override" as const,
      label: "Override",
      hint: eligible.length
        ? "Choose a handler for this workflow alone."
        : `There is no other error workflow. ${HOW_TO_MAKE_ONE}`,
      disabled: !eligible.length,
    },
    {
      value: "disabled" as const,
      label: "Disabled",
      hint: "No error workflow starts. A failure still opens an incident.",
    },
  ];
  return (
    <Confirm
      title="Error Handling"
      verb="Save"
      ready={editable && Boolean(query.data)}
      {...{ request, onClose }}
      onDone={() => toast("Error handling saved")}
    >
      <Loaded query={query}>
        {() => (
          <fieldset className="stack" disabled={!editable}>
            <Radios label={`When ${workflow} fails`} value={mode} options={modes} onChange={setMode} />
            {mode === "override" && (
              <SelectField label="Handler workflow" value={handler} onChange={setChosen}>
                {options(eligible)}
              </SelectField>
            )}
          </fieldset>
        )}
      </Loaded>
      {saveFirst && <Notice>Your unsaved changes to the workflow are saved with this.</Notice>}
      {inPython ? <p className="hint">This workflow is in Python. Change it in {file}.</p> : !editable && <ReadOnly />}
    </Confirm>
  );
}
