// Forms made from JSON Schemas. Each control changes the text at its own pointer.

import { Plus, X } from "lucide-react";
import { useId, useState } from "react";
import { flushSync } from "react-dom";
import { isMap } from "../../api/json";
import type { Pointer } from "../../graph";
import { Button, Sentence } from "../../ui";
import { useDraft, valueAt } from "../draft";
import { useErrorTypes, usePalette } from "../queries";
import { Input } from "./Input";
import { choicesOf, converted, type Mode, modeOf, type Schema } from "./schema";

interface Place {
  at: Pointer;
  schema: Schema;
  /** Holds what `$ref` names. */
  root: Schema;
  /** Inside an action's parameters, where any value may be an expression. */
  isData?: boolean;
}

const MODES = { text: "Text", map: "Fields", list: "List" };
const READ_DATA = new Set(["when", "if", "until", "catch_when", "sleep", "call", "wait_for", "message", "key"]);

function useSuggestions({ at, isData }: Place) {
  const palette = usePalette().data;
  const errorTypes = useErrorTypes();
  if (isData || !palette) return undefined;
  const { actions, functions, workflows } = palette;
  const action = [...actions, ...functions].map(({ name }) => name);
  const byKey = { action, call: workflows, watch: workflows, errors: errorTypes, except: errorTypes };
  return valueAt(byKey, [at.findLast((key) => typeof key === "string") ?? ""]) as string[] | undefined;
}

interface ValueProps extends Place {
  required?: boolean;
  /** An entry that the person made, in a map or a list. */
  isEntry?: boolean;
}

export function Value({ required, isEntry, ...place }: ValueProps) {
  const { draft, sketch } = useDraft();
  const { at, schema, root } = place;
  const id = useId();
  const suggestions = useSuggestions(place);
  const value = valueAt(sketch.document, at);
  const choices = choicesOf(schema, root);
  const { words, map, list } = choices;
  const isData = place.isData || choices.isAny;
  const key = at.at(-1);
  const name = typeof key === "number" ? `Item ${key + 1}` : String(key);

  // The server spells short forms such as `retry: 3` out, so only their fields are offered.
  const isPlain = choices.isAny || words || (choices.types.size > 0 && !map?.properties);
  const natural = [isPlain && "text", map && "map", list && "list"].filter(Boolean) as Mode[];
  const modes: Mode[] = isData && !isPlain ? [...natural, "text"] : natural;
  const [preferred, setPreferred] = useState<Mode>(list && suggestions && !isEntry ? "list" : (modes[0] ?? "text"));
  // As text, a map or a list is shown in JSON, and stays what it is until someone types.
  const [asJson, setAsJson] = useState(false);
  const mode = asJson ? "text" : value == null ? preferred : modeOf(value);
  if (mode !== preferred) setPreferred(mode); // emptying a field leaves its form as it is
  const set = (next: unknown) => void draft.change({ op: "set", at, value: next });
  async function switchTo(next: Mode) {
    if (next === "text") return setAsJson(true);
    await draft.settle();
    if (draft.typedAt(at)) return; // it could not be put into the text, and a notice says why
    const now = valueAt(draft.state.sketch.document, at);
    const isChoice = words?.includes(now) && next === "map";
    if (await draft.change({ op: "set", at, value: converted(isChoice ? undefined : now, next) })) setAsJson(false);
  }

  const head = (
    <div className="row value-head">
      {mode === "text" ? <label htmlFor={id}>{name}</label> : <span id={id}>{name}</span>}
      {required && !isEntry && <span className="tag">required</span>}
      <span className="grow" />
      {modes.length > 1 && (
        <select
          className="mode"
          aria-label={`Form of ${name}`}
          value={mode}
          onChange={(event) => switchTo(event.target.value as Mode)}
        >
          {modes.map((each) => (
            <option key={each} value={each}>
              {each === "text" && !isPlain ? "Expression" : MODES[each]}
            </option>
          ))}
        </select>
      )}
      {draft.editable && (isEntry || (mode !== "text" && value !== undefined && !required)) && (
        <Button variant="quiet" className="small" icon={X} label={`Remove ${name}`} onClick={() => set(undefined)} />
      )}
    </div>
  );
  const note = (
    <p id={`${id}-note`} className="hint">
      {schema.description && <Sentence text={schema.description} />}
    </p>
  );
  if (mode !== "text") {
    return (
      <div className="value" data-key={name} role="group" aria-labelledby={id}>
        {head}
        {note}
        <div className="nested stack">
          {mode === "map" ? (
            <Fields {...place} schema={map ?? {}} isData={isData} />
          ) : (
            <Items {...place} schema={list?.items ?? {}} isData={isData} />
          )}
        </div>
      </div>
    );
  }
  const fallback = schema.default == null || schema.default === "" ? undefined : String(schema.default);
  const options = words && [...new Set([...words, ...(value == null || modeOf(value) !== "text" ? [] : [value])])];
  return (
    <div className="value" data-key={name}>
      {head}
      {options ? (
        <select
          id={id}
          className="input"
          aria-describedby={`${id}-note`}
          value={options.indexOf(value)}
          onChange={(event) => set(options[Number(event.target.value)])}
        >
          <option value={-1} disabled={required}>
            {required || modeOf(value) !== "text" ? "Choose…" : (fallback ?? "Default")}
          </option>
          {options.map((word, index) => (
            <option key={index} value={index}>
              {String(word)}
            </option>
          ))}
        </select>
      ) : (
        <Input
          {...{ id, name, at, value, choices, suggestions, asJson }}
          isId={!isData && key === "id"}
          placeholder={fallback}
          stays={Boolean(isEntry || (required && !place.isData))}
          takesData={isData || READ_DATA.has(name)}
        />
      )}
      {note}
    </div>
  );
}

interface FieldsProps extends Place {
  /** Shown first, and even while they are empty. */
  first?: string[];
  /** Default: all that the schema has. */
  only?: string[];
}

/** A map. Keys that are neither needed nor set are offered below the others. */
export function Fields({ first, only, ...place }: FieldsProps) {
  const { draft, sketch } = useDraft();
  const { at, schema } = place;
  const value = valueAt(sketch.document, at);
  const written = isMap(value) ? Object.keys(value) : [];
  const { properties = {}, required = [], additionalProperties: others = !schema.properties } = schema;
  const [opened, setOpened] = useState(written);
  if (written.some((key) => !opened.includes(key))) setOpened([...opened, ...written]); // an emptied field stays
  const known = [...new Set([...(first ?? []), ...Object.keys(properties)])].filter(
    (key) => Object.hasOwn(properties, key) && (only?.includes(key) ?? true),
  );
  const usual = first ?? (required.length ? [] : known.slice(0, 2));
  const shown = known.filter((key) => [usual, required, opened].some((keys) => keys.includes(key)));
  const offered = draft.editable ? known.filter((key) => !shown.includes(key)) : [];
  function open(key: string, chip: HTMLElement) {
    const form = chip.parentElement?.parentElement;
    flushSync(() => setOpened([...opened, key]));
    form
      ?.querySelector<HTMLElement>(`:scope > [data-key="${CSS.escape(key)}"] :is(.input, .key-chips button)`)
      ?.focus();
  }
  const entries = only ? [] : written.filter((key) => !known.includes(key));
  return (
    <>
      {shown.map((key) => (
        <Value
          key={key}
          {...place}
          at={[...at, key]}
          schema={properties[key] ?? {}}
          required={required.includes(key)}
        />
      ))}
      {entries.map((key) => (
        <Value key={key} {...place} at={[...at, key]} schema={isMap(others) ? others : {}} isEntry />
      ))}
      {offered.length > 0 && (
        <div className="key-chips">
          {offered.map((key) => (
            <button
              key={key}
              type="button"
              aria-label={`Set ${key}`}
              title={properties[key]?.description}
              onClick={(event) => open(key, event.currentTarget)}
            >
              <Plus /> {key}
            </button>
          ))}
        </div>
      )}
      {others && draft.editable && <NewEntry at={at} taken={written} />}
    </>
  );
}

function NewEntry({ at, taken }: { at: Pointer; taken: string[] }) {
  const { draft } = useDraft();
  const [name, setName] = useState("");
  const isNew = Boolean(name.trim()) && !taken.includes(name.trim());
  async function add() {
    if (!isNew) return;
    setName("");
    if (!(await draft.change({ op: "set", at: [...at, name.trim()], value: "" }))) setName((now) => now || name);
  }
  return (
    <div className="entry">
      <input
        className="input grow"
        aria-label={`New field of ${at.at(-1)}`}
        placeholder="Name of a new field"
        value={name}
        onChange={(event) => setName(event.target.value)}
        onKeyDown={(event) => event.key === "Enter" && add()}
      />
      <Button icon={Plus} label={`Add the field to ${at.at(-1)}`} disabled={!isNew} onClick={add} />
    </div>
  );
}

function Items(place: Place) {
  const { draft, sketch } = useDraft();
  const { at, schema, root } = place;
  const items = (valueAt(sketch.document, at) ?? []) as unknown[];
  const suggestions = useSuggestions(place);
  const { words = suggestions, map, isAny } = choicesOf(schema, root);
  const add = (value: unknown) => void draft.change({ op: "insert", into: at, value });
  return (
    <>
      {items.map((_, index) => (
        <Value key={index} {...place} at={[...at, index]} isEntry required />
      ))}
      {draft.editable &&
        (words ? (
          <select
            className="input"
            aria-label={`Add to ${at.at(-1)}`}
            value=""
            onChange={(event) => add(event.target.value)}
          >
            <option value="">Add…</option>
            {words
              .filter((word) => !items.includes(word))
              .map((word) => (
                <option key={String(word)}>{String(word)}</option>
              ))}
          </select>
        ) : (
          <div className="key-chips">
            <button type="button" aria-label={`Add item to ${at.at(-1)}`} onClick={() => add(map && !isAny ? {} : "")}>
              <Plus /> item
            </button>
          </div>
        ))}
    </>
  );
}
