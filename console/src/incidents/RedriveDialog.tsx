import { useQuery } from "@tanstack/react-query";
import { useMemo, useState } from "react";
import { useNavigate } from "react-router";
import { http, type Schemas } from "../api/client";
import { isMap, mergePatch, OMITTED, prettyJson, readJson, SMALL_VALUES } from "../api/json";
import { links } from "../api/links";
import { readRunWith, useWholeRun } from "../run/progress";
import { filledIn, READ_UNASKED } from "../run/Value";
import {
  Choice,
  CodeField,
  Confirm,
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
import { Plan } from "./Plan";
import { usePreview, useUnanswered } from "./previews";

type Incident = Schemas["Incident"];

const MASK = "***";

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
    filledIn(run.input, { id, part: "input" }, READ_UNASKED),
    filledIn(failed?.input, { id: holder.id, part: "input", step, nth: nth + 1 }, READ_UNASKED),
  ]);
  return { input, failed: step, parameters };
}

function EarlierSteps({ run }: { run: string }) {
  const steps = useWholeRun(run).query.data?.steps;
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
  if (carries(OMITTED) || reachesIntoOmitted(before, patch))
    return { patch, error: `${OMITTED} stands for a value too large to edit here. Use \`mendflow redrive\` for that.` };
  return { patch };
}

function useEdit(before: unknown) {
  const [text, setText] = useState(() => prettyJson(before));
  const { patch, error } = useMemo(() => changeOf(before, text), [before, text]);
  return { patch, field: { value: text, onChange: setText, error, rows: 11 } };
}

interface Props {
  incident: Incident;
  supply?: boolean;
  onClose: () => void;
}

function Form({ incident, supply, onClose, past }: Props & { past: Awaited<ReturnType<typeof recall>> }) {
  const { id, in_doubt: doubts } = incident;
  const navigate = useNavigate();
  const unanswered = useUnanswered(incident);
  const needsNoAnswer = Boolean(unanswered && !unanswered.in_doubt?.length);
  const hasVerify = Boolean(unanswered?.to_verify?.length);
  const [chosen, setWay] = useState<"unanswered" | "again" | "supply" | undefined>(supply ? "supply" : undefined);
  // About an action in doubt, no answer is chosen beforehand.
  const way = chosen ?? (!doubts.length ? "again" : needsNoAnswer ? "unanswered" : undefined);
  const [tab, setTab] = useState<"input" | "parameters" | "options">("input");
  const [outputText, setOutputText] = useState("{}");
  const [step, setStep] = useState(doubts[0]);
  const [from, setFrom] = useState("");
  const [original, setOriginal] = useState(false);
  const input = useEdit(past.input);
  const parameters = useEdit(past.parameters);
  const output = readJson(outputText);

  const supplied = way === "supply";
  const body: Schemas["Redrive"] = {
    ...(supplied
      ? { output: output.value, step: doubts.length > 1 ? step : undefined }
      : { input: input.patch, with: parameters.patch, from: from || undefined }),
    assume: doubts.length > Number(supplied) && way !== "unanswered" ? "not-applied" : undefined,
    original: original || undefined,
  };
  const mistake = supplied ? output.error : (input.field.error ?? parameters.field.error);
  const preview = usePreview(id, way && !mistake ? body : undefined);
  const subject = doubts.join(", ") || incident.path || "the failed step";
  const versionChoice = (
    <Choice
      label="Use the definition that the run had"
      hint="Otherwise the current one is used, with any fix."
      checked={original}
      onChange={() => setOriginal(!original)}
    />
  );

  return (
    <Confirm
      title={`Redrive ${incident.workflow}`}
      verb="Redrive"
      wide={Boolean(incident.run)}
      ready={preview.current}
      onClose={onClose}
      request={() =>
        http.POST("/api/v1/incidents/{id}/redrive", {
          params: { path: { id }, query: SMALL_VALUES },
          body: { ...body, preview: preview.data?.id },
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
            <Radios
              label={doubts.length ? `Did ${subject} take effect?` : `What should become of ${subject}?`}
              value={way}
              onChange={setWay}
              options={[
                ...(needsNoAnswer
                  ? [
                      {
                        value: "unanswered" as const,
                        label: hasVerify ? "Let verify find out" : "Repeat it, as it is idempotent",
                      },
                    ]
                  : []),
                { value: "again", label: doubts.length ? "It did not happen: run it again" : "Run it again" },
                {
                  value: "supply",
                  label: doubts.length ? "It happened: supply its output and go on" : "Supply its output and go on",
                },
              ]}
            />
            {supplied && doubts.length > 1 && (
              <SelectField
                label="Which action"
                hint={`The others run again${hasVerify ? ", unless their verify finds that they happened" : ""}.`}
                value={step}
                onChange={setStep}
              >
                {doubts.map((path) => (
                  <option key={path}>{path}</option>
                ))}
              </SelectField>
            )}
            {supplied && (
              <CodeField
                label="Output"
                hint="As JSON. Later steps read this."
                rows={10}
                value={outputText}
                onChange={setOutputText}
                error={output.error}
              />
            )}
            {supplied && versionChoice}
            {way && !supplied && (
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
                  (past.parameters ? (
                    <CodeField
                      label={`Parameters of ${past.failed}`}
                      hint="Your changes hold for this step alone. A null removes its key."
                      {...parameters.field}
                    />
                  ) : (
                    <p className="muted">The step failed before it had parameters, or takes none.</p>
                  ))}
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
          {!way ? (
            <>
              <p className="muted">Look at the service's own records, then say what happened.</p>
              {unanswered && <Plan previews={[unanswered]} doubtsOnly />}
            </>
          ) : mistake ? (
            <p className="muted">
              The preview follows once the {supplied ? "output is" : input.field.error ? "input is" : "parameters are"}{" "}
              mended.
            </p>
          ) : preview.error ? (
            <Refusal error={preview.error} />
          ) : preview.data ? (
            <Plan previews={[preview.data]} />
          ) : (
            <Loading />
          )}
          {!mistake && (body.input !== undefined || body.with !== undefined) && (
            <div className="stack tight">
              <h3>Your changes</h3>
              <JsonView label="Your changes" value={{ input: body.input, with: body.with }} />
            </div>
          )}
        </section>
      </div>
    </Confirm>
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
