import "./run.css";

import type { Schemas } from "../api/client";
import { isMap } from "../api/json";
import { JsonView, messageOfError, TextView } from "../ui";

type StepError = Schemas["Error"];

const chain = (error: StepError): StepError[] => [error, ...(error.cause ? chain(error.cause) : [])];

/** What a service said is often the real cause, so it is not left folded away. */
function Reply({ details }: { details: unknown }) {
  const said = isMap(details) && (details.body || details.stderr);
  if (!said) return null;
  return <p className="reply clamped mono">{(typeof said === "string" ? said : JSON.stringify(said)).slice(0, 400)}</p>;
}

export function CauseChain({ error }: { error: StepError }) {
  return (
    <ol className="causes" aria-label="Cause chain">
      {chain(error).map((link, depth) => (
        <li key={depth} className="stack tight">
          <div className="row wrap">
            {depth > 0 && <span className="muted">caused by</span>}
            <strong className="cause-type prose">{link.type}</strong>
            {depth > 0 && link.path && link.path !== error.path && <code>{link.path}</code>}
            <span className="tag">
              {link.outcome_unknown ? "outcome unknown" : link.retryable ? "retryable" : "not retryable"}
            </span>
          </div>
          <p className="prose">{messageOfError(link)}</p>
          <Reply details={link.details} />
          {link.details != null && (
            <details>
              <summary>Details</summary>
              <JsonView label="Details" value={link.details} />
            </details>
          )}
          {link.stack && (
            <details>
              <summary>Stack trace</summary>
              <TextView label="Stack trace" text={link.stack} />
            </details>
          )}
        </li>
      ))}
    </ol>
  );
}
