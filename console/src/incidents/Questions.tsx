// A row for each action in doubt, for a redrive or a rollback.

import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { useState } from "react";
import { data, http, type Schemas } from "../api/client";
import { readJson } from "../api/json";
import { useChange } from "../api/live";
import { Button, CodeField, CopyButton, counted, JsonView, Radios, Refusal, toast } from "../ui";
import type { DialogProps } from "./dialogs";
import { answerOf, type Incident } from "./state";

type Question = Schemas["Question"];
type Purpose = "redrive" | "rollback";

interface Draft {
  /** `open` leaves it to its `verify`, or to being repeated. */
  assume?: Schemas["Answer"]["assume"] | "open";
  text?: string;
}

const LARGEST = 20_000;
const AT_A_TIME = 20;
const MOST_ONE_BY_ONE = 5;

export function useDetails({ id, revision }: Incident, original: boolean, enabled = true) {
  const params = { path: { id }, query: { original, largest: LARGEST } };
  return useQuery({
    queryKey: ["details", id, revision, original],
    queryFn: () => data(http.GET("/api/v1/incidents/{id}/details", { params })),
    enabled,
    placeholderData: keepPreviousData,
    gcTime: 0,
    staleTime: "static",
  });
}

/** How one question stands with what has been entered for it. */
function rowOf(question: Question, purpose: Purpose, { assume: chosen, text = "" }: Draft = {}) {
  const canBeLeft = !question.answer && (question.has_verify || (purpose === "redrive" && question.is_repeatable));
  const assume = (chosen === "open" ? undefined : chosen) ?? question.answer ?? (canBeLeft ? "open" : undefined);
  const reader = purpose === "redrive" ? question.read_in_redrive : question.read_in_rollback;
  const output = assume === "applied" && text.trim() ? readJson(text) : {};
  const lacksOutput = assume === "applied" && Boolean(reader) && !text.trim() && question.output === undefined;
  // Sending a stored answer again would drop its output.
  const isNew = assume && assume !== "open" && (assume !== question.answer || output.value !== undefined);
  const answer = isNew ? { path: question.path, assume, output: output.value } : undefined;
  return { question, canBeLeft, assume, reader, text, error: output.error, lacksOutput, answer } as const;
}

export function useAnswers(purpose: Purpose, questions: Question[] = []) {
  const [drafts, setDrafts] = useState(new Map<string, Draft>());
  const rows = questions.map((question) => rowOf(question, purpose, drafts.get(question.path)));
  const answers = rows.flatMap(({ answer }) => answer ?? []);
  return {
    purpose,
    rows,
    /** For the request. */
    answers: answers.length ? answers : undefined,
    unanswered: rows.filter(({ assume }) => !assume).map(({ question }) => question.path),
    /** The first action whose output is missing or is no JSON. */
    unfit: rows.find(({ error, lacksOutput }) => error || lacksOutput)?.question.path,
    enter: (paths: string[], draft: Draft) =>
      setDrafts(new Map([...drafts, ...paths.map((path) => [path, { ...drafts.get(path), ...draft }] as const)])),
  };
}

const MEANINGS = {
  redrive: ["It is kept, and not run again.", "It runs again."],
  rollback: ["Its undo runs, if it has one.", "Its undo does not run."],
  undo: ["This step of an undo is not run again.", "This step of an undo runs again."],
};

function Row({
  row,
  purpose,
  enter,
}: {
  row: ReturnType<typeof rowOf>;
  purpose: Purpose;
  enter: (draft: Draft) => void;
}) {
  const { path, idempotency_key: key, parameters, output, has_verify, answer: stored } = row.question;
  const [ifApplied, ifNot] = MEANINGS[row.question.is_in_undo ? "undo" : purpose];
  const left = { value: "open" as const, label: has_verify ? "Let verify find out" : "Repeat it, as it is idempotent" };
  const need =
    output !== undefined
      ? "Only to replace the one above."
      : row.reader
        ? `Needed, because ${row.reader} reads it.`
        : "Not needed: nothing that will run reads it.";
  return (
    <li className="stack" aria-label={path}>
      <div className="stack tight">
        <h3 className="mono">{path}</h3>
        {key && (
          <p className="row tight muted">
            <span>
              Idempotency key <code>{key}</code>
            </span>
            <CopyButton text={key} label={`Copy the key of ${path}`} />
          </p>
        )}
        {parameters != null && <JsonView label={`Parameters of ${path}`} value={parameters} />}
      </div>
      <Radios
        label={`Did ${path} take effect?`}
        value={row.assume}
        onChange={(assume) => enter({ assume })}
        options={[
          ...(row.canBeLeft ? [left] : []),
          { value: "applied", label: "It happened", hint: ifApplied },
          { value: "not-applied", label: "It did not happen", hint: ifNot },
        ]}
      />
      {stored && <p className="muted">So far, {answerOf(row.question)}.</p>}
      {row.assume === "applied" && output !== undefined && (
        <JsonView label={`Stored output of ${path}`} value={output} />
      )}
      {row.assume === "applied" && (
        <CodeField
          label={`Output of ${path}`}
          hint={`${need} As JSON.`}
          rows={3}
          value={row.text}
          onChange={(text) => enter({ text })}
          error={row.error}
        />
      )}
    </li>
  );
}

export function Questions({ form, incident, onClose }: DialogProps & { form: ReturnType<typeof useAnswers> }) {
  const { rows, unanswered, answers, purpose, enter } = form;
  const [shown, setShown] = useState(AT_A_TIME);
  async function settleEach() {
    const params = { path: { id: incident.id } };
    let latest = incident;
    for (const answer of answers ?? []) {
      const body = { ...answer, revision: latest.revision };
      latest = await data(http.POST("/api/v1/incidents/{id}/settle", { params, body }));
    }
    return { data: latest };
  }
  const store = useChange(settleEach, () => {
    onClose();
    toast("The answers are stored, and nothing was run");
  });
  return (
    <>
      <ol className="questions" aria-label="Actions in doubt">
        {rows.slice(0, shown).map((row) => (
          <Row key={row.question.path} {...{ row, purpose }} enter={(draft) => enter([row.question.path], draft)} />
        ))}
      </ol>
      <div className="row wrap">
        {rows.length > shown && (
          <Button onClick={() => setShown(shown + AT_A_TIME)}>Show more of {counted(rows.length, "action")}</Button>
        )}
        {unanswered.length > MOST_ONE_BY_ONE && (
          <>
            <Button onClick={() => enter(unanswered, { assume: "applied" })}>
              All {unanswered.length.toLocaleString()} left happened
            </Button>
            <Button onClick={() => enter(unanswered, { assume: "not-applied" })}>None of them did</Button>
          </>
        )}
        {answers && (
          <Button disabled={rows.some(({ error }) => error)} busy={store.isPending} onClick={() => store.mutate()}>
            Only store the answers
          </Button>
        )}
      </div>
      <Refusal error={store.error} />
    </>
  );
}
