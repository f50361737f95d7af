import type { Schemas } from "../api/client";
import { inConsoleWords, Notice, StatusIcon } from "../ui";

const DOUBTS = [
  ["in_doubt", "in doubt", "In doubt", "a person must say whether it happened"],
  ["to_verify", "waiting", "Verified first", "kept if it happened, and run if not"],
  ["passed_over", "warning", "Called after the error", "may have taken back earlier work"],
] as const;
const PARTS = [
  ["repeated", "warning", "Repeated", "ran before, or may have"],
  ["run", "queued", "Run", "failed, or never started"],
  ["kept", "completed", "Kept", "finished, and not run again"],
] as const;

/** A loop's items are counted under their step, but for a single one. */
function tally(paths: string[]) {
  const byStep = Object.entries(Object.groupBy(paths, (path) => path.replace(/\[\d+]/g, "")));
  return byStep.map(([step, all = []]) => (all.length > 1 ? `${step} ×${all.length.toLocaleString()}` : all[0]));
}

/** What one or many redrives would do. */
export function Plan({ previews, doubtsOnly }: { previews: Schemas["Preview"][]; doubtsOnly?: boolean }) {
  const doubts = DOUBTS.filter(([part]) => previews.some((preview) => preview[part]?.length));
  const notes = [...new Set(previews.flatMap((preview) => preview.notes ?? []))];
  const lists = [...doubts, ...(doubtsOnly ? [] : PARTS)].map(([part, status, title, meaning]) => {
    const steps = tally(previews.flatMap((preview) => preview[part] ?? []));
    return (
      <div
        key={part}
        role="group"
        aria-label={title}
        className="stack tight"
        data-tone={part === "repeated" && steps.length ? "warn" : "plain"}
      >
        <div className="row">
          <StatusIcon status={steps.length ? status : "skipped"} />
          <strong>{title}</strong>
          <span className="hint">{steps.length ? meaning : "nothing"}</span>
        </div>
        {steps.length > 0 && (
          <ul className="chips">
            {steps.map((step) => (
              <li key={step}>{step}</li>
            ))}
          </ul>
        )}
      </div>
    );
  });
  return (
    <>
      {notes.map((note) => (
        <Notice key={note} tone="warn">
          {inConsoleWords(note)}
        </Notice>
      ))}
      {lists}
    </>
  );
}
