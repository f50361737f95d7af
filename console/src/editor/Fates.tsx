import type { Schemas } from "../api/client";
import { samePointer, type Step, stepsOf, type Target } from "../graph";
import { StatusBadge } from "../ui";
import { isWithin, useDraft } from "./draft";

export const Nobody = () => (
  <strong className="toned" data-tone="bad">
    nobody
  </strong>
);

function Taker({ taker, isFirst }: { taker: Schemas["Taking"]; isFirst: boolean }) {
  const { draft } = useDraft();
  const { who, when, pointer, effects, status, told } = taker;
  return (
    <div>
      <div className="row wrap">
        <span>
          {!isFirst && "else "}
          {when && (
            <>
              if <code>{when}</code>,{" "}
            </>
          )}
          {pointer ? (
            <button type="button" className="link" onClick={() => draft.select(pointer)}>
              {who}
            </button>
          ) : (
            who
          )}
        </span>
        {status && <StatusBadge status={status} />}
      </div>
      <p className="hint">
        {[...effects, told && "tells "].filter(Boolean).join(" · ")}
        {told && (told.join(", ") || <Nobody />)}
      </p>
    </div>
  );
}

/** Who would take the errors of the selected step. For a handler, the errors that reach it; else those of all inside. */
export function Fates({ target }: { target: Target }) {
  const { draft, sketch, diagram } = useDraft();
  const { fates } = sketch;
  if (!fates || !diagram)
    return <p className="muted">This is worked out once the errors in this or other files are mended.</p>;
  const isHandler = target.type === "lane" && target.lane.role === "handler";
  const isAlone = target.type === "step" && !target.step.lanes.length;
  const leadsHere = ({ takers }: Schemas["Fate"]) => takers.some(({ pointer }) => samePointer(pointer, target.pointer));
  const fatesOf = (id: string) => (fates[id] ?? []).filter((fate) => !isHandler || leadsHere(fate));
  const isConcerned = ({ pointer }: Step) => isHandler || (isAlone ? samePointer : isWithin)(pointer, target.pointer);
  const steps = stepsOf(diagram).filter((step) => isConcerned(step) && fatesOf(step.id).length);
  if (!steps.length) {
    const nothing = isHandler ? "No error reaches this handler." : "Nothing here can fail.";
    return <p className="muted">{nothing} Select a step to see who would take its error.</p>;
  }
  return (
    <table className="fates" aria-label="Who takes which error">
      <tbody>
        {steps.flatMap(({ id, pointer }) =>
          fatesOf(id).map(({ errors, takers }, at) => (
            <tr key={`${id} ${at}`}>
              <th scope="row">
                {!isAlone && !at && (
                  <button type="button" className="link" onClick={() => draft.select(pointer)}>
                    {id}
                  </button>
                )}
                <p>
                  {fates[id]?.length === 1 && errors.length > 2 && !errors.join().includes("(")
                    ? "any error"
                    : errors.join(", ")}
                </p>
              </th>
              <td>
                {takers.map((taker, rung) => (
                  <Taker key={rung} taker={taker} isFirst={!rung} />
                ))}
              </td>
            </tr>
          )),
        )}
      </tbody>
    </table>
  );
}
