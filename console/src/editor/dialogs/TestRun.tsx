import { useState } from "react";
import { useNavigate } from "react-router";
import { data, http, type Schemas } from "../../api/client";
import { isMap, readJson, SMALL_VALUES } from "../../api/json";
import { links } from "../../api/links";
import { stepsOf } from "../../graph";
import { useStart } from "../../start/starting";
import { useInput } from "../../start/useInput";
import { CodeField, Confirm, Radios, SelectField, toast } from "../../ui";
import { DRAFT, useDraft } from "../draft";
import { useErrorTypes } from "../queries";

export interface Setup {
  input: string;
  step: string;
  type: string;
}

interface Props {
  setup: Setup;
  onSetup: (setup: Setup) => void;
  onResult: (run: Schemas["Trial"], text: string) => void;
  onClose: () => void;
}

const FAULTS = {
  permanent: "Permanent (not retried)",
  transient: "Transient (retried)",
  timeout: "Timeout (outcome unknown)",
  crash: "Crash (outcome unknown)",
};

const WATCHED_MS = 60_000;

/** A real run is not steered, so it may complete only because it passed the step by. */
async function sayIfNotReached(id: string, step: string) {
  const params = { path: { id }, query: { wait: true, ...SMALL_VALUES } };
  const run = await data(http.GET("/api/v1/runs/{id}", { params, signal: AbortSignal.timeout(WATCHED_MS) }));
  if (!run.steps?.some((each) => each.id === step && each.attempts.length))
    toast(`The run did not reach ${step}, so no error was injected.`, "warn");
}

export function TestRun({ setup, onSetup, onResult, onClose }: Props) {
  const { draft, diagram, sketch } = useDraft();
  const navigate = useNavigate();
  const errorTypes = useErrorTypes();
  const [how, setHow] = useState<"simulated" | "real">("simulated");
  const { start, earlierRun } = useStart(draft.path);
  const actions = (diagram ? stepsOf(diagram) : []).filter(({ action }) => action).map(({ id }) => id);
  const step = actions.includes(setup.step) ? setup.step : "";
  const fail = step ? `${step}=${setup.type}` : undefined;
  const input = setup.input.trim() ? readJson(setup.input) : {};
  const setInput = (input: string) => onSetup({ ...setup, input });
  const real = useInput(isMap(sketch.document) && sketch.document.input, setup.input, setInput);
  const { path } = draft;

  async function request() {
    const text = await draft.settle();
    if (how === "simulated")
      return http.POST(`${DRAFT}/trial`, { params: { path }, body: { text, input: input.value, fail } });
    if (draft.dirty) await draft.save();
    else await draft.reload();
    if (draft.state.heldUp.length) throw new Error("Errors in other files keep this text from being used for a run.");
    return start({ json: real.json, dev: true, fail });
  }

  function onDone(run: Schemas["Trial"]) {
    if (how === "simulated") return onResult(run, draft.state.text);
    if (step) sayIfNotReached(run.id, step).catch(() => undefined);
    void navigate(links.run(run.id));
  }

  return (
    <Confirm
      title="Test run"
      verb={how === "real" && draft.dirty ? "Save and run" : "Run"}
      ready={how === "real" ? real.ready : !input.error}
      {...{ request, onClose, onDone }}
    >
      <Radios
        label="Actions"
        value={how}
        onChange={setHow}
        options={[
          {
            value: "simulated",
            label: "Simulated",
            hint: "No action is called, waits take no time, and nothing is saved.",
          },
          {
            value: "real",
            label: "Real",
            hint: "Actions take effect, and error workflows start. It is marked as a test run.",
          },
        ]}
      />
      <div className="halves">
        <SelectField
          label="Simulate an error at"
          hint={step && (how === "real" ? "Only if the input leads there." : "The run is steered there.")}
          value={step}
          disabled={!actions.length}
          onChange={(step) => onSetup({ ...setup, step })}
        >
          <option value="">{actions.length ? "No step" : "No action to fail"}</option>
          {actions.map((id) => (
            <option key={id}>{id}</option>
          ))}
        </SelectField>
        <SelectField
          label="Kind of error"
          value={setup.type}
          disabled={!step}
          onChange={(type) => onSetup({ ...setup, type })}
        >
          {Object.entries(FAULTS).map(([fault, label]) => (
            <option key={fault} value={fault}>
              {label}
            </option>
          ))}
          <optgroup label="By type">
            {errorTypes.map((type) => (
              <option key={type}>{type}</option>
            ))}
          </optgroup>
        </SelectField>
      </div>
      {how === "real" ? (
        real.fields
      ) : (
        <CodeField
          label="Input"
          rows={4}
          hint="JSON. If it is empty, one is made up from what the steps read."
          error={input.error}
          value={setup.input}
          onChange={setInput}
        />
      )}
      {earlierRun}
    </Confirm>
  );
}
