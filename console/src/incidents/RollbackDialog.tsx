import { useState } from "react";
import { data, http, type Schemas } from "../api/client";
import { readJson } from "../api/json";
import { CodeField, Confirm, Radios, toast } from "../ui";
import { useUnanswered } from "./previews";

type Incident = Schemas["Incident"];

interface Answer {
  assume: Schemas["Settlement"]["assume"];
  text: string;
}

const outputOf = (answer?: Answer) => (answer?.assume === "applied" && answer.text.trim() ? readJson(answer.text) : {});

interface QuestionProps {
  path: string;
  hasVerify: boolean;
  answer?: Answer;
  onChange: (answer: Answer) => void;
}

function Question({ path, hasVerify, answer, onChange }: QuestionProps) {
  return (
    <>
      <Radios
        label={`Did ${path} take effect?`}
        value={answer?.assume}
        onChange={(assume) => onChange({ assume, text: answer?.text ?? "" })}
        options={[
          { value: "applied", label: "It happened", hint: "It counts as finished, so its undo runs too." },
          { value: "not-applied", label: "It did not happen", hint: "Its undo does not run." },
        ]}
      />
      {hasVerify && !answer && (
        <p className="muted">
          Without an answer, its <code>verify</code> finds out first.
        </p>
      )}
      {answer?.assume === "applied" && (
        <CodeField
          label={`Output of ${path}`}
          hint="As JSON. Needed only if its undo reads it and none was given before."
          value={answer.text}
          onChange={(text) => onChange({ ...answer, text })}
          error={outputOf(answer).error}
        />
      )}
    </>
  );
}

export function RollbackDialog({ incident, onClose }: { incident: Incident; onClose: () => void }) {
  const params = { path: { id: incident.id } };
  const [answers, setAnswers] = useState<Record<string, Answer>>({});
  const toVerify = useUnanswered(incident)?.to_verify ?? [];
  const ready =
    incident.in_doubt.every((path) => answers[path] || toVerify.includes(path)) &&
    Object.values(answers).every((answer) => !outputOf(answer).error);
  async function request() {
    for (const [path, answer] of Object.entries(answers)) {
      const body = { path, assume: answer.assume, output: outputOf(answer).value };
      await data(http.POST("/api/v1/incidents/{id}/settle", { params, body }));
    }
    return http.POST("/api/v1/incidents/{id}/rollback", { params, body: {} });
  }
  const tell = ({ closed_at, error }: Incident) =>
    closed_at
      ? toast("Rolled back and dismissed")
      : toast(`The rollback failed, so the incident stays open: ${error.message}`, "bad");
  return (
    <Confirm title="Roll this run back?" verb="Roll back" danger {...{ ready, request, onClose }} onDone={tell}>
      <p>
        The undo steps that are still owed run, latest first. Then the incident is dismissed, and cannot be redriven.
      </p>
      {incident.doubts.map(({ path, answer }) => (
        <Question
          key={path}
          path={path}
          hasVerify={toVerify.includes(path)}
          answer={answers[path] ?? (answer ? { assume: answer, text: "" } : undefined)}
          onChange={(given) => setAnswers({ ...answers, [path]: given })}
        />
      ))}
    </Confirm>
  );
}
