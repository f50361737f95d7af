// Renaming, copying and deleting the workflow.

import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { Copy, Ellipsis, TextCursorInput, Trash2 } from "lucide-react";
import { useState } from "react";
import { Link, useNavigate } from "react-router";
import { data, http, type Schemas } from "../../api/client";
import { links } from "../../api/links";
import { Confirm, counted, Loaded, MenuButton, Notice, Sentence, TextField, toast } from "../../ui";
import { useDraft } from "../draft";
import { mistakeInId } from "../NewWorkflow";
import { Reasons } from "../Notices";

const WORKFLOW = "/api/v1/projects/{project}/workflows/{workflow}";
const PAUSE_MS = 250;

interface Props {
  onClose: () => void;
}

const selectAll = ({ target }: { target: HTMLInputElement }) => target.select();

const Unsaved = () => <Notice tone="warn">This works on the saved file. Save or undo your changes first.</Notice>;

function Consequences({ plan }: { plan: Schemas["Filing"] }) {
  const { project, workflow } = useDraft().draft.path;
  const { changed, deleted, open_runs, open_incidents, notes, obstacles } = plan;
  const runs = <Link to={links.runsOf(project, workflow)}>{counted(open_runs, "open run")}</Link>;
  if (obstacles.length) {
    return (
      <Notice tone="bad">
        This cannot be done yet{open_runs > 0 && <> (it has {runs})</>}:
        <Reasons findings={obstacles} />
      </Notice>
    );
  }
  return (
    <ul className="reasons prose" aria-label="What it does">
      {deleted.length > 0 && <li>Deleted for good: {deleted.join(", ")}.</li>}
      <li>{changed.length ? `Changed, as they name it: ${changed.join(", ")}.` : "No other file is changed."}</li>
      <li>
        Its past runs stay under the id <code>{workflow}</code>.{" "}
        {open_runs ? <>Its {runs} will go on unchanged.</> : "It has no open run."}
      </li>
      {open_incidents > 0 && (
        <li>
          Its {counted(open_incidents, "open incident")} will stay open. A redrive can then use only the definition that
          the run had.
        </li>
      )}
      {notes.map((note) => (
        <li key={note}>
          <Sentence text={note} />
        </li>
      ))}
    </ul>
  );
}

function Rename({ onClose }: Props) {
  const { draft } = useDraft();
  const { path } = draft;
  const navigate = useNavigate();
  const [typed, setTyped] = useState(path.workflow);
  const id = typed.trim();
  const isNew = id !== path.workflow && !mistakeInId(id);
  const rename = (dry_run: boolean, signal?: AbortSignal) =>
    http.POST(`${WORKFLOW}/rename`, { params: { path, query: { dry_run } }, body: { id }, signal });
  const plan = useQuery({
    queryKey: ["rename", path, id],
    gcTime: 0,
    enabled: isNew,
    placeholderData: keepPreviousData,
    async queryFn({ signal }) {
      await new Promise((resume) => setTimeout(resume, PAUSE_MS)); // each plan reads the whole project
      return data(rename(true, signal));
    },
  });
  return (
    <Confirm
      title={`Rename ${path.workflow}`}
      verb="Rename"
      ready={isNew && !draft.dirty && plan.data?.obstacles.length === 0}
      request={() => rename(false)}
      onClose={onClose}
      onDone={() => (toast(`Renamed to ${id}`), navigate(links.workflow(path.project, id), { replace: true }))}
    >
      <TextField
        label="New id"
        hint="Callers of the API and of the command must use the new id."
        error={mistakeInId(id) ?? (isNew ? plan.error?.message : undefined)}
        value={typed}
        onChange={setTyped}
        onFocus={selectAll}
      />
      {draft.dirty ? <Unsaved /> : isNew && plan.data && <Consequences plan={plan.data} />}
    </Confirm>
  );
}

function MakeCopy({ onClose }: Props) {
  const { draft, diagram } = useDraft();
  const { path } = draft;
  const navigate = useNavigate();
  const [typed, setTyped] = useState(`${path.workflow}_copy`);
  const id = typed.trim();
  return (
    <Confirm
      title={`Copy ${path.workflow}`}
      verb="Copy"
      ready={!draft.dirty && !mistakeInId(id)}
      request={() => http.POST(`${WORKFLOW}/copy`, { params: { path }, body: { id } })}
      onClose={onClose}
      onDone={() => (toast("This is the copy"), navigate(links.workflow(path.project, id)))}
    >
      <TextField label="Id of the copy" error={mistakeInId(id)} value={typed} onChange={setTyped} onFocus={selectAll} />
      {Boolean(diagram?.triggers.length) && (
        <p>
          The copy has <code>enabled: false</code>, so that its triggers do not fire beside the original's.
        </p>
      )}
      {draft.dirty && <Unsaved />}
    </Confirm>
  );
}

function Delete({ onClose }: Props) {
  const { draft } = useDraft();
  const { path } = draft;
  const navigate = useNavigate();
  const remove = (dry_run: boolean) => http.DELETE(WORKFLOW, { params: { path, query: { dry_run } } });
  const plan = useQuery({ queryKey: ["delete", path], gcTime: 0, queryFn: () => data(remove(true)) });
  return (
    <Confirm
      title={`Delete ${path.workflow}?`}
      verb="Delete"
      danger
      ready={plan.data?.obstacles.length === 0}
      request={() => remove(false)}
      onClose={onClose}
      onDone={() => (draft.discard(), toast(`Deleted ${path.workflow}`), navigate("/workflows", { replace: true }))}
    >
      <Loaded query={plan}>{(plan) => <Consequences plan={plan} />}</Loaded>
    </Confirm>
  );
}

const ACTS = [
  { label: "Rename…", icon: TextCursorInput, Dialog: Rename },
  { label: "Make a copy…", icon: Copy, Dialog: MakeCopy },
  { label: "Delete…", icon: Trash2, Dialog: Delete, danger: true },
];

export function FilingMenu() {
  const [act, setAct] = useState<(typeof ACTS)[number]>();
  const items = ACTS.map((each) => ({ ...each, onSelect: () => setAct(each) }));
  return (
    <>
      <MenuButton icon={Ellipsis} label="Rename, copy or delete" items={items} />
      {act && <act.Dialog onClose={() => setAct(undefined)} />}
    </>
  );
}
