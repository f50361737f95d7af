import { Ban, OctagonX, Send } from "lucide-react";
import { type ComponentProps, useState } from "react";
import { http, newKey } from "../api/client";
import { readJson, SMALL_VALUES } from "../api/json";
import { Button, Changed, CodeField, Confirm, Radios, TextField, toast } from "../ui";
import type { Run } from "./progress";

interface Props {
  run: Run;
  /** The names of the messages that it waits for now. */
  awaited: string[];
  /** Those that any of its steps waits for. */
  written: string[];
}

/** A `Confirm` that stays open if the run ends meanwhile, and says so. */
function RunConfirm<T>({ run, ready = true, children, ...confirm }: { run: Run } & ComponentProps<typeof Confirm<T>>) {
  return (
    <Confirm {...confirm} project={run.project} ready={ready && !run.ended_at}>
      {run.ended_at && (
        <Changed>
          <strong>This run has ended since you opened this.</strong> Its status is {run.status}.
        </Changed>
      )}
      {children}
    </Confirm>
  );
}

const OTHER = ""; // no message has this name
const MOST_NAMES = 20;

function SignalDialog({ run, awaited, written, onClose }: Props & { onClose: () => void }) {
  // The choice holds still, so that a name is never swapped under the pointer.
  const [names] = useState(() => [...new Set([...awaited, ...written])].slice(0, MOST_NAMES));
  const [chosen, choose] = useState(names.length ? (awaited.length === 1 ? awaited[0] : undefined) : OTHER);
  const [typed, setTyped] = useState("");
  const [text, setText] = useState("{}");
  // What was tried, so that after a lost reply the same message is neither sent twice nor called unread.
  const [tries] = useState(() => new Map<string, { key: string; isAwaited: boolean }>());
  const name = chosen === OTHER ? typed.trim() : (chosen ?? "");
  const body = readJson(text);
  const fate = (each: string) =>
    awaited.includes(each)
      ? "A step waits for this now."
      : "No step waits for this now. It lies unread until one does.";
  const options = names.map((value) => ({ value, label: value, hint: fate(value) }));
  return (
    <RunConfirm
      title="Send a signal"
      verb="Send"
      unanswered="It is not known whether the signal has arrived. If you send it again from here unchanged, it arrives once."
      ready={Boolean(name) && !body.error}
      {...{ run, onClose }}
      onDone={(wasAwaited) =>
        wasAwaited ? toast("The signal is sent") : toast(`No step waits for ${name}, so it lies unread`, "warn")
      }
      request={async () => {
        const message = JSON.stringify([name, body.value]);
        const { key, isAwaited } = tries.get(message) ?? { key: newKey(), isAwaited: awaited.includes(name) };
        tries.set(message, { key, isAwaited });
        const params = { path: { id: run.id }, query: SMALL_VALUES, header: { "Idempotency-Key": key } };
        await http.POST("/api/v1/runs/{id}/signal", { params, body: { name, body: body.value } });
        return { data: isAwaited };
      }}
    >
      {names.length > 0 && (
        <Radios
          label="Signal"
          value={chosen}
          onChange={choose}
          options={[...options, { value: OTHER, label: "Another name" }]}
        />
      )}
      {chosen === OTHER && (
        <TextField label="Name" hint={name && fate(name)} required value={typed} onChange={setTyped} />
      )}
      <CodeField label="Message" value={text} onChange={setText} error={body.error} />
    </RunConfirm>
  );
}

/** The buttons are for a run that has not ended. A dialog outlasts them. */
export function Controls(props: Props) {
  const { run, awaited } = props;
  const [open, setOpen] = useState<"signal" | "cancel" | "terminate">();
  const onClose = () => setOpen(undefined);
  const params = { path: { id: run.id }, query: SMALL_VALUES };
  return (
    <>
      {!run.ended_at && !run.stopping && (
        <>
          <Button variant={awaited.length ? "primary" : "plain"} icon={Send} onClick={() => setOpen("signal")}>
            Signal…
          </Button>
          <Button icon={Ban} onClick={() => setOpen("cancel")}>
            Cancel…
          </Button>
        </>
      )}
      {!run.ended_at && run.stopping !== "terminating" && (
        <Button icon={OctagonX} onClick={() => setOpen("terminate")}>
          Terminate…
        </Button>
      )}
      {open === "signal" && <SignalDialog {...props} onClose={onClose} />}
      {open === "cancel" && (
        <RunConfirm
          title="Cancel this run?"
          verb="Cancel the run"
          danger
          {...{ run, onClose }}
          request={() => http.POST("/api/v1/runs/{id}/cancel", { params })}
        >
          <p>
            It stops, undoes what it did and runs its <code>finalize</code> steps. It cannot be redriven.
          </p>
        </RunConfirm>
      )}
      {open === "terminate" && (
        <RunConfirm
          title="Terminate this run?"
          verb="Terminate the run"
          danger
          {...{ run, onClose }}
          request={() => http.POST("/api/v1/runs/{id}/terminate", { params })}
        >
          <p>
            It ends at once: nothing is undone, and no <code>finalize</code> runs.{" "}
            {run.redrive_of ? "The incident that it redrives is open again." : "It cannot be redriven."} To clean up
            after it, cancel it instead.
          </p>
        </RunConfirm>
      )}
    </>
  );
}
