import { ChartColumn, Check, Eye, FlaskConical, Pencil, Redo2, Siren, TriangleAlert, Undo2 } from "lucide-react";
import { useCallback, useEffect, useEffectEvent, useState } from "react";
import { Link } from "react-router";
import { isRefusal, isUnanswered, type Schemas, withSentence } from "../api/client";
import { links } from "../api/links";
import { SettingsMenu } from "../settings/SettingsMenu";
import { Button, Page, Tabs, toast } from "../ui";
import { Canvas } from "./Canvas";
import { AddHandler } from "./dialogs/AddHandler";
import { AddStep } from "./dialogs/AddStep";
import { Drill } from "./dialogs/Drill";
import { FilingMenu } from "./dialogs/Filing";
import { Gone } from "./dialogs/Gone";
import { Leaving } from "./dialogs/Leaving";
import { Stale } from "./dialogs/Stale";
import { type Setup, TestRun } from "./dialogs/TestRun";
import { useDraft } from "./draft";
import { Fates } from "./Fates";
import { Findings } from "./Findings";
import { type FormTab, Inspector } from "./Inspector";
import { Notices } from "./Notices";
import { BeginContext, targetAt, type Task } from "./targets";
import { Trial } from "./Trial";

export const PARENT = { label: "Workflows", to: "/workflows" };

const PANES = { both: "Both", form: "Form", yaml: "YAML" };
type Report = "fates" | "findings" | "trial";

function SaveState() {
  const { draft, heldUp } = useDraft();
  const [Icon, text] = !draft.editable
    ? [Eye, "Read only"]
    : draft.dirty
      ? [Pencil, "Unsaved changes"]
      : heldUp.length
        ? [TriangleAlert, "Saved, not live"]
        : [Check, "Saved"];
  return (
    <span className="badge" role="status" data-tone={draft.dirty || heldUp.length ? "warn" : "plain"}>
      <Icon />
      {text}
    </span>
  );
}

export function Workbench() {
  const { draft, text, sketch, diagram, selected, canUndo, canRedo, typed } = useDraft();
  const [task, setTask] = useState<Task>();
  const [panes, setPanes] = useState<keyof typeof PANES>("both");
  const [tab, setTab] = useState<FormTab>("settings");
  const [wanted, setWanted] = useState<Report>(sketch.fates ? "fates" : "findings");
  const [setup, setSetup] = useState<Setup>({ input: "", step: "", type: "permanent" });
  const [tried, setTried] = useState<{ run: Schemas["Trial"]; text: string }>();
  const [saving, setSaving] = useState(false);
  const mountText = useCallback((pane: HTMLElement | null) => void pane?.append(draft.view.dom), [draft]);
  const target = targetAt(diagram, selected);
  const trial = tried?.text === text ? tried.run : undefined;
  const report = !sketch.diagram ? "findings" : wanted === "trial" && !trial ? "fates" : wanted;
  const onClose = () => setTask(undefined);

  function begin(next?: Task) {
    if (next?.type === "test" && next.step) setSetup({ ...setup, step: next.step });
    setTask(next);
  }

  async function save() {
    setSaving(true);
    try {
      await draft.save();
      if (draft.state.heldUp.length) toast("Saved, but errors in other files keep it from being used.", "warn");
      return true;
    } catch (error) {
      if (isRefusal(error, "STALE_EDIT")) setTask({ type: "stale" });
      else if (isRefusal(error, "NOT_FOUND")) setTask({ type: "gone" });
      else if (isUnanswered(error))
        toast(withSentence(error as Error, "It may not be saved; save again.").message, "bad");
      else if (!isRefusal(error, "INVALID_DEFINITION")) toast(`Not saved. ${(error as Error).message}`, "bad");
      else {
        toast("Not saved: mend the errors under Findings first.", "bad");
        setWanted("findings");
      }
      return false;
    } finally {
      setSaving(false);
    }
  }

  const onKey = useEffectEvent((event: KeyboardEvent) => {
    const from = event.target as Element;
    if (event.key === "Escape" && task?.type === "move") onClose();
    if (!(event.ctrlKey || event.metaKey) || !draft.editable || from.closest("dialog")) return;
    const key = event.key.toLowerCase();
    if (key === "s") void save();
    else if (!["z", "y"].includes(key) || from.closest("input:not([type=radio]), textarea, .cm-editor")) return;
    else void draft.travel(key === "y" || event.shiftKey ? "redo" : "undo");
    event.preventDefault();
  });
  useEffect(() => {
    const catchUp = () =>
      void draft.reload().then(
        (isNew) => isNew && toast("Someone changed the file. This is the new version.", "plain"),
        () => undefined, // saving finds a change that this misses
      );
    addEventListener("keydown", onKey);
    addEventListener("focus", catchUp);
    return () => {
      removeEventListener("keydown", onKey);
      removeEventListener("focus", catchUp);
    };
  }, [draft]);

  const actions = (
    <>
      {draft.editable && (
        <>
          <Button
            variant="quiet"
            icon={Undo2}
            label="Undo"
            disabled={!canUndo && typed.every(({ failure }) => failure)}
            onClick={() => draft.travel("undo")}
          />
          <Button variant="quiet" icon={Redo2} label="Redo" disabled={!canRedo} onClick={() => draft.travel("redo")} />
          <Button icon={FlaskConical} onClick={() => begin({ type: "test" })}>
            Test run
          </Button>
          <Button icon={Siren} onClick={() => begin({ type: "drill" })}>
            Drill
          </Button>
        </>
      )}
      <Link className="button" to={links.trend(draft.path.project, draft.path.workflow)}>
        <ChartColumn />
        Trend
      </Link>
      <SettingsMenu
        {...draft.path}
        file={draft.file}
        saveFirst={draft.dirty ? () => draft.save() : undefined}
        onChanged={() => draft.reload()}
      />
      {draft.editable && <FilingMenu />}
      {draft.editable && (
        <Button variant="primary" disabled={!draft.dirty} busy={saving} onClick={save}>
          Save
        </Button>
      )}
    </>
  );
  const reports = {
    fates: target.type === "step" ? `If ${target.step.id} fails` : "If a step fails",
    findings: sketch.findings.length ? `Findings (${sketch.findings.length})` : "Findings",
    ...(trial && { trial: "Test run" }),
  } as Record<Report, string>;

  return (
    <BeginContext value={begin}>
      <Page title={diagram?.name ?? draft.path.workflow} parent={PARENT} status={<SaveState />} actions={actions} fill>
        <Notices />
        <div className="workbench" data-panes={panes}>
          <div className="stage">
            <div className="canvas">
              <Canvas
                moving={task?.type === "move" ? task.target : undefined}
                trial={report === "trial" ? trial : undefined}
              />
            </div>
            <section className="reports" aria-label="Reports">
              <Tabs label="Reports" tabs={reports} value={report} onChange={setWanted} />
              <div className="pane-body" role="tabpanel" aria-label={reports[report]} tabIndex={0}>
                {report === "fates" && <Fates target={target} />}
                {report === "findings" && <Findings />}
                {report === "trial" && trial && <Trial run={trial} />}
              </div>
            </section>
          </div>
          <div className="side">
            <Inspector {...{ target, tab }} onTab={setTab} />
            <section className="source" aria-label="Text">
              <div className="pane-head row">
                <code className="grow clip muted">{draft.file}</code>
                <Tabs
                  label="Panes"
                  tabs={draft.file.endsWith(".py") ? { ...PANES, yaml: "Python" } : PANES}
                  value={panes}
                  onChange={setPanes}
                />
              </div>
              <div className="source-text" ref={mountText} />
            </section>
          </div>
        </div>
      </Page>
      {task?.type === "add step" && (
        <AddStep into={task.into} index={task.index} onAdded={() => setTab("settings")} onClose={onClose} />
      )}
      {task?.type === "add handler" && <AddHandler target={task.target} onClose={onClose} />}
      {task?.type === "drill" && <Drill onClose={onClose} />}
      {task?.type === "stale" && <Stale onClose={onClose} />}
      {task?.type === "gone" && <Gone onClose={onClose} />}
      {task?.type === "test" && (
        <TestRun
          {...{ setup, onClose }}
          onSetup={setSetup}
          onResult={(run, text) => {
            setTried({ run, text });
            setWanted("trial");
          }}
        />
      )}
      <Leaving save={save} />
    </BeginContext>
  );
}
