import type { Decoration, Target } from "../graph";
import { StatusIcon, toneOf } from "../ui";
import { mostUrgent, type Progress } from "./progress";

/** Draws a run's progress on its graph: give it as `decorate`. The steps in `partlyRead` may have run more often. */
export const runMarks =
  ({ byStep }: Progress, partlyRead?: Set<string>) =>
  (target: Target): Decoration | undefined => {
    if (target.type !== "step") return undefined;
    const times = byStep.get(target.step.id);
    const partly = partlyRead?.has(target.step.id);
    if (!times) return partly ? undefined : { dim: true, mark: <span className="unseen">not run</span> };
    const { status } = mostUrgent(times);
    const alike = times.filter((each) => each.status === status).length;
    const quiet = status === "completed" || status === "skipped";
    return {
      tone: quiet ? undefined : toneOf(status),
      dim: status === "skipped",
      mark: (
        <>
          {partly && times[0]?.step.path.includes("[")
            ? `×${alike}+`
            : times.length > 1 && (alike < times.length ? `${alike}/${times.length}` : `×${alike}`)}
          <StatusIcon status={status} />
          <span className="unseen">{status}</span>
        </>
      ),
    };
  };
