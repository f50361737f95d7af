// The text editor. Its history is the only one: changes from the graph and the forms go through it too.

import { defaultKeymap, history, historyKeymap, indentLess, indentMore } from "@codemirror/commands";
import { yaml } from "@codemirror/lang-yaml";
import { bracketMatching, HighlightStyle, syntaxHighlighting } from "@codemirror/language";
import { type Diagnostic, lintGutter, setDiagnostics } from "@codemirror/lint";
import { searchKeymap } from "@codemirror/search";
import { Compartment, EditorState, type Extension, StateEffect, StateField, type Text } from "@codemirror/state";
import { Decoration, EditorView, keymap, lineNumbers, type ViewUpdate } from "@codemirror/view";
import { tags } from "@lezer/highlight";
import type { Schemas } from "../api/client";
import { styleNonce } from "../ui";

type Lines = { first: number; last: number };

const colours = HighlightStyle.define([
  { tag: tags.propertyName, color: "var(--accent)" },
  { tag: tags.string, color: "var(--good)" },
  { tag: tags.comment, color: "var(--muted)", fontStyle: "italic" },
  { tag: [tags.labelName, tags.typeName], color: "var(--undo)" },
]);

const lineOf = (doc: Text, number: number) => doc.line(Math.max(1, Math.min(number, doc.lines)));

const choose = StateEffect.define<Lines | undefined>();
const chosenLine = Decoration.line({ class: "chosen" });
const chosen = StateField.define({
  create: () => Decoration.none,
  update(marks, { effects, changes, newDoc }) {
    const effect = effects.find((each) => each.is(choose));
    if (!effect) return marks.map(changes);
    const { first, last } = (effect.value as Lines | undefined) ?? { first: 1, last: 0 };
    const lines = Array.from({ length: last - first + 1 }, (_, at) => lineOf(newDoc, first + at));
    return Decoration.set(lines.map(({ from }) => chosenLine.range(from)));
  },
  provide: (field) => EditorView.decorations.from(field),
});

const past = new Compartment();

export const createView = (doc: string, readOnly: boolean, onUpdate: (update: ViewUpdate) => void, more: Extension) =>
  new EditorView({
    doc,
    extensions: [
      EditorView.cspNonce.of(styleNonce),
      EditorView.contentAttributes.of({ "aria-label": "YAML", tabindex: "0" }),
      EditorState.readOnly.of(readOnly),
      EditorView.updateListener.of(onUpdate),
      lintGutter(),
      lineNumbers(),
      past.of(history()),
      more,
      yaml(),
      bracketMatching(),
      syntaxHighlighting(colours),
      chosen,
      // Escape and then Tab leaves the text.
      keymap.of([
        ...defaultKeymap,
        ...historyKeymap,
        ...searchKeymap,
        { key: "Tab", run: indentMore, shift: indentLess },
      ]),
    ],
  });

/** Leaves nothing to undo or redo. */
export function forgetHistory(view: EditorView) {
  view.dispatch({ effects: past.reconfigure([]) });
  view.dispatch({ effects: past.reconfigure(history()) });
}

export function markLines(view: EditorView, lines: Lines | undefined, reveal: boolean) {
  const scroll =
    lines && reveal && EditorView.scrollIntoView(lineOf(view.state.doc, lines.first).from, { y: "start", yMargin: 40 });
  view.dispatch({ effects: [choose.of(lines), ...(scroll ? [scroll] : [])] });
}

export function markFindings(view: EditorView, findings: Schemas["DraftFinding"][]) {
  const diagnostics = findings
    .filter(({ file }) => !file)
    .map(({ line, message, is_error }): Diagnostic => {
      const { text, to } = lineOf(view.state.doc, line ?? 1);
      return { from: to - text.trimStart().length, to, message, severity: is_error ? "error" : "warning" };
    });
  view.dispatch(setDiagnostics(view.state, diagnostics));
}

export function goToLine(view: EditorView, line: number) {
  view.dispatch({ selection: { anchor: lineOf(view.state.doc, line).to }, scrollIntoView: true });
  view.focus();
}

/** One change that leaves the common start and end alone, and with them the cursor and the scroll position. */
export function changeBetween(old: string, text: string) {
  const most = Math.min(old.length, text.length);
  let from = 0;
  let tail = 0;
  while (from < most && old[from] === text[from]) from++;
  while (tail < most - from && old.at(-1 - tail) === text.at(-1 - tail)) tail++;
  return { from, to: old.length - tail, insert: text.slice(from, text.length - tail) };
}
