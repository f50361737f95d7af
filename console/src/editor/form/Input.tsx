import { Braces } from "lucide-react";
import { type ChangeEvent, type KeyboardEvent, useLayoutEffect, useRef, useState } from "react";
import type { Pointer } from "../../graph";
import { Button } from "../../ui";
import { useDraft } from "../draft";
import { Pills } from "./Pills";
import { type Choices, structureOf, textOf, valueOf } from "./schema";

interface Props {
  id: string;
  name: string;
  at: Pointer;
  value: unknown;
  choices: Choices;
  /** Emptying it leaves empty text, where it would otherwise remove the key. */
  stays: boolean;
  takesData: boolean;
  /** It shows a map or a list, so JSON that is typed stands for one. */
  asJson: boolean;
  /** Its readers are rewritten with it. */
  isId: boolean;
  suggestions?: string[];
  placeholder?: string;
}

/** A plain value or an expression. */
export function Input(props: Props) {
  const { id, name, at, value, choices, stays, takesData, asJson, isId, suggestions, placeholder } = props;
  const { draft } = useDraft();
  const [typed, setTyped] = useState<string>();
  const [picking, setPicking] = useState<[number, number]>();
  const control = useRef<HTMLInputElement & HTMLTextAreaElement>(null);
  const caret = useRef<[number, number]>(undefined);
  const hasInserted = useRef(false);
  const waiting = draft.typedAt(at);
  const text = typed ?? waiting?.text ?? textOf(value, choices);

  function type(next: string) {
    setTyped(next);
    const meant = (asJson && structureOf(next)) || valueOf(next, choices);
    draft.type(at, next, next || stays ? meant : undefined, asJson || isId);
  }

  // Typing goes on after the data. The dialog would give the focus back to its button.
  useLayoutEffect(() => {
    if (picking || !hasInserted.current) return;
    hasInserted.current = false;
    control.current?.focus();
    control.current?.setSelectionRange(...(caret.current ?? [0, 0]));
  }, [picking]);

  async function commit(shown: string | undefined) {
    await draft.settle();
    setTyped((now) => (now === shown ? undefined : now));
  }

  function insert(written: string) {
    const [from, to] = picking ?? [0, 0];
    const next = text.slice(0, from) + written + text.slice(to);
    caret.current = [from + written.length, from + written.length];
    setPicking(undefined);
    hasInserted.current = true;
    type(next);
  }

  const shared = {
    id,
    ref: control,
    value: text,
    placeholder,
    className: "input mono grow",
    spellCheck: false,
    autoComplete: "off",
    "aria-describedby": `${id}-note`,
    "aria-invalid": Boolean(waiting?.failure),
    onChange: (event: ChangeEvent<HTMLInputElement | HTMLTextAreaElement>) => type(event.target.value),
    onBlur() {
      caret.current = [control.current?.selectionStart ?? 0, control.current?.selectionEnd ?? 0];
      void commit(typed);
    },
    onKeyDown(event: KeyboardEvent) {
      if (event.key !== "Enter" || event.shiftKey || event.nativeEvent.isComposing) return;
      event.preventDefault();
      void commit(typed);
    },
  };
  // A number or a flag cannot be part of longer text, so data takes its place.
  const place = (): [number, number] =>
    typeof valueOf(text, choices) === "string" ? (caret.current ?? [text.length, text.length]) : [0, text.length];
  return (
    <div className="entry">
      {suggestions ? <input {...shared} list={`${id}-list`} /> : <textarea {...shared} rows={1} />}
      {suggestions && (
        <datalist id={`${id}-list`}>
          {suggestions.map((each) => (
            <option key={each} value={each} />
          ))}
        </datalist>
      )}
      {takesData && draft.editable && (
        <Button icon={Braces} label={`Insert data into ${name}`} onClick={() => setPicking(place())} />
      )}
      {picking && <Pills at={at} onPick={insert} onClose={() => setPicking(undefined)} />}
    </div>
  );
}
