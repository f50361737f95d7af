import { Search, SearchX } from "lucide-react";
import { useState } from "react";
import { Button, counted, Dialog, Empty, TextField } from "../ui";
import { type Step, stepsOf } from "./layout";
import type { Slots } from "./parts";

const MOST_LISTED = 50;

type Props = Slots & { onFound: (step: Step) => void };

/** Those with every word in their id, name, action or detail. A step with just that id or name comes first. */
function matching(steps: Step[], search: string) {
  const wanted = search.trim().toLowerCase();
  const namesOf = ({ id, name }: Step) => [id, name ?? ""].map((each) => each.toLowerCase());
  const rank = (step: Step) =>
    namesOf(step).includes(wanted) ? 0 : namesOf(step).some((each) => each.includes(wanted)) ? 1 : 2;
  const has = (step: Step) => {
    const text = [...namesOf(step), step.kind, step.action, step.detail].join(" ").toLowerCase();
    return wanted.split(/\s+/).every((word) => text.includes(word));
  };
  return wanted ? steps.filter(has).sort((a, b) => rank(a) - rank(b)) : steps;
}

function Finder({ diagram, decorate, onFound, onClose }: Props & { onClose: () => void }) {
  const [search, setSearch] = useState("");
  const found = matching(stepsOf(diagram), search);
  const pick = (step?: Step) => step && (onClose(), onFound(step));
  const listed = found.length > MOST_LISTED ? `; the first ${MOST_LISTED} are listed` : "";
  return (
    <Dialog title="Find a step" onClose={onClose} onSubmit={() => pick(found[0])}>
      <TextField label="Id, name or action" type="search" autoComplete="off" value={search} onChange={setSearch} />
      <p className="hint" role="status">
        {counted(found.length, "step")}
        {listed}
      </p>
      <div className="found-steps">
        {found.slice(0, MOST_LISTED).map((step) => (
          <button key={String(step.pointer)} type="button" className="row" onClick={() => pick(step)}>
            <strong className="clip">{step.name ?? step.id}</strong>{" "}
            <span className="grow clip muted">{[step.name && step.id, step.detail].filter(Boolean).join(" · ")}</span>
            {decorate?.({ type: "step", step, pointer: step.pointer })?.mark}
          </button>
        ))}
        {!found.length && <Empty icon={SearchX} title="No step matches" />}
      </div>
    </Dialog>
  );
}

/** The button, and the dialog that it opens. */
export function FindStep(props: Props) {
  const [open, setOpen] = useState(false);
  return (
    <>
      <Button variant="quiet" icon={Search} label="Find a step" aria-keyshortcuts="f" onClick={() => setOpen(true)} />
      {open && <Finder {...props} onClose={() => setOpen(false)} />}
    </>
  );
}
