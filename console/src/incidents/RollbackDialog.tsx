import { useState } from "react";
import { http } from "../api/client";
import { Loaded, messageOfError, toast } from "../ui";
import { type DialogProps, IncidentConfirm } from "./dialogs";
import { OriginalChoice } from "./OriginalChoice";
import { Questions, useAnswers, useDetails } from "./Questions";
import type { Incident } from "./state";

const tell = ({ closed_at, error }: Incident) =>
  closed_at
    ? toast("Rolled back")
    : toast(`The rollback failed, so the incident stays open: ${messageOfError(error)}`, "bad");

export function RollbackDialog({ incident, onClose }: DialogProps) {
  const { id, revision } = incident;
  const [original, setOriginal] = useState(false);
  const details = useDetails(incident, original);
  const form = useAnswers("rollback", details.data?.questions);
  const body = { answers: form.answers, original: original || undefined, revision };
  return (
    <IncidentConfirm
      title={details.data ? `Roll back ${details.data.scope ?? `this run of ${incident.workflow}`}?` : "Roll back?"}
      verb="Roll back"
      danger
      ready={details.isSuccess && !details.isPlaceholderData && !form.unanswered.length && !form.unfit}
      request={() => http.POST("/api/v1/incidents/{id}/rollback", { params: { path: { id } }, body })}
      onDone={tell}
      {...{ incident, onClose }}
    >
      <Loaded query={details}>
        {({ scope, questions }) => (
          <>
            <p>
              {scope
                ? `Only what was done in ${scope} is undone, latest first. The rest of the run stays as it is.`
                : "The undo steps that are still owed run, latest first."}{" "}
              Then the incident is closed, and cannot be redriven.
            </p>
            {questions.length > 0 && <Questions {...{ form, incident, onClose }} />}
            <OriginalChoice value={original} onChange={setOriginal} />
          </>
        )}
      </Loaded>
    </IncidentConfirm>
  );
}
