// The text that is being edited, and what the server last said of it. Requests go one after another.

import { invertedEffects, isolateHistory, redo, redoDepth, undo, undoDepth } from "@codemirror/commands";
import { StateEffect } from "@codemirror/state";
import type { EditorView, ViewUpdate } from "@codemirror/view";
import { createContext, use, useSyncExternalStore } from "react";
import { ApiError, data, http, isRefusal, isUnanswered, type Schemas } from "../api/client";
import { type Diagram, type Pointer, samePointer } from "../graph";
import { toast } from "../ui";
import { changeBetween, createView, forgetHistory, markFindings, markLines } from "./code";

type Change = NonNullable<Schemas["DraftChange"]["change"]>;
type Sketch = Schemas["Sketch"];
type Saved = Pick<Schemas["Text"], "text" | "version">;

/** What was typed into a field of a form, and is not in the text yet. */
interface Typed {
  at: Pointer;
  text: string;
  value: unknown;
  aimedAt: number;
  /** Why it could not be put there. */
  failure?: Error;
}

export const DRAFT = "/api/v1/projects/{project}/workflows/{workflow}/draft";
const PAUSE_MS = 300;

interface State {
  text: string;
  saved: Saved;
  sketch: Sketch;
  /** The last one that could be drawn. */
  diagram: Diagram | null;
  selected: Pointer;
  typed: Typed[];
  /** The errors in other files that keep the saved text from being used. */
  heldUp: Schemas["Finding"][];
  /** How many changes the server has yet to make. */
  underWay: number;
  /** Why the text could not be checked. */
  trouble?: unknown;
  canUndo?: boolean;
  canRedo?: boolean;
}

// Outlives the page, which goes when a session ends and comes back after signing in.
const unsaved = new Map<string, Pick<State, "text" | "saved" | "typed">>();

// Undoing a step to another saved version goes back to the earlier one too, so that saving asks again.
const basedOn = StateEffect.define<Saved>();

/** Whether the same request may work later. */
export const isOutage = (error: unknown) =>
  isUnanswered(error) || (error instanceof ApiError && [401, 429].includes(error.problem.status));

export class Draft {
  readonly view: EditorView;
  file: string;
  state: State;
  private listeners = new Set<() => void>();
  private queue: Promise<unknown> = Promise.resolve();
  private sending = new Set<Typed>();
  /** Of the file, as far as is known. */
  private version: Saved["version"];
  /** A text whose save got no answer, so the file may have it. */
  private unanswered?: string;
  private isDiscarded = false;
  private timer?: number;
  /** Counts the edits that may have shifted pointers. A change that was aimed before one would hit the wrong part. */
  private shifts = { made: 0, shown: 0 };

  constructor(
    readonly path: { project: string; workflow: string },
    { file, version, sketch, held_up: heldUp }: Schemas["OpenedDraft"],
    readonly editable: boolean,
  ) {
    const { text, diagram } = sketch;
    this.file = file;
    this.version = version;
    this.state = { text, saved: { text, version }, sketch, diagram, selected: [], typed: [], heldUp, underWay: 0 };
    const undoing = invertedEffects.of(({ effects }) =>
      effects.some((each) => each.is(basedOn)) ? [basedOn.of(this.state.saved)] : [],
    );
    this.view = createView(text, !editable, (update) => this.follow(update), undoing);
    markFindings(this.view, sketch.findings);
    const left = unsaved.get(this.key);
    if (!left || !editable) return;
    this.write(left.text, "rebase", left.saved);
    const aimedAt = this.shifts.made;
    this.update({ typed: left.typed.map((each) => ({ ...each, aimedAt: each.aimedAt < 0 ? -1 : aimedAt })) });
    this.later(() => this.settle());
  }

  subscribe = (listener: () => void) => {
    this.listeners.add(listener);
    return () => void this.listeners.delete(listener);
  };

  get dirty() {
    const { text, saved, typed, underWay } = this.state;
    const isFileKnown = saved.version === this.version && this.unanswered === undefined;
    return !this.isDiscarded && (text !== saved.text || !isFileKnown || typed.length + underWay > 0);
  }

  select(selected: Pointer, reveal = true) {
    this.update({ selected });
    const lines = this.state.sketch.parts.find(({ pointer }) => samePointer(pointer, selected));
    markLines(this.view, lines, reveal);
  }

  /** For each keystroke in a form. If only the `whole` text makes sense, it waits for `settle`. */
  type(at: Pointer, text: string, value: unknown, whole = false) {
    const others = this.state.typed.filter((each) => each !== this.typedAt(at));
    this.update({ typed: [...others, { at, text, value, aimedAt: this.shifts.shown }] });
    if (!whole) this.later(() => this.settle());
  }

  typedAt(at: Pointer) {
    return this.state.typed.find((each) => each.aimedAt === this.shifts.shown && samePointer(each.at, at));
  }

  drop(typed: Typed) {
    this.update({ typed: this.state.typed.filter((each) => each !== typed) });
  }

  /**
   * Gives whether it was made. `select` says what to select, given where the changed part now is. `next` is undone
   * together with it.
   */
  change(change: Change, select?: (at: Pointer) => Pointer, next?: (at: Pointer) => Change) {
    this.flush();
    return this.send(change, this.shifts.shown, select, next).then(
      () => true,
      (error: Error) => (toast(`Not changed. ${error.message}`, "bad"), false),
    );
  }

  /** Gives the text once all that was asked for is in it, and checked. */
  async settle() {
    this.flush();
    await this.inTurn(() => this.check());
    return this.state.text;
  }

  async travel(direction: "undo" | "redo") {
    await this.settle();
    ({ undo, redo })[direction](this.view);
    await this.settle();
  }

  async save() {
    const text = await this.settle();
    const failure = this.state.typed.find((each) => each.failure)?.failure;
    if (failure) throw new Error(`Something that you typed is not in the text yet. ${failure.message}`);
    await this.inTurn(async () => {
      if (this.unanswered !== undefined) await this.readFile();
      const body = { text, version: this.state.saved.version };
      const route = "/api/v1/projects/{project}/workflows/{workflow}/text";
      const { version, held_up } = await data(http.PUT(route, { params: { path: this.path }, body })).catch(
        (error: unknown) => {
          if (isUnanswered(error)) this.unanswered = text;
          throw error;
        },
      );
      this.version = version;
      this.update({ saved: { text, version }, heldUp: held_up });
    });
  }

  /**
   * Takes in what is saved now, unless that would replace unsaved work, and gives whether the text changed. Other
   * files may have changed the findings.
   */
  reload() {
    return this.inTurn(async () => {
      const { version, sketch } = await this.readFile();
      if (this.dirty) return false;
      const isNew = sketch.text !== this.state.text;
      this.rebase({ text: sketch.text, version }, sketch.text);
      if (isNew) forgetHistory(this.view); // the earlier texts lack the other change
      this.show(sketch);
      return isNew;
    });
  }

  /** Goes on from the version that is saved now. Undo brings the earlier text back. */
  rebase(saved: Saved, text: string) {
    this.version = saved.version;
    this.write(text, "rebase", saved);
  }

  /** Goes on from the file that was made of the text, after the first one had gone. */
  created({ file, text, version, held_up: heldUp }: Schemas["Saved"]) {
    this.file = file;
    this.version = version;
    this.unanswered = undefined;
    this.update({ saved: { text, version }, heldUp });
  }

  discard() {
    this.isDiscarded = true;
    unsaved.delete(this.key);
  }

  private get key() {
    return `${this.path.project}/${this.path.workflow}`;
  }

  /** This also finds out what became of a save that got no answer. */
  private async readFile() {
    const file = await data(http.GET(DRAFT, { params: { path: this.path } })).catch((error: unknown) => {
      if (isRefusal(error, "NOT_FOUND")) this.version = null; // the page has the only copy, so it is unsaved
      this.update({});
      throw error;
    });
    const isMine = file.sketch.text === this.unanswered;
    this.unanswered = undefined;
    if (isMine || this.version === null) this.version = file.version;
    this.update({ heldUp: file.held_up, ...(isMine && { saved: { text: file.sketch.text, version: file.version } }) });
    return file;
  }

  private flush() {
    for (const typed of this.state.typed) {
      if (this.sending.has(typed) || (typed.failure && !isOutage(typed.failure))) continue;
      const failed = (failure: Error) => this.state.typed.map((each) => (each === typed ? { ...each, failure } : each));
      this.sending.add(typed);
      void this.send({ op: "set", at: typed.at, value: typed.value }, typed.aimedAt)
        .then(
          () => this.drop(typed),
          (failure: Error) => this.update({ typed: failed(failure) }),
        )
        .finally(() => this.sending.delete(typed));
    }
  }

  private send(change: Change, aimedAt: number, select?: (at: Pointer) => Pointer, next?: (at: Pointer) => Change) {
    const shifts = change.op !== "set" || (change.value === undefined && typeof change.at.at(-1) === "number");
    const mustStillFit = () => {
      if (aimedAt !== this.shifts.made) throw new Error("The text changed meanwhile; try again.");
    };
    this.update({ underWay: this.state.underWay + 1 });
    return this.inTurn(async () => {
      try {
        mustStillFit();
        let sketch = await this.ask(this.state.text, change);
        if (next) sketch = await this.ask(sketch.text, next(sketch.changed ?? []));
        mustStillFit();
        this.write(sketch.text, "form");
        this.shifts.made += Number(shifts);
        this.show(sketch, select?.(sketch.changed ?? []));
      } finally {
        this.update({ underWay: this.state.underWay - 1 });
      }
    });
  }

  private async check() {
    const { text, sketch } = this.state;
    if (text === sketch.text) {
      this.shifts.shown = this.shifts.made;
      return this.update({ trouble: undefined });
    }
    try {
      const checked = await this.ask(text);
      if (text === this.state.text) this.show(checked);
    } catch (trouble) {
      this.update({ trouble });
    }
  }

  private ask(text: string, change?: Change) {
    return data(http.POST(DRAFT, { params: { path: this.path }, body: { text, change } }));
  }

  private show(sketch: Sketch, selected?: Pointer) {
    this.shifts.shown = this.shifts.made;
    this.update({ sketch, diagram: sketch.diagram ?? this.state.diagram, trouble: undefined });
    markFindings(this.view, sketch.findings);
    if (!selected && this.view.hasFocus) return this.selectAtCursor();
    const wanted = selected ?? this.state.selected;
    const around = sketch.parts.findLast(({ pointer }) => isWithin(wanted, pointer));
    this.select(around?.pointer ?? [], Boolean(selected));
  }

  private write(text: string, userEvent: "form" | "rebase", saved?: Saved) {
    if (text === this.state.text) return saved && this.update({ saved });
    this.view.dispatch({
      changes: changeBetween(this.state.text, text),
      effects: saved && basedOn.of(saved),
      annotations: isolateHistory.of("full"),
      userEvent,
    });
  }

  private follow({ docChanged, state, transactions }: ViewUpdate) {
    const isBy = (event: string) => transactions.some((each) => each.isUserEvent(event));
    const history = { canUndo: undoDepth(state) > 0, canRedo: redoDepth(state) > 0 };
    if (docChanged) {
      const based = transactions.flatMap(({ effects }) => effects).find((each) => each.is(basedOn));
      this.shifts.made += Number(!isBy("form"));
      this.update({ text: state.doc.toString(), saved: based?.value ?? this.state.saved, ...history });
      if (!isBy("form")) this.later(() => this.settle());
    } else if (transactions.some((each) => each.reconfigured)) {
      this.update(history);
    } else if (isBy("select") && this.state.text === this.state.sketch.text) {
      queueMicrotask(() => this.selectAtCursor());
    }
  }

  private selectAtCursor() {
    const { doc, selection } = this.view.state;
    const line = doc.lineAt(selection.main.head).number;
    const around = this.state.sketch.parts.filter(({ first, last }) => first <= line && line <= last);
    this.select(around.at(-1)?.pointer ?? [], false);
  }

  private later(work: () => unknown) {
    clearTimeout(this.timer);
    this.timer = setTimeout(work, PAUSE_MS);
  }

  private inTurn<T>(work: () => Promise<T>) {
    const done = this.queue.then(work);
    this.queue = done.catch(() => undefined);
    return done;
  }

  private update(changes: Partial<State>) {
    this.state = { ...this.state, ...changes };
    const { text, saved, typed } = this.state;
    if (["text", "saved", "typed"].some((key) => key in changes)) {
      const astray = (each: Typed) => (each.aimedAt === this.shifts.made ? each : { ...each, aimedAt: -1 });
      if (this.isDiscarded || (text === saved.text && !typed.length)) unsaved.delete(this.key);
      else unsaved.set(this.key, { text, saved, typed: typed.map(astray) });
    }
    this.listeners.forEach((listener) => listener());
  }
}

export const isWithin = (inner: Pointer, outer: Pointer) => outer.every((key, depth) => inner[depth] === key);

export const valueAt = (document: unknown, at: Pointer) =>
  at.reduce((value, key) => (value && Object.hasOwn(value, key) ? (value as never)[key] : undefined), document);

export const DraftContext = createContext<Draft | null>(null);

export function useDraft() {
  const draft = use(DraftContext) as Draft;
  return { draft, ...useSyncExternalStore(draft.subscribe, () => draft.state) };
}
