import "./incidents.css";

import { Ellipsis, Pencil, RotateCw, Undo2, X } from "lucide-react";
import { useState } from "react";
import { Link } from "react-router";
import { http, type Schemas } from "../api/client";
import { links, withQuery } from "../api/links";
import { useCan } from "../api/session";
import { Ago, Button, Confirm, MenuButton, StatusBadge, type StatusName, toast, toneOf } from "../ui";
import { RedriveDialog } from "./RedriveDialog";
import { RollbackDialog } from "./RollbackDialog";

export type Incident = Schemas["Incident"];

export const isRedrivable = ({ kind, error, run }: Incident) => {
  if (kind !== "stuck") return kind !== "overdue";
  if (error.type === "RestoredError") return true;
  return error.type === "NotificationError" ? error.message.includes("given up") : Boolean(run);
};

export const placeOf = ({ id, run, path }: Incident) =>
  run ? withQuery(links.run(run), { step: path }) : links.incident(id);

function stateOf({ state, busy_with, in_doubt, closed_at }: Incident): StatusName {
  return closed_at ? state : busy_with ? "redriving" : in_doubt.length ? "in doubt" : state;
}

export const IncidentState = ({ incident }: { incident: Incident }) => <StatusBadge status={stateOf(incident)} />;

interface DialogProps {
  incident: Incident;
  onClose: () => void;
}

function DismissDialog({ incident: { id }, onClose }: DialogProps) {
  return (
    <Confirm
      title="Dismiss this incident?"
      verb="Dismiss"
      danger
      onClose={onClose}
      onDone={() => toast("Dismissed")}
      request={() => http.POST("/api/v1/incidents/{id}/dismiss", { params: { path: { id } } })}
    >
      <p>The work is given up for good: nothing is run again, and nothing is undone.</p>
    </Confirm>
  );
}

const SupplyDialog = (props: DialogProps) => <RedriveDialog {...props} supply />;

export function IncidentActions({ incident, compact }: { incident: Incident; compact?: boolean }) {
  // The dialog keeps the incident as it was, and so outlives the buttons.
  const [open, setOpen] = useState<{ Dialog: typeof DismissDialog; incident: Incident }>();
  const show = (Dialog: typeof DismissDialog) => () => setOpen({ Dialog, incident });
  const offered = useCan("operator") && !incident.closed_at && !incident.busy_with;
  const hasSteps = isRedrivable(incident) && incident.kind !== "stuck" && incident.run;
  const more = [
    ...(hasSteps
      ? [
          {
            label: "Supply an output",
            hint: "Go on as if the step had succeeded",
            icon: Pencil,
            onSelect: show(SupplyDialog),
          },
          { label: "Roll back", hint: "Undo what was done, and give up", icon: Undo2, onSelect: show(RollbackDialog) },
        ]
      : []),
    { label: "Dismiss", hint: "Give up, and leave all as it is", icon: X, danger: true, onSelect: show(DismissDialog) },
  ];
  return (
    <div className="incident-actions row">
      {offered && isRedrivable(incident) && (
        <Button variant={compact ? "plain" : "primary"} icon={RotateCw} onClick={show(RedriveDialog)}>
          {incident.in_doubt.length ? "Settle" : "Redrive"}…
        </Button>
      )}
      {offered && <MenuButton icon={Ellipsis} label="More actions" items={more} />}
      {open && <open.Dialog incident={open.incident} onClose={() => setOpen(undefined)} />}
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

/** What went wrong, how it stands, and what can be done about it. */
export function IncidentBar({ incident, project }: { incident: Incident; project: string }) {
  const { error, path, closed_at, retry_at, busy_with, in_doubt } = incident;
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
          : {error.message}
        </p>
        <p className="row wrap muted">
          <IncidentState incident={incident} />
          {closed_at ? (
            <span>
              Closed <Ago at={closed_at} />
            </span>
          ) : busy_with ? (
            <Link to={links.run(busy_with)}>Follow the run</Link>
          ) : in_doubt.length ? (
            <span>
              Nobody knows whether <code>{in_doubt.join(", ")}</code> took effect. Check with the service first.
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
          <Link to={links.group(project, incident.group)}>Others with this cause</Link>
        </p>
        <IdempotencyKeys incident={incident} />
      </div>
      <IncidentActions incident={incident} />
    </section>
  );
}
