// Dismissing or rolling back a whole group. No answer about an action in doubt is ever sent for all of them.

import { ChevronDown, Undo2, X } from "lucide-react";
import { useState } from "react";
import { Link } from "react-router";
import { data, http, isUnanswered, type Schemas } from "../api/client";
import { links } from "../api/links";
import {
  Button,
  Choice,
  Confirm,
  counted,
  Dialog,
  inConsoleWords,
  MenuButton,
  messageOfError,
  Notice,
  TextField,
  toast,
  useIsShown,
} from "../ui";
import { needsAnswer } from "./BulkPage";
import type { Group } from "./groups";

const LISTED = 20;

interface Outcome {
  said: string;
  open: number;
  left: { id: string; why: string }[];
}

interface Props {
  group: Group;
  onClose: () => void;
  onDone: (outcome: Outcome) => void;
}

async function outcomeOf(verb: string, { incidents, skipped }: Schemas["BulkResult"]): Promise<Outcome> {
  const failed = incidents.filter((each) => !each.closed_at);
  async function explained({ incident: id, reason }: Schemas["Skipped"]) {
    const now = await data(http.GET("/api/v1/incidents/{id}", { params: { path: { id } } })).catch(() => undefined);
    return { id, why: now?.in_doubt.length && !now.closed_at ? needsAnswer(now.in_doubt) : inConsoleWords(reason) };
  }
  const left = [
    ...failed.slice(0, LISTED).map(({ id, error }) => ({ id, why: messageOfError(error) })),
    ...(await Promise.all(skipped.slice(0, LISTED).map(explained))),
  ];
  const said = `${verb} ${counted(incidents.length - failed.length, "incident")}`;
  return { said, open: failed.length + skipped.length, left };
}

/** Only the incidents that were counted when the dialog opened. */
const selection = ({ group, latest }: Group) => ({ group, up_to: latest });

const Scope = ({ group }: { group: Group }) => (
  <p className="muted">
    These are the open incidents of {group.workflow} with this cause. Any that opens from now on is left alone.
  </p>
);

function DismissAll({ group, onClose, onDone }: Props) {
  const [doubtsToo, setDoubtsToo] = useState(false);
  const path = { project: group.project };
  const body = { ...selection(group), spare_doubts: !doubtsToo };
  return (
    <Confirm
      title="Dismiss this group?"
      verb={`Dismiss ${counted(group.count, "incident")}`}
      danger
      onClose={onClose}
      request={() => http.POST("/api/v1/projects/{project}/dismissals", { params: { path }, body })}
      onDone={(result) => outcomeOf("Dismissed", result).then(onDone)}
    >
      <p>The work is given up for good: nothing is run again, and nothing is undone.</p>
      <Scope group={group} />
      <Choice
        label="Also those with an action in doubt"
        hint="Such an action may have taken effect, and nobody would be asked again. Otherwise they stay open."
        checked={doubtsToo}
        onChange={(event) => setDoubtsToo(event.target.checked)}
      />
    </Confirm>
  );
}

function RollBackAll({ group, onClose, onDone }: Props) {
  const [rate, setRate] = useState("10");
  const [isCutOff, setCutOff] = useState(false);
  const path = { project: group.project };
  const body = { ...selection(group), rate: Number(rate) };
  return (
    <Confirm
      title="Roll this group back?"
      verb={isCutOff ? "Roll back the rest" : `Roll back ${counted(group.count, "incident")}`}
      danger
      onClose={onClose}
      request={() =>
        http.POST("/api/v1/projects/{project}/rollbacks", { params: { path }, body }).catch((error: unknown) => {
          if (isUnanswered(error)) setCutOff(true);
          throw error;
        })
      }
      unanswered="It is not known how far this has come. The incidents that are not rolled back stay open, and are listed in the group."
      onDone={(result) => outcomeOf("Rolled back", result).then(onDone)}
    >
      <p>
        The undo steps of each incident run, and its work is given up. One whose undo fails stays open. So does one with
        an action in doubt that no <code>verify</code> can settle: you answer for each of those on its own page.
      </p>
      <Scope group={group} />
      <TextField
        label="Starts per second"
        hint="It goes on if you close this dialog, and cannot be stopped. A restart of the server ends it, and leaves the rest open."
        type="number"
        min={0.01}
        step="any"
        required
        value={rate}
        onChange={setRate}
      />
    </Confirm>
  );
}

function Leftovers({ outcome: { said, open, left }, onClose }: { outcome: Outcome; onClose: () => void }) {
  return (
    <Dialog title={said} onClose={onClose} actions={<Button onClick={onClose}>Done</Button>}>
      <Notice tone="warn">
        That leaves {counted(open, "incident")}.{open > left.length && ` These are the first ${left.length}.`}
      </Notice>
      {left.map(({ id, why }) => (
        <p key={id} className="prose">
          <Link to={links.incident(id)}>Incident …{id.slice(-8)}</Link>: {why}
        </p>
      ))}
    </Dialog>
  );
}

/** `group` is undefined once nothing in it is open; the dialogs outlive that. */
export function GiveUpAll({ group }: { group: Group | undefined }) {
  const [open, setOpen] = useState<{ Ask: typeof DismissAll; group: Group }>();
  const [outcome, setOutcome] = useState<Outcome>();
  const isShown = useIsShown();
  function tell(done: Outcome) {
    if (!done.open) toast(done.said);
    else if (isShown()) setOutcome(done);
    else toast(`${done.said}. That leaves ${counted(done.open, "incident")}.`, "warn");
  }
  const ask = (Ask: typeof DismissAll) => () => setOpen(group && { Ask, group });
  const rollBack = { label: "Roll back all", hint: "Undo what was done, and give up", icon: Undo2 };
  const dismiss = { label: "Dismiss all", hint: "Give up, and leave all as it is", icon: X, danger: true };
  const items = [
    ...(group?.kind === "failed" || group?.kind === "incomplete" ? [{ ...rollBack, onSelect: ask(RollBackAll) }] : []),
    { ...dismiss, onSelect: ask(DismissAll) },
  ];
  return (
    <>
      {group && (
        <MenuButton icon={ChevronDown} label="More for the whole group" items={items}>
          More
        </MenuButton>
      )}
      {open && <open.Ask group={open.group} onClose={() => setOpen(undefined)} onDone={tell} />}
      {outcome && <Leftovers outcome={outcome} onClose={() => setOutcome(undefined)} />}
    </>
  );
}
