import { useMutation, useQuery } from "@tanstack/react-query";
import { useMemo, useState } from "react";
import { useNavigate } from "react-router";
import { http, type Schemas } from "../api/client";
import { inBytes, isMap, mergePatch, OMITTED, omittedBytes, prettyJson, readJson, SMALL_VALUES } from "../api/json";
import { links } from "../api/links";
import { readRunWith, useLongRun } from "../run/progress";
import { filledIn, type Place, READ_UNASKED } from "../run/Value";
import {
  Button,
  Choice,
  CodeField,
  Dialog,
  JsonView,
  Loaded,
  Loading,
  Radios,
  Refusal,
  SelectField,
  Tabs,
  toast,
} from "../ui";
import { type DialogProps, IncidentConfirm } from "./dialogs";
import { OriginalChoice } from "./OriginalChoice";
import { Plan } from "./Plan";
import { usePreview } from "./previews";
import { Questions, useAnswers, useDetails } from "./Questions";
import { type Incident, someOf } from "./state";

const MASK = "***";
/** A browser takes a second to lay out a text field with a megabyte in it. */
const EDITED_UNASKED = 50_000;

interface Editable {
  value: unknown;
  place: Place;
}

const editable = async (value: unknown, place: Place): Promise<Editable> => ({
  value: await filledIn(value, place, EDITED_UNASKED),
  place,
});

/** What there is to edit. The failed action may lie in a child run, or in that one's. */
async function recall({ run: id, path }: Incident) {
  if (!id) return {};
  const run = await readRunWith(id, () => path);
  let holder = run;
  let failed = run.steps?.findLast((step) => step.path === path && step.role === "step");
  while (failed?.child) {
    const child = (holder = await readRunWith(failed.child, ({ error }) => error?.path));
    failed = child.steps?.findLast((step) => step.path === child.error?.path);
  }
  const step = failed?.path;
  const nth = holder.steps?.filter((each) => each.path === step).findIndex((each) => each === failed) ?? 0;
  const [input, parameters] = await Promise.all([
    editable(run.input, { id, part: "input" }),
    editable(failed?.input, { id: holder.id, part: "input", step, nth: nth + 1 }),
  ]);
  return { input, failed: step, parameters };
}

function EarlierSteps({ run }: { run: string }) {
  const steps = useLongRun(run).query.data?.steps;
  const earlier = steps?.filter((step) => step.role === "step" && ["completed", "undone"].includes(step.status));
  return [...new Set(earlier?.map((step) => step.id))].map((id) => <option key={id}>{id}</option>);
}

const reachesIntoOmitted = (before: unknown, patch: unknown): boolean =>
  isMap(before) &&
  isMap(patch) &&
  (OMITTED in before || Object.entries(patch).some(([key, part]) => reachesIntoOmitted(before[key], part)));

/** Only what was changed is sent, so masked secrets and omitted values stay what they are. */
function changeOf(before: unknown, text: string): { patch?: unknown; error?: string } {
  const read = readJson(text);
  if (read.error) return read;
  const patch = mergePatch(before ?? null, read.value);
  const carries = (standIn: string) =>
    JSON.stringify(patch ?? null).includes(standIn) && prettyJson(before).includes(standIn);
  if (carries(MASK))
    return { patch, error: `A value or list that you changed holds a masked secret, which would be sent as ${MASK}.` };
  if (carries(OMITTED) || reachesIntoOmitted(before, patch)) {
    const isShowable = omittedBytes(before).every((bytes) => bytes <= READ_UNASKED);
    const why = isShowable
      ? "that is not shown. Take your change back, and show it first."
      : "too large to edit here. Use `mendflow redrive` for that.";
    return { patch, error: `${OMITTED} stands for a value ${why}` };
  }
  return { patch };
}

const isStandIn = (value: unknown) => isMap(value) && OMITTED in value;

/** What was typed, with the parts of `whole` in the place of their stand-ins. */
function withParts(typed: unknown, whole: unknown) {
  if (isStandIn(typed)) return whole;
  if (!isMap(typed) || !isMap(whole)) return typed;
  const entries = Object.entries(typed);
  return Object.fromEntries(entries.map(([key, part]) => [key, (isStandIn(part) ? whole[key] : undefined) ?? part]));
}

function useEdit(given?: Editable) {
  const [before, setBefore] = useState(given?.value);
  const [text, setText] = useState(() => prettyJson(before));
  const { patch, error } = useMemo(() => changeOf(before, text), [before, text]);
  const bytes = omittedBytes(before).reduce((sum, each) => sum + (each <= READ_UNASKED ? each : 0), 0);
  const filling = useMutation({
    mutationFn: (place: Place) => filledIn(before, place, READ_UNASKED),
    onSuccess: (whole) => {
      setBefore(whole);
      setText((typed) => {
        const read = readJson(typed);
        return read.error ? typed : prettyJson(withParts(read.value, whole));
      });
    },
  });
  const more = given && bytes > 0 && (
    <>
      <Refusal error={filling.error} />
      <Button busy={filling.isPending} disabled={Boolean(error)} onClick={() => filling.mutate(given.place)}>
        Show the omitted {inBytes(bytes)}
      </Button>
    </>
  );
  return { patch, more, field: { value: text, onChange: setText, error, rows: 11 } };
}

interface Props extends DialogProps {
  supply?: boolean;
}

function Form({ incident, supply, onClose, past }: Props & { past: Awaited<ReturnType<typeof recall>> }) {
  const { id, revision } = incident;
  const navigate = useNavigate();
  const [way, setWay] = useState<"again" | "supply">(supply ? "supply" : "again");
  const [tab, setTab] = useState<"input" | "parameters" | "options">("input");
  const [outputText, setOutputText] = useState("");
  const [from, setFrom] = useState("");
  const [original, setOriginal] = useState(false);
  const [passOver, setPassOver] = useState(false);
  const asks = incident.doubts.length > 0 && !supply;
  const details = useDetails(incident, original, asks);
  const form = useAnswers("redrive", details.data?.questions);
  const answered = !asks || (details.isSuccess && !form.unanswered.length);
  const input = useEdit(past.input);
  const parameters = useEdit(past.parameters);
  const output = readJson(outputText);

  const supplied = way === "supply";
  const body: Schemas["Redrive"] = {
    ...(supplied
      ? { output: output.value }
      : { input: input.patch, with: parameters.patch, from: from || undefined, answers: form.answers }),
    original: original || undefined,
    pass_over: passOver || undefined,
    revision,
  };
  const lacking = supplied
    ? output.error && `the output is ${outputText ? "mended" : "entered"}`
    : ((form.unfit && `${form.unfit} has its output`) ??
      (input.field.error && "the input is mended") ??
      (parameters.field.error && "the parameters are mended"));
  const preview = usePreview(id, lacking ? undefined : body);
  const passesOver = Boolean(preview.data?.passed_over?.length) && !from;
  // Counting a long run's items again would slow down each key.
  const plan = useMemo(
    () => (preview.data ? <Plan previews={[preview.data]} doubtsOnly={!answered} /> : <Loading />),
    [preview.data, answered],
  );
  const versionChoice = <OriginalChoice value={original} onChange={setOriginal} />;

  return (
    <IncidentConfirm
      title={`Redrive ${incident.workflow}`}
      verb="Redrive"
      wide={Boolean(incident.run)}
      ready={answered && preview.current && (passOver || !passesOver)}
      {...{ incident, onClose }}
      request={() =>
        http
          .POST("/api/v1/incidents/{id}/redrive", {
            params: { path: { id }, query: { last_steps: 0, ...SMALL_VALUES } },
            body: { ...body, preview: preview.data?.id },
          })
          .catch((refusal: unknown) => {
            void preview.refetch(); // the workflow may have changed
            throw refusal;
          })
      }
      onDone={(run) => {
        toast("The redrive has started");
        return navigate(links.run(run.id));
      }}
    >
      <div className="redrive">
        {incident.run && (
          <div className="stack">
            {asks ? (
              <Loaded query={details}>{() => <Questions {...{ form, incident, onClose }} />}</Loaded>
            ) : (
              <Radios
                label={`What should become of ${incident.path ?? "the failed step"}?`}
                value={way}
                onChange={setWay}
                options={[
                  { value: "again", label: "Run it again" },
                  { value: "supply", label: "Supply its output and go on" },
                ]}
              />
            )}
            {supplied && (
              <CodeField
                label="Output"
                hint="As JSON. Later steps read this."
                rows={10}
                value={outputText}
                onChange={setOutputText}
                error={outputText ? output.error : undefined}
              />
            )}
            {supplied && versionChoice}
            {answered && !supplied && (
              <>
                <Tabs
                  label="What to change"
                  value={tab}
                  onChange={setTab}
                  tabs={{ input: "Input", parameters: "Parameters", options: "Options" }}
                />
                {tab === "input" && (
                  <CodeField
                    label="The run's input"
                    hint="The remaining steps see your changes. A null removes its key."
                    {...input.field}
                  />
                )}
                {tab === "parameters" &&
                  (past.parameters?.value ? (
                    <CodeField
                      label={`Parameters of ${past.failed}`}
                      hint="Your changes hold for this step alone. A null removes its key."
                      {...parameters.field}
                    />
                  ) : (
                    <p className="muted">The step failed before it had parameters, or takes none.</p>
                  ))}
                {tab === "input" && input.more}
                {tab === "parameters" && parameters.more}
                {tab === "options" && (
                  <>
                    <SelectField
                      label="Start from"
                      hint="An earlier step runs anew, with all that follow it."
                      value={from}
                      onChange={setFrom}
                    >
                      <option value="">The failed step</option>
                      <EarlierSteps run={incident.run} />
                    </SelectField>
                    {versionChoice}
                  </>
                )}
              </>
            )}
          </div>
        )}
        <section className="preview stack" aria-label="Preview" aria-live="polite" aria-busy={preview.isFetching}>
          <h2>What will happen</h2>
          {!answered && form.unanswered.length > 0 && (
            <p className="muted">
              Look at the service's own records, then say what became of {someOf(form.unanswered)}.
            </p>
          )}
          {lacking ? (
            <p className="muted">The preview follows once {lacking}.</p>
          ) : preview.error ? (
            <Refusal error={preview.error} />
          ) : (
            plan
          )}
          {passesOver && (
            <Choice
              label="Go on without the calls made after the error"
              hint="Or, under Options, start from the work that they took back."
              checked={passOver}
              onChange={() => setPassOver(!passOver)}
            />
          )}
          {!lacking && (body.input !== undefined || body.with !== undefined) && (
            <div className="stack tight">
              <h3>Your changes</h3>
              <JsonView label="Your changes" value={{ input: body.input, with: body.with }} />
            </div>
          )}
        </section>
      </div>
    </IncidentConfirm>
  );
}

export function RedriveDialog(props: Props) {
  const past = useQuery({
    queryKey: ["past", props.incident.id],
    queryFn: () => recall(props.incident),
    gcTime: 0,
    staleTime: Infinity,
  });
  if (past.data) return <Form {...props} past={past.data} />;
  return (
    <Dialog title={`Redrive ${props.incident.workflow}`} wide onClose={props.onClose}>
      <Loaded query={past}>{() => null}</Loaded>
    </Dialog>
  );
}
