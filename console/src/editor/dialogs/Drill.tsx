import { useQuery } from "@tanstack/react-query";
import { Siren } from "lucide-react";
import { data, http, type Schemas } from "../../api/client";
import { stepsOf } from "../../graph";
import { type Column, counted, Dialog, Empty, JsonView, Loaded, Notice, Sentence, StatusBadge, Table } from "../../ui";
import { DRAFT, useDraft } from "../draft";
import { Nobody } from "../Fates";

type Row = Schemas["Row"];

const listed = (names: string[]) => names.join(", ") || <span className="muted">–</span>;

const COLUMNS: Column<Row>[] = [
  { head: "Step", width: "11%", cell: ({ step }) => <strong>{step}</strong> },
  { head: "Fault", width: "22%", cell: ({ fault, after }) => (after ? `${fault}, after ${after}` : fault) },
  { head: "Run", width: 122, cell: ({ outcome }) => <StatusBadge status={outcome.status} /> },
  { head: "Handled by", width: "17%", cell: ({ outcome }) => listed(outcome.handled_by) },
  { head: "Undone", width: "10%", cell: ({ outcome }) => listed(outcome.undone) },
  {
    head: "Left standing",
    cell: ({ outcome }) => listed([...outcome.in_doubt.map((name) => `${name} (in doubt)`), ...outcome.left_standing]),
  },
  {
    head: "Told",
    width: "10%",
    cell: ({ outcome }) =>
      outcome.flaws.some(({ kind }) => kind === "unheard" || kind === "last-resort") ? (
        <Nobody />
      ) : (
        listed(outcome.told)
      ),
  },
];

/** Faults with the same outcome share a row. */
const joined = (rows: Row[]) =>
  [...Map.groupBy(rows, ({ step, after, outcome }) => JSON.stringify([step, after, outcome])).values()].map(
    (alike) => ({ ...(alike[0] as Row), fault: alike.map(({ fault }) => fault).join(", ") }),
  );

/** Made-up data has whatever fields are read, so it hides a wrong one. */
function Assumed({ values }: { values: Record<string, unknown> }) {
  const names = Object.keys(values);
  if (!names.length) return null;
  return (
    <Notice tone="warn">
      <details>
        <summary>
          <strong>Assumed:</strong> {names.join(", ")}. No run or test shows {names.length > 1 ? "these" : "this"}, so a
          wrong field would go unnoticed.
        </summary>
        <JsonView label="Assumed data" value={values} />
      </details>
    </Notice>
  );
}

export function Drill({ onClose }: { onClose: () => void }) {
  const { draft, diagram } = useDraft();
  const query = useQuery({
    queryKey: ["drill"],
    gcTime: 0,
    refetchOnWindowFocus: false,
    queryFn: async () =>
      data(http.POST(`${DRAFT}/drill`, { params: { path: draft.path }, body: { text: await draft.settle() } })),
  });

  function finding({ serious, message, remedy, workflow, step }: Schemas["DrillFinding"], at: number) {
    const place = diagram && workflow === draft.path.workflow && stepsOf(diagram).find(({ id }) => id === step);
    return (
      <Notice key={at} tone={serious ? "bad" : "warn"}>
        <strong>{serious ? "Problem" : "Caution"}:</strong> <Sentence text={message} />
        <p className="hint">
          <Sentence text={remedy} />{" "}
          {place && (
            <button type="button" className="link" onClick={() => (onClose(), draft.select(place.pointer))}>
              Show {step}
            </button>
          )}
        </p>
      </Notice>
    );
  }

  return (
    <Dialog title={`Drill of ${draft.path.workflow}`} wide onClose={onClose}>
      <Loaded query={query}>
        {({ rows, findings, notes, unreached, based_on, assumed }) => (
          <div className="drill stack" tabIndex={0} role="group" aria-label="Result of the drill">
            {rows.length ? (
              <>
                <p className="muted">
                  {counted(rows.length, "fault")} injected, starting from{" "}
                  {based_on.map((name) => `“${name}”`).join(", ") || "made-up data"}. No action was called.
                </p>
                {findings.length ? (
                  findings.map(finding)
                ) : (
                  <Notice tone={Object.keys(assumed).length ? "plain" : "good"}>
                    Every fault is handled or reaches someone{Object.keys(assumed).length > 0 && ", with this data"}.
                  </Notice>
                )}
                <Assumed values={assumed} />
                <Table label="Faults" rows={joined(rows)} columns={COLUMNS} keyOf={(_, at) => String(at)} />
              </>
            ) : (
              <Empty icon={Siren} title="Nothing to drill">
                <p>A drill makes each action fail in turn, and this workflow reaches none.</p>
              </Empty>
            )}
            {notes.map((note) => (
              <Notice key={note}>
                <p>
                  <Sentence text={note} />
                </p>
              </Notice>
            ))}
            {unreached.length > 0 && (
              <Notice>
                Never reached, so not drilled: {unreached.join(", ")}. A run or a test that reaches them adds them.
              </Notice>
            )}
          </div>
        )}
      </Loaded>
    </Dialog>
  );
}
