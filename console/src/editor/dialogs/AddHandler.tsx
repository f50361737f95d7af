import { X } from "lucide-react";
import { useState } from "react";
import type { Pointer, Target } from "../../graph";
import { Button, Dialog, Radios, SelectField, TextField } from "../../ui";
import { type Directive, DIRECTIVES } from "../directives";
import { useDraft } from "../draft";
import { useErrorTypes, usePalette } from "../queries";
import { nameOf } from "../targets";
import { shelvesOf } from "./AddStep";

export function AddHandler({ target, onClose }: { target: Target; onClose: () => void }) {
  const { draft } = useDraft();
  const palette = usePalette().data;
  const errorTypes = useErrorTypes();
  const [adding, setAdding] = useState(false);
  const [then, setThen] = useState<Directive>();
  const [route, setRoute] = useState("");
  const [errors, setErrors] = useState<string[]>([]);
  const [when, setWhen] = useState("");
  const shelves = shelvesOf(palette);
  const holdsSteps = target.type !== "step" || target.step.lanes.length > 0;

  async function add() {
    if (!then || adding) return;
    const value = { errors: errors.length ? errors : undefined, when: when.trim() || undefined, then };
    const kind = shelves.find(({ offers }) => offers.some(({ name }) => name === route))?.kind;
    const addRoute =
      kind && ((at: Pointer) => ({ op: "add_step" as const, into: [...at, "steps"], kind, name: route }));
    setAdding(true);
    const into = [...target.pointer, "on_error"];
    if (await draft.change({ op: "insert", into, value }, (at) => at, addRoute)) return onClose();
    setAdding(false);
  }

  const actions = (
    <>
      <Button onClick={onClose}>Back</Button>
      <Button type="submit" variant="primary" disabled={!then} busy={adding}>
        Add handler
      </Button>
    </>
  );
  return (
    <Dialog title={`Add error handler to ${nameOf(target)}`} wide {...{ onClose, actions }} onSubmit={add}>
      <p className="muted">
        {holdsSteps
          ? "It takes the errors of every step inside that no nearer handler takes."
          : "It takes this step's error once its retries are used up."}
      </p>
      <div className="halves">
        <Radios label="Directive" value={then} options={DIRECTIVES} onChange={setThen} />
        <div className="stack">
          <SelectField
            label="Route"
            hint="Runs before the directive. Add more steps to it in the graph."
            value={route}
            onChange={setRoute}
          >
            <option value="">No steps</option>
            {shelves.map(
              ({ title, offers }) =>
                offers.length > 0 && (
                  <optgroup key={title} label={title}>
                    {offers.map(({ name }) => (
                      <option key={name}>{name}</option>
                    ))}
                  </optgroup>
                ),
            )}
          </SelectField>
          <SelectField label="Error types" value="" onChange={(type) => setErrors([...errors, type])}>
            <option value="">{errors.length ? "Add another…" : "Any error"}</option>
            {errorTypes
              .filter((type) => !errors.includes(type))
              .map((type) => (
                <option key={type}>{type}</option>
              ))}
          </SelectField>
          {errors.length > 0 && (
            <div className="key-chips">
              {errors.map((type) => (
                <button
                  key={type}
                  type="button"
                  aria-label={`Remove ${type}`}
                  onClick={() => setErrors(errors.filter((each) => each !== type))}
                >
                  {type} <X />
                </button>
              ))}
            </div>
          )}
          <TextField
            label="Only when"
            className="mono"
            hint="Optional, such as error.details.status == 404"
            spellCheck={false}
            value={when}
            onChange={setWhen}
          />
        </div>
      </div>
    </Dialog>
  );
}
