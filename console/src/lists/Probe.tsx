import { Radar } from "lucide-react";
import { useState } from "react";
import { http, type Schemas } from "../api/client";
import { useChange } from "../api/live";
import { Button, Notice, Refusal } from "../ui";

type Breaker = Schemas["Breaker"] & { project: string };

const OUTCOMES = {
  closed: ["good", "The host answers, so the breaker is closed. It opens again if calls still fail."],
  open: ["warn", "The breaker stays open."],
  probing: ["plain", ""],
} as const;

/** The button for each open breaker, and a notice of what the latest probe found. */
export function useProbe() {
  const [asked, setAsked] = useState<Breaker>();
  const probe = useChange((breaker: Breaker) => {
    setAsked(breaker);
    const params = { path: { project: breaker.project } };
    return http.POST("/api/v1/projects/{project}/breakers/probe", { params, body: { host: breaker.host } });
  });
  const button = (breaker: Breaker) =>
    breaker.state === "open" && (
      <Button
        icon={Radar}
        label={`Probe now: ${breaker.host}`}
        busy={probe.isPending && asked?.host === breaker.host}
        onClick={() => probe.mutate(breaker)}
      >
        Probe now
      </Button>
    );
  const [tone, outcome] = OUTCOMES[probe.data?.outcome ?? "probing"];
  const notice = (
    <div className="troubles" role="status">
      <Refusal error={probe.error} />
      {probe.data && (
        <Notice tone={tone}>
          {probe.data.answer}. {outcome}
        </Notice>
      )}
    </div>
  );
  return { button, notice };
}
