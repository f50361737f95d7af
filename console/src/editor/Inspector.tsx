// The form of whatever is selected.

import { Ellipsis, Plus, ShieldPlus, X } from "lucide-react";
import { type ReactNode, use } from "react";
import { isMap } from "../api/json";
import { type Lane, type Pointer, samePointer, type Step, type Target } from "../graph";
import { Button, Loaded, Loading, MenuButton, Notice, Radios, Sentence, Tabs } from "../ui";
import { DIRECTIVES } from "./directives";
import { useDraft, valueAt } from "./draft";
import { Fields, Value } from "./form/Fields";
import { choicesOf, type Schema } from "./form/schema";
import { useActionSchema, useWorkflowSchema } from "./queries";
import { BeginContext, commandsFor, nameOf } from "./targets";
import { Webhooks } from "./Webhooks";

const ON_FAILURE = [
  "retry",
  "timeout",
  "idempotent",
  "continue_on_error",
  "on_failure",
  "defaults",
  "auto_commit",
  "pause_after_failures",
  "expect_success_every",
];
// These are edited in the graph, in a section of their own, or from the settings menu.
const ELSEWHERE = [
  "steps",
  "then",
  "else",
  "catch",
  "group",
  "try",
  "router",
  "parallel",
  "repeat",
  "verify",
  "undo",
  "finalize",
  "on_error",
  "triggers",
  "error_workflow",
  "$schema",
];
const TABS = { settings: "Settings", failure: "On failure" };
export type FormTab = keyof typeof TABS;

const Section = ({ title, children }: { title: string; children: ReactNode }) => (
  <section className="stack">
    <h3>{title}</h3>
    {children}
  </section>
);

const keysOf = (schema: Schema, ...but: string[]) =>
  Object.keys(schema.properties ?? {}).filter((key) => ![...ELSEWHERE, ...ON_FAILURE, ...but].includes(key));

function Parameters({ action, at }: { action: string; at: Pointer }) {
  const { sketch } = useDraft();
  const { data, isLoading } = useActionSchema(action);
  const schema = (data ?? {}) as Schema;
  const value = valueAt(sketch.document, at);
  if (isLoading) return <Loading />;
  if (value != null && !isMap(value)) return <Value at={at} schema={{}} root={schema} isData />;
  const names = Object.keys(schema.properties ?? {});
  if (data && !names.length && !schema.additionalProperties && !value)
    return <p className="muted">It takes no parameters.</p>;
  return (
    <Fields at={at} schema={schema} root={schema} first={[...(schema.required ?? []), ...names.slice(0, 2)]} isData />
  );
}

function StepSettings({ step, root }: { step: Step; root: Schema }) {
  const schema = root.$defs?.[step.kind] ?? {};
  const place = { at: step.pointer, schema, root };
  const general = ["id", "name", "when", ...(step.kind === "action" ? ["action", "isolate", "cost"] : [])];
  const own = [...keysOf(schema, ...general), ...(step.kind === "wait_for" ? ["timeout"] : [])];
  return (
    <>
      <section className="stack">
        {step.kind === "action" ? (
          <Parameters key={step.action} action={step.action ?? ""} at={[...step.pointer, "with"]} />
        ) : own.length ? (
          <Fields {...place} only={own} first={own.slice(0, 2)} />
        ) : (
          <p className="muted">
            <Sentence text={schema.description ?? ""} /> Add steps to it in the graph.
          </p>
        )}
        <Additions step={step} />
      </section>
      <Section title="Step">
        <Fields {...place} only={general} first={["id"]} />
      </Section>
    </>
  );
}

function Additions({ step }: { step: Step }) {
  const { draft } = useDraft();
  const commands = commandsFor(draft, { type: "step", step, pointer: step.pointer }, use(BeginContext));
  const addition = commands.find(({ icon }) => icon === Plus);
  if (!addition || !draft.editable) return null;
  return (
    <div>
      <Button icon={Plus} onClick={addition.onSelect}>
        {addition.label}
      </Button>
    </div>
  );
}

function Triggers({ root }: { root: Schema }) {
  const { draft, sketch } = useDraft();
  const schema = root.properties?.triggers?.items ?? {};
  const written = valueAt(sketch.document, ["triggers"]);
  const triggers = Array.isArray(written) ? written : [];
  const { workflow } = draft.path;
  const starters = {
    webhook: { path: workflow },
    schedule: { every: "1h" },
    error: {},
    nexus: { operation: workflow },
  };
  const items = Object.entries(starters).map(([kind, value]) => ({
    label: kind,
    hint: schema.properties?.[kind]?.description,
    onSelect: () => void draft.change({ op: "insert", into: ["triggers"], value: { [kind]: value } }),
  }));
  return (
    <Section title="Triggers">
      {!triggers.length && <p className="muted">None: it runs when a person, the API or another workflow starts it.</p>}
      {triggers.map((trigger, index) => {
        const kind = Object.keys(starters).find((each) => valueAt(trigger, [each]) !== undefined) ?? "trigger";
        const at = ["triggers", index];
        return (
          <div key={`${index} ${kind}`} className="box stack" role="group" aria-label={`Trigger ${kind}`}>
            <div className="row">
              <strong className="grow">{kind}</strong>
              {draft.editable && (
                <Button
                  variant="quiet"
                  className="small"
                  icon={X}
                  label={`Remove the trigger ${kind}`}
                  onClick={() => draft.change({ op: "set", at })}
                />
              )}
            </div>
            <Fields at={[...at, kind]} schema={schema.properties?.[kind] ?? {}} root={root} />
            <Fields at={at} schema={schema} root={root} only={["id"]} first={[]} />
          </div>
        );
      })}
      {draft.editable && (
        <div>
          <MenuButton icon={Plus} items={items}>
            Add trigger
          </MenuButton>
        </div>
      )}
    </Section>
  );
}

function OnFailure({ target, asides, root }: { target: Target; asides: Lane[]; root: Schema }) {
  const { draft } = useDraft();
  const kind = target.type === "step" && target.step.kind;
  const additions = commandsFor(draft, target, use(BeginContext)).filter(({ label }) =>
    /^Add (verify|undo|finalize)/.test(label),
  );
  const only = ON_FAILURE.filter((key) => key !== "timeout" || kind !== "wait_for");
  return (
    <>
      <section className="stack">
        <Fields
          at={target.pointer}
          schema={kind ? (root.$defs?.[kind] ?? {}) : root}
          root={root}
          only={only}
          first={["on_failure", "continue_on_error", "retry"]}
        />
      </section>
      <Section title="Handlers, verify, undo and finalize">
        {!asides.length && <p className="muted">None yet.</p>}
        {asides.map(({ pointer, role, label, directive, steps }) => (
          <p key={String(pointer)}>
            <button type="button" className="link" onClick={() => draft.select(pointer)}>
              {directive ? `On ${label || "any error"}: ${directive}` : role}
            </button>{" "}
            <span className="muted">{steps.map(({ id }) => id).join(", ")}</span>
          </p>
        ))}
        <div className="row wrap">
          {draft.editable &&
            additions.map(({ label, icon, onSelect }) => (
              <Button key={label} icon={icon} onClick={onSelect}>
                {label}
              </Button>
            ))}
        </div>
      </Section>
    </>
  );
}

function LaneSettings({ lane, owner, root }: { lane: Lane; owner?: Step; root: Schema }) {
  const { draft } = useDraft();
  const { pointer: at, role, directive } = lane;
  const ownerSchema = owner ? (root.$defs?.[owner.kind] ?? {}) : root;
  const keys = ownerSchema.properties ?? {};
  if (role === "route") {
    return (
      <Fields
        at={at}
        schema={keys.router?.items ?? {}}
        root={root}
        only={["when", "fallback", "name"]}
        first={["when"]}
      />
    );
  }
  if (role !== "handler") {
    const after = role === "verify" && choicesOf(keys.verify ?? {}, root).map?.properties?.after;
    const condition = { then: "if", else: "if", catch: "catch_when" }[role as string];
    return (
      <>
        <p className="muted">
          <Sentence text={keys[role]?.description ?? ""} /> Add steps to it in the graph.
        </p>
        {after && <Value at={[...at, "after"]} schema={after} root={root} />}
        {owner && condition && (
          <Fields at={owner.pointer} schema={ownerSchema} root={root} only={[condition]} first={[condition]} />
        )}
      </>
    );
  }
  const place = { at, schema: choicesOf(keys.on_error ?? {}, root).map ?? {}, root };
  const extra = { resume: ["output"], break: ["redrive"] }[directive as string] ?? [];
  return (
    <>
      <section className="stack">
        <Radios
          label="Directive"
          value={directive ?? undefined}
          options={DIRECTIVES}
          onChange={(value) => draft.change({ op: "set", at: [...at, "then"], value })}
        />
        <Fields
          key={directive}
          {...place}
          only={["output", "redrive"].filter(
            (key) => extra.includes(key) || valueAt(draft.state.sketch.document, [...at, key]) !== undefined,
          )}
          first={extra}
        />
      </section>
      <Section title="Filter">
        <Fields {...place} only={["errors", "when"]} first={["errors", "when"]} />
      </Section>
    </>
  );
}

export function Inspector({ target, tab, onTab }: { target: Target; tab: FormTab; onTab: (tab: FormTab) => void }) {
  const { draft, sketch, diagram } = useDraft();
  const begin = use(BeginContext);
  const schema = useWorkflowSchema();
  const editable = draft.editable && Boolean(sketch.diagram);
  const findings = sketch.findings.filter(({ pointer }) => samePointer(pointer, target.pointer));

  function form(root: Schema) {
    if (target.type === "lane") return <LaneSettings lane={target.lane} owner={target.owner} root={root} />;
    const asides = (target.type === "step" ? target.step : diagram)?.asides ?? [];
    if (tab === "failure") return <OnFailure {...{ target, asides, root }} />;
    if (target.type === "step") return <StepSettings step={target.step} root={root} />;
    return (
      <>
        <section className="stack">
          <Fields at={[]} schema={root} root={root} only={keysOf(root)} first={["name"]} />
        </section>
        <Triggers root={root} />
      </>
    );
  }

  return (
    <section className="inspector" aria-label="Form">
      <div className="pane-head row">
        <h2 className="clip">{target.type === "workflow" ? "Workflow" : nameOf(target)}</h2>
        {target.type === "step" && <span className="tag clip">{target.step.action ?? target.step.kind}</span>}
        <span className="grow" />
        {editable && target.type !== "lane" && (
          <Button icon={ShieldPlus} onClick={() => begin({ type: "add handler", target })}>
            Add error handler
          </Button>
        )}
        {editable && (
          <MenuButton icon={Ellipsis} label={`Change ${nameOf(target)}`} items={commandsFor(draft, target, begin)} />
        )}
      </div>
      {target.type !== "lane" && <Tabs label="Form" tabs={TABS} value={tab} onChange={onTab} />}
      <div
        key={`${target.pointer} ${target.type === "step" && target.step.kind} ${tab}`}
        className="pane-body stack"
        tabIndex={0}
        role="group"
        aria-label="Fields"
      >
        {findings.map(({ message, is_error }, at) => (
          <Notice key={at} tone={is_error ? "bad" : "warn"}>
            <Sentence text={message} />
          </Notice>
        ))}
        {target.type === "workflow" && tab === "settings" && <Webhooks />}
        {sketch.diagram && (
          <fieldset className="stack" disabled={!editable}>
            <Loaded query={schema}>{(root) => form(root as Schema)}</Loaded>
          </fieldset>
        )}
      </div>
    </section>
  );
}
