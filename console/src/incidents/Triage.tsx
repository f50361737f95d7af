// What a team on call says of a group: who has taken it, a note, and a mute.

import "./triage.css";

import { Bell, BellOff, Hand, StickyNote, UserCheck, UserMinus } from "lucide-react";
import { use, useState } from "react";
import { http } from "../api/client";
import { useChange } from "../api/live";
import { MeContext, useCan } from "../api/session";
import { Ago, Button, Changed, Confirm, counted, exactly, Field, Refusal, SelectField, span, useNow } from "../ui";
import type { Group } from "./groups";

const HOUR = 3600;
const LENGTHS = {
  "30 minutes": HOUR / 2,
  "1 hour": HOUR,
  "4 hours": 4 * HOUR,
  "12 hours": 12 * HOUR,
  "1 day": 24 * HOUR,
  "3 days": 72 * HOUR,
};

interface Props {
  group: Group;
  onClose: () => void;
}

const at = ({ project, group }: Group) => ({ path: { project, group } });

function NoteDialog({ group, onClose }: Props) {
  const { note, noted_by } = group.triage;
  const [text, setText] = useState(note ?? "");
  const [seen] = useState(note);
  const removes = note && !text.trim();
  const isTheirs = note && note !== seen && note !== text.trim();
  return (
    <Confirm
      title="A note for the team"
      verb={removes ? "Remove the note" : isTheirs ? "Replace their note" : "Save"}
      ready={Boolean(removes) || Boolean(text.trim())}
      onClose={onClose}
      request={() => http.PUT("/api/v1/projects/{project}/groups/{group}/note", { params: at(group), body: { text } })}
    >
      {isTheirs && (
        <Changed>
          <strong>{noted_by} has written this note since you opened this:</strong> {note}
        </Changed>
      )}
      <Field label="Note" hint="It shows until the group's last incident is closed. The audit log keeps each version.">
        {(control) => (
          <textarea
            className="input"
            rows={5}
            maxLength={2000}
            value={text}
            onChange={(event) => setText(event.target.value)}
            {...control}
          />
        )}
      </Field>
    </Confirm>
  );
}

function MuteDialog({ group, onClose }: Props) {
  const [seconds, setSeconds] = useState(HOUR);
  const { muted_by, muted_until } = group.triage;
  return (
    <Confirm
      title="Mute this group"
      verb={muted_until ? "Replace the mute" : "Mute"}
      onClose={onClose}
      request={() =>
        http.POST("/api/v1/projects/{project}/groups/{group}/mute", { params: at(group), body: { seconds } })
      }
    >
      {muted_until && (
        <Changed>
          <strong>{muted_by} has muted this group since you opened this,</strong> until {exactly(muted_until)}.
        </Changed>
      )}
      <SelectField label="For" hint="At most 3 days." value={seconds} onChange={(value) => setSeconds(Number(value))}>
        {Object.entries(LENGTHS).map(([words, length]) => (
          <option key={length} value={length}>
            {words}
          </option>
        ))}
      </SelectField>
      <p>
        The notification channels get no message about this group's failures until then, or until its last incident is
        closed. After that they are told how many they missed.
      </p>
      <p>
        <strong>Other alerts go on:</strong> error workflows still run and send what they send, and rules on a
        workflow's failure rate or its failures in a row still notify. The incidents still open and stay in the inbox.
      </p>
    </Confirm>
  );
}

export function TriageBar({ group }: { group: Group }) {
  const { taken_by, taken_at, note, noted_by, noted_at, muted_by, muted_until, muted_failures } = group.triage;
  const [Open, setOpen] = useState<typeof NoteDialog>();
  const operator = useCan("operator");
  const isMine = taken_by === use(MeContext).name;
  const taking = useChange(() =>
    isMine
      ? http.POST("/api/v1/projects/{project}/groups/{group}/release", { params: at(group) })
      : http.POST("/api/v1/projects/{project}/groups/{group}/take", {
          params: { ...at(group), query: { over: Boolean(taken_by) } },
        }),
  );
  const unmuting = useChange(() =>
    http.POST("/api/v1/projects/{project}/groups/{group}/unmute", { params: at(group) }),
  );
  return (
    <section className="triage stack" aria-label="Triage">
      <div className="row wrap">
        <p className="grow" role="status">
          {taken_by && taken_at ? (
            <>
              Taken by <strong>{isMine ? "you" : taken_by}</strong> <Ago at={taken_at} />.
            </>
          ) : (
            <span className="muted">Nobody has taken this group.</span>
          )}{" "}
          {muted_until && (
            <>
              Muted by <strong>{muted_by}</strong> until {exactly(muted_until)}, with{" "}
              {counted(muted_failures ?? 0, "failure")} since.
            </>
          )}
        </p>
        {operator && (
          <div className="row wrap">
            <Button icon={isMine ? UserMinus : Hand} onClick={() => taking.mutate()}>
              {isMine ? "Release" : taken_by ? "Take over" : "Take"}
            </Button>
            <Button icon={StickyNote} onClick={() => setOpen(() => NoteDialog)}>
              {note ? "Edit the note…" : "Add a note…"}
            </Button>
            <Button
              icon={muted_until ? Bell : BellOff}
              onClick={() => (muted_until ? unmuting.mutate() : setOpen(() => MuteDialog))}
            >
              {muted_until ? "Unmute" : "Mute…"}
            </Button>
          </div>
        )}
      </div>
      {note && (
        <blockquote>
          <p className="prose">{note}</p>
          <p className="hint">
            {noted_by}, {noted_at && <Ago at={noted_at} />}
          </p>
        </blockquote>
      )}
      <Refusal error={taking.error ?? unmuting.error} />
      {Open && <Open group={group} onClose={() => setOpen(undefined)} />}
    </section>
  );
}

function MutedFor({ until }: { until: string }) {
  const ms = Date.parse(until) - useNow();
  return <span title={`Until ${exactly(until)}`}>Muted for {span(ms, ms < HOUR * 1000 ? 1 : 2)}</span>;
}

/** The same in one line, for the inbox. */
export function TriageLine({ group: { triage } }: { group: Group }) {
  if (!(triage.taken_by ?? triage.muted_until ?? triage.note)) return null;
  return (
    <div className="triage-line row wrap muted">
      {triage.taken_by && (
        <span className="row">
          <UserCheck />
          <span className="clip">Taken by {triage.taken_by}</span>
        </span>
      )}
      {triage.muted_until && (
        <span className="row">
          <BellOff />
          <MutedFor until={triage.muted_until} />
        </span>
      )}
      {triage.note && (
        <span className="row">
          <StickyNote />
          <span className="clip">{triage.note}</span>
        </span>
      )}
    </div>
  );
}
