import "./incidents.css";

import { ChevronDown, Pencil, RotateCw, Undo2, X } from "lucide-react";
import { Link } from "react-router";
import { http } from "../api/client";
import { links, withQuery } from "../api/links";
import { useCan } from "../api/session";
import { Ago, Button, Labels, MenuButton, messageOfError, toast, toneOf } from "../ui";
import { type DialogProps, IncidentConfirm, openDialog } from "./dialogs";
import { RedriveDialog } from "./RedriveDialog";
import { RollbackDialog } from "./RollbackDialog";
import { answerOf, type Incident, IncidentState, someOf, stateOf } from "./state";
import { Unpause } from "./Unpause";

export { type Incident, IncidentState };

export const isRedrivable = ({ kind, error, run }: Incident) => {
  if (kind !== "stuck") return kind !== "overdue";
  if (error.type === "RestoredError") return true;
  if (error.type === "InDoubtError" || error.type === "StrandedError") return false;
  return error.type === "NotificationError" ? error.message.includes("given up") : Boolean(run);
};

export const placeOf = ({ id, run, path }: Incident) =>
  run ? withQuery(links.run(run), { step: path, incident: id }) : links.incident(id);

function DismissDialog({ incident, onClose }: DialogProps) {
  const params = { path: { id: incident.id }, query: { revision: incident.revision } };
  return (
    <IncidentConfirm
      title="Dismiss this incident?"
      verb="Dismiss"
      danger
      {...{ incident, onClose }}
      onDone={() => toast("Dismissed")}
      request={() => http.POST("/api/v1/incidents/{id}/dismiss", { params })}
    >
      <p>
        {incident.kind === "stuck" || incident.kind === "overdue"
          ? "The incident is closed, but its cause is not mended by that."
          : "The work is given up for good: nothing is run again, and nothing is undone."}
      </p>
    </IncidentConfirm>
  );
}

const SupplyDialog = (props: DialogProps) => <RedriveDialog {...props} supply />;

export function IncidentActions({ incident, compact }: { incident: Incident; compact?: boolean }) {
  const show = (Dialog: typeof DismissDialog) => () => openDialog(Dialog, incident);
  const offered = useCan("operator") && !incident.closed_at && !incident.busy_with;
  const redrivable = isRedrivable(incident) && !incident.undo_failed;
  const hasSteps = redrivable && incident.kind !== "stuck" && incident.run;
  const variant = compact ? "plain" : "primary";
  const undoes = incident.kind === "incomplete" ? "Undo what the parked work did" : "Undo what was done";
  const more = [
    hasSteps &&
      !incident.in_doubt.length && {
        label: "Supply an output",
        hint: "Go on as if the step had succeeded",
        icon: Pencil,
        onSelect: show(SupplyDialog),
      },
    hasSteps && { label: "Roll back", hint: `${undoes}, and give up`, icon: Undo2, onSelect: show(RollbackDialog) },
    { label: "Dismiss", hint: "Give up, and leave all as it is", icon: X, danger: true, onSelect: show(DismissDialog) },
  ].flatMap((item) => item || []);
  return (
    <div className="incident-actions row">
      {offered && incident.undo_failed && (
        <Button variant={variant} icon={Undo2} onClick={show(RollbackDialog)}>
          Roll back…
        </Button>
      )}
      {offered && redrivable && (
        <Button variant={variant} icon={RotateCw} onClick={show(RedriveDialog)}>
          {incident.in_doubt.length ? "Settle" : "Redrive"}…
        </Button>
      )}
      {offered && (
        <MenuButton icon={ChevronDown} label="More actions" items={more}>
          More
        </MenuButton>
      )}
    </div>
  );
}

const MOST_KEYS = 5;

/** By these a person can look the actions up at the service. */
function IdempotencyKeys({ incident: { doubts, error, path } }: { incident: Incident }) {
  const actions = doubts.length ? doubts : [{ path, idempotency_key: error.idempotency_key }];
  const lines = actions.flatMap((each, at) =>
    each.idempotency_key ? (
      <p key={at} className="muted">
        Idempotency key of <code>{each.path}</code>: <code>{each.idempotency_key}</code>
        {"answer" in each && each.answer && `; ${answerOf(each)}`}
      </p>
    ) : (
      []
    ),
  );
  if (lines.length <= MOST_KEYS) return lines;
  return (
    <details>
      <summary>{lines.length.toLocaleString()} idempotency keys</summary>
      {lines}
    </details>
  );
}

/** What went wrong, how it stands, and what can be done about it. `on` is the run whose page it stands on. */
export function IncidentBar({ incident, project, on }: { incident: Incident; project: string; on?: string }) {
  const { error, path, closed_at, retry_at, busy_with, in_doubt } = incident;
  const elsewhere = incident.run && incident.run !== on;
  const isPause = !closed_at && error.kind === "server" && ["PausedError", "WorkflowGoneError"].includes(error.type);
  return (
    <section className="incident-bar row wrap" data-tone={toneOf(stateOf(incident))} aria-label="Incident">
      <div className="grow stack tight">
        <p className="clamped">
          <strong>{error.type}</strong>
          {path && (
            <>
              {" "}
              at <code>{path}</code>
            </>
          )}
          : {messageOfError(error)}
        </p>
        <p className="row wrap muted">
          <IncidentState incident={incident} />
          {closed_at ? (
            <span>
              Closed <Ago at={closed_at} />
            </span>
          ) : busy_with ? (
            busy_with !== on && <Link to={links.run(busy_with)}>Follow the run</Link>
          ) : in_doubt.length ? (
            <span>
              Nobody knows whether <code>{someOf(in_doubt)}</code> took effect. Check with the service first.
            </span>
          ) : retry_at ? (
            <span>
              Redriven automatically <Ago at={retry_at} />
            </span>
          ) : (
            <span>
              Opened <Ago at={incident.created_at} />
              {!isRedrivable(incident) && "; it resolves itself once its cause is mended"}
            </span>
          )}
          {elsewhere && <Link to={placeOf(incident)}>The run that it last failed in</Link>}
          <Link to={links.group(project, incident.group)}>Others with this cause</Link>
        </p>
        <IdempotencyKeys incident={incident} />
        {elsewhere && incident.busy_with !== on && !closed_at && <Labels of={incident} to="/" />}
      </div>
      {isPause && <Unpause project={project} workflow={incident.workflow} />}
      <IncidentActions incident={incident} />
    </section>
  );
}
