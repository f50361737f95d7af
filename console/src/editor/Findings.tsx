import { CircleAlert, CircleCheck, TriangleAlert } from "lucide-react";
import type { Schemas } from "../api/client";
import { Sentence } from "../ui";
import { goToLine } from "./code";
import { useDraft } from "./draft";

type Finding = Schemas["DraftFinding"];

export function FindingIcon({ finding: { is_error } }: { finding: Pick<Finding, "is_error"> }) {
  const Icon = is_error ? CircleAlert : TriangleAlert;
  return (
    <>
      <Icon className="toned" data-tone={is_error ? "bad" : "warn"} />
      <span className="unseen">{is_error ? "Error" : "Warning"}</span>
    </>
  );
}

export function Findings() {
  const { draft, sketch } = useDraft();
  function open({ pointer, line }: Finding) {
    if (pointer) draft.select(pointer);
    if (pointer && line) goToLine(draft.view, line);
  }
  if (!sketch.findings.length) {
    return (
      <p className="row muted">
        <CircleCheck className="toned" data-tone="good" /> The check finds nothing wrong.
      </p>
    );
  }
  return (
    <ul className="findings">
      {sketch.findings.map((finding, at) => (
        <li key={at}>
          <button type="button" disabled={!finding.pointer} onClick={() => open(finding)}>
            <FindingIcon finding={finding} />
            <span className="grow prose">
              <Sentence text={finding.message} />
            </span>
            <span className="muted">
              {[finding.file, finding.line && `line ${finding.line}`].filter(Boolean).join(", ")}
            </span>
          </button>
        </li>
      ))}
    </ul>
  );
}
