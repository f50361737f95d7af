import { Ban, OctagonX, Send } from "lucide-react";
import { useState } from "react";
import { http } from "../api/client";
import { readJson, SMALL_VALUES } from "../api/json";
import { Button, CodeField, Confirm, TextField, toast } from "../ui";

function SignalDialog({ id, expected, onClose }: { id: string; expected?: string; onClose: () => void }) {
  const [name, setName] = useState(expected ?? "");
  const [text, setText] = useState("{}");
  const body = readJson(text);
  return (
    <Confirm
      title="Send a signal"
      verb="Send"
      ready={!body.error}
      onClose={onClose}
      onDone={() => toast("The signal is stored")}
      request={() =>
        http.POST("/api/v1/runs/{id}/signal", {
          params: { path: { id }, query: SMALL_VALUES },
          body: { name: name.trim(), body: body.value },
        })
      }
    >
      <TextField
        label="Name"
        hint="It is kept until a step waits for this name."
        required
        value={name}
        onChange={setName}
      />
      <CodeField label="Message" value={text} onChange={setText} error={body.error} />
    </Confirm>
  );
}

/** For a run that has not ended. `expected` is the message that it waits for. */
export function Controls({ id, expected }: { id: string; expected?: string }) {
  const [open, setOpen] = useState<"signal" | "cancel" | "terminate">();
  const onClose = () => setOpen(undefined);
  const params = { path: { id }, query: SMALL_VALUES };
  return (
    <>
      <Button variant={expected ? "primary" : "plain"} icon={Send} onClick={() => setOpen("signal")}>
        Signal…
      </Button>
      <Button icon={Ban} onClick={() => setOpen("cancel")}>
        Cancel…
      </Button>
      <Button icon={OctagonX} onClick={() => setOpen("terminate")}>
        Terminate…
      </Button>
      {open === "signal" && <SignalDialog {...{ id, expected, onClose }} />}
      {open === "cancel" && (
        <Confirm
          title="Cancel this run?"
          verb="Cancel the run"
          danger
          onClose={onClose}
          request={() => http.POST("/api/v1/runs/{id}/cancel", { params })}
        >
          <p>
            It stops, undoes what it did and runs its <code>finalize</code> steps. It cannot be redriven.
          </p>
        </Confirm>
      )}
      {open === "terminate" && (
        <Confirm
          title="Terminate this run?"
          verb="Terminate the run"
          danger
          onClose={onClose}
          request={() => http.POST("/api/v1/runs/{id}/terminate", { params })}
        >
          <p>
            It ends at once: nothing is undone, no <code>finalize</code> runs, and it cannot be redriven. To clean up
            after it, cancel it instead.
          </p>
        </Confirm>
      )}
    </>
  );
}
