import type { Schemas } from "../api/client";
import { progressOf } from "../run/progress";
import { counted, JsonView, Notice, Sentence, StatusBadge, StatusIcon } from "../ui";

/** What came of a simulated run. */
export function Trial({ run }: { run: Schemas["Trial"] }) {
  const handlers = run.handlers ?? [];
  return (
    <div className="stack tight" role="group" aria-label="Result of the test run">
      {run.not_reached && (
        <Notice tone="warn">
          <strong>Not reached:</strong> the run did not come to <code>{run.not_reached}</code>, so no error was
          simulated. It may need another input, or another step to fail first, as <strong>Drill</strong> tries.
        </Notice>
      )}
      {Boolean(run.steered?.length) && (
        <Notice>
          Steered to the step: <Sentence text={run.steered?.join("; ") ?? ""} />.
        </Notice>
      )}
      <div className="row wrap">
        {!run.not_reached && <StatusBadge status={run.status} />}
        <span className="muted">Simulated: no action was called, and outputs are made up.</span>
      </div>
      {run.error && (
        <p className="prose">
          It failed at <code>{run.error.path ?? "its output"}</code> with <strong>{run.error.type}</strong>:{" "}
          {run.error.message}
        </p>
      )}
      {run.errors.map(({ path, type, directive }, at) => (
        <p key={at}>
          <strong>{type}</strong> at <code>{path}</code> was handled by <strong>{directive}</strong>.
        </p>
      ))}
      {handlers.map(({ id, workflow, status }) => (
        <p key={id} className="row">
          Error workflow <code>{workflow}</code> <StatusBadge status={status} />
        </p>
      ))}
      {run.incidents.length > 0 && !handlers.length && <p>It opens an incident, and starts no error workflow.</p>}
      {progressOf(run).all.map(({ key, step, status }) => (
        <details key={key} className="trial-step">
          <summary className="row">
            <StatusIcon status={status} />
            <code>{step.path}</code>
            <span className="muted">
              {[
                status,
                step.role !== "step" && step.role,
                step.attempts.length > 1 && counted(step.attempts.length, "attempt"),
              ]
                .filter(Boolean)
                .join(" · ")}
            </span>
          </summary>
          <JsonView
            label={`Data of ${step.path}`}
            value={{ input: step.input, output: step.output, error: step.error?.message }}
          />
        </details>
      ))}
    </div>
  );
}
