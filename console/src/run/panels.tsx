import { ChevronLeft, ChevronRight } from "lucide-react";
import type { ReactNode } from "react";
import { api, type Schemas } from "../api/client";
import { omittedBytes } from "../api/json";
import {
  Ago,
  Button,
  counted,
  exactly,
  JsonView,
  Notice,
  StatusBadge,
  StatusIcon,
  type StatusName,
  TextView,
  Took,
} from "../ui";
import { CauseChain } from "./CauseChain";
import { History } from "./History";
import { isProblem, type Occurrence, type Run } from "./progress";
import { RunLink } from "./Related";
import { UnreadMessages } from "./Standing";
import { type Place, Value } from "./Value";

const LISTED = 50;
const FATES: Partial<Record<StatusName, string>> = {
  parked: "The work that this error cut short is parked until it is redriven, rolled back or dismissed.",
  redriven: "The work that this error cut short was parked, and has since been redriven.",
  "rolled back": "The work that this error cut short was parked, and has since been rolled back.",
  dismissed: "The work that this error cut short was parked, and has since been given up.",
};

function Section({ title, children }: { title: string; children: ReactNode }) {
  return (
    <section className="stack tight">
      <h3>{title}</h3>
      {children}
    </section>
  );
}

function Data({ title, value, place }: { title: string; value: unknown; place: Place }) {
  return (
    value != null && (
      <Section title={title}>
        <Value key={JSON.stringify(place)} label={title} value={value} place={place} />
      </Section>
    )
  );
}

function Attempts({ step: { attempts, error: last } }: { step: Schemas["Step"] }) {
  const skipped = Math.max(0, attempts.length - LISTED);
  return (
    <Section
      title={
        skipped ? `The last ${LISTED} of ${counted(attempts.length, "attempt")}` : counted(attempts.length, "attempt")
      }
    >
      <ol className="attempts">
        {attempts.slice(skipped).map((attempt, at) => {
          const { error, logs, started_at, ended_at } = attempt;
          const lines = logs.map(
            ({ level, message }) =>
              `${level.padEnd(7)} ${typeof message === "string" ? message : JSON.stringify(message)}`,
          );
          return (
            <li key={at} className="stack tight">
              <div className="row">
                <StatusIcon status={error ? "failed" : ended_at ? "completed" : "running"} />
                <span className="grow clip">
                  {skipped + at + 1}. {error?.type ?? (ended_at ? "Succeeded" : "Not finished")}
                </span>
                <span className="muted" title={exactly(started_at)}>
                  {new Date(started_at).toLocaleTimeString()}
                  {ended_at && (
                    <>
                      {" "}
                      · <Took of={attempt} />
                    </>
                  )}
                </span>
              </div>
              {error && error.message !== last?.message && (
                <p className="hint clamped" title={error.message}>
                  {error.message}
                </p>
              )}
              {lines.length > 0 && <TextView label={`Logs of attempt ${skipped + at + 1}`} text={lines.join("\n")} />}
            </li>
          );
        })}
      </ol>
    </Section>
  );
}

function Stepper({
  times,
  now,
  partly,
  select,
}: {
  times: Occurrence[];
  now: Occurrence;
  partly: boolean;
  select: (key: string) => void;
}) {
  const at = times.indexOf(now);
  const go = (to?: Occurrence) => ({ disabled: !to, onClick: () => to && select(to.key) });
  const problem = times.find((each, index) => index > at && isProblem(each)) ?? times.find(isProblem);
  return (
    <div className="row">
      <Button icon={ChevronLeft} label="The one before" {...go(times[at - 1])} />
      <Button icon={ChevronRight} label="The next one" {...go(times[at + 1])} />
      <span className="grow muted">
        {(at + 1).toLocaleString()} of {times.length.toLocaleString()}
        {partly && " loaded"}
      </span>
      {problem && problem !== now && <Button {...go(problem)}>Next problem</Button>}
    </div>
  );
}

export function StepPanel({
  id,
  occurrence,
  times,
  partly,
  select,
  detail,
}: {
  /** The run's. */
  id: string;
  occurrence: Occurrence;
  /** What the step does, in a line. */
  detail?: string;
  times: Occurrence[];
  /** Whether `times` may lack some. */
  partly: boolean;
  select: (key: string) => void;
}) {
  const { step, status, kept, nth } = occurrence;
  return (
    <>
      <div className="stack tight">
        <div className="row">
          <h2 className="grow clip">{step.path}</h2>
          <StatusBadge status={status} />
        </div>
        {detail && <p className="clamped mono">{detail}</p>}
        <p className="muted">
          {kept ? (
            "Kept from the earlier run"
          ) : (
            <>
              Started <Ago at={step.started_at} /> · <Took of={step} />
            </>
          )}
          {step.role !== "step" && (
            <>
              {" "}
              · {step.role} of <code>{step.because_of ?? "the workflow"}</code>
            </>
          )}
          {step.waits_until && (
            <>
              {" "}
              · its wait ends <Ago at={step.waits_until} />
            </>
          )}
        </p>
      </div>
      {times.length > 1 && <Stepper now={occurrence} {...{ times, partly, select }} />}
      {step.child && (
        <div className="row">
          <RunLink id={step.child} relation="Child run" />
        </div>
      )}
      {FATES[status] && <Notice tone={status === "parked" ? "warn" : "plain"}>{FATES[status]}</Notice>}
      {status === "handled" && (
        <Notice tone="warn">
          The run went on from this error
          {step.directive && (
            <>
              , by <strong>{step.directive}</strong>
            </>
          )}
          .
        </Notice>
      )}
      {step.error && (
        <Section title="Error">
          <CauseChain error={step.error} />
        </Section>
      )}
      {step.attempts.length > 0 && <Attempts step={step} />}
      <Data title="Input" value={step.input} place={{ id, part: "input", step: step.path, nth }} />
      <Data title="Output" value={step.output} place={{ id, part: "output", step: step.path, nth }} />
    </>
  );
}

const PENDING: Record<Schemas["Pending"]["state"], string> = {
  Scheduled: "is under way",
  BackingOff: "is waiting",
  Started: "has started its operation",
  CancelRequested: "has been asked to cancel",
};

function Pending({ steps, select }: { steps: Schemas["Pending"][]; select: (key: string) => void }) {
  return (
    <Section title={counted(steps.length, "pending step") + (steps.length > LISTED ? `, the first ${LISTED}` : "")}>
      {steps.slice(0, LISTED).map((each, at) => (
        <div key={at} className="stack tight">
          <button type="button" className="handled row" onClick={() => select(each.path)}>
            <code>{each.path}</code>
            <span className="grow clip">
              Attempt {each.attempt} {PENDING[each.state]}{" "}
              {each.state === "BackingOff" && each.next_attempt_schedule_time && (
                <span className="muted">
                  · due <Ago at={each.next_attempt_schedule_time} />
                </span>
              )}
            </span>
          </button>
          {each.last_attempt_failure && (
            <p className="hint clamped">
              Last failure: {each.last_attempt_failure.type}: {each.last_attempt_failure.message}
            </p>
          )}
          {each.operation_token && (
            <p className="hint clamped">
              Operation token <code>{each.operation_token}</code>
            </p>
          )}
        </div>
      ))}
    </Section>
  );
}

function Edits({ run }: { run: Run }) {
  const title = "Changes made for this redrive";
  const largest = Math.max(0, ...omittedBytes(run.edits));
  const params = { path: { id: run.id }, query: { last_steps: 0, largest } };
  const whole = api.useQuery("get", "/api/v1/runs/{id}", { params }, { enabled: largest > 0, staleTime: Infinity });
  return (
    <Section title={title}>
      <JsonView label={title} value={whole.data?.edits ?? run.edits} />
    </Section>
  );
}

export function RunPanel({
  run,
  incidents,
  select,
}: {
  run: Run;
  incidents: Schemas["Incident"][];
  select: (key: string) => void;
}) {
  return (
    <>
      {run.error && (
        <Section title="Error">
          <CauseChain error={run.error} />
        </Section>
      )}
      {!!run.unread_count && (
        <Section
          title={
            counted(run.unread_count, "unread message") +
            (run.unread_count > (run.unread_messages?.length ?? 0) ? `, the first ${run.unread_messages?.length}` : "")
          }
        >
          <UnreadMessages run={run} />
        </Section>
      )}
      {!!run.pending?.length && <Pending steps={run.pending} select={select} />}
      {run.errors.length > 0 && (
        <Section
          title={
            counted(run.errors.length, "handled error") + (run.errors.length > LISTED ? `, the first ${LISTED}` : "")
          }
        >
          {run.errors.slice(0, LISTED).map(({ path, type, message, directive }, at) => (
            <button
              key={at}
              type="button"
              className="handled row"
              disabled={!path}
              onClick={() => path && select(path)}
            >
              <code>{path}</code>
              <span className="grow clip">
                {type}: {message}
              </span>
              <span className="tag">{directive === "break" ? "break: parked" : directive}</span>
            </button>
          ))}
        </Section>
      )}
      <Section title="Input">
        <Value label="Input" value={run.input} place={{ id: run.id, part: "input" }} />
      </Section>
      <Data title="Output" value={run.output} place={{ id: run.id, part: "output" }} />
      {Object.keys(run.edits ?? {}).length > 0 && <Edits run={run} />}
      <History project={run.project} subjects={[run.id, ...incidents.slice(0, 5).map(({ id }) => id)]} />
      <p className="hint">
        Started {exactly(run.started_at)}
        {run.started_by && ` by ${run.started_by}`} · definition <code>{run.version.slice(0, 8)}</code>
      </p>
    </>
  );
}
