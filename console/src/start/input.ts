// A form for a run's input, made from its JSON Schema. What is typed goes into the JSON as text, so no number is rounded.

import { isMap, mergePatch, prettyJson, readJson } from "../api/json";

type Schema = Record<string, unknown>;

/** A field of the form, or a group of them. */
export interface Part {
  id: string;
  name: string;
  /** `either` takes a number or a text, and `json` whatever the other kinds cannot. */
  kind: "group" | "text" | "integer" | "number" | "either" | "choice" | "json";
  description?: string;
  format?: string;
  /** Whether its group must have it. */
  required: boolean;
  nullable: boolean;
  preset: unknown;
  choices: unknown[];
  parts: Part[];
}

/** What is typed in each field, by its id. */
export type Texts = Partial<Record<string, string>>;

const DEEPEST = 4;
const MOST_REFERENCES = 10;
const NUMBER = /^-?(0|[1-9]\d*)(\.\d+)?([eE][+-]?\d+)?$/;
const INTEGER = /^-?(0|[1-9]\d*)$/;
const KINDS: Partial<Record<string, Part["kind"]>> = {
  string: "text",
  integer: "integer",
  number: "number",
  "integer number": "number",
  "integer string": "either",
  "number string": "either",
};

const listOf = (value: unknown): unknown[] => (Array.isArray(value) ? value : value === undefined ? [] : [value]);
const textOf = (value: unknown) => (typeof value === "string" ? value : undefined);

/** The schema with what its `$ref`, or its only `allOf`, stands for. */
function resolved(schema: unknown, root: unknown, left = MOST_REFERENCES): Schema {
  if (!isMap(schema) || !left) return {};
  const { $ref, allOf, ...own } = schema;
  const step = (at: unknown, name: string) => isMap(at) && at[name.replaceAll("~1", "/").replaceAll("~0", "~")];
  const path = textOf($ref)?.match(/^#(\/.*)?$/)?.[0];
  const base = path ? path.split("/").slice(1).reduce(step, root) : listOf(allOf).length === 1 && listOf(allOf)[0];
  return { ...resolved(base, root, left - 1), ...own };
}

export function partOf(given: unknown, root = given, path: string[] = [], required = true): Part {
  const whole = resolved(given, root);
  const ways = listOf(whole.anyOf ?? whole.oneOf).map((each) => resolved(each, root));
  const others = ways.filter(({ type }) => type !== "null");
  const schema = others.length === 1 ? { ...others[0], ...whole } : whole;
  const all = (ways.length && !whole.type ? ways : [whole]).flatMap(({ type }) => listOf(type ?? "any"));
  const types = [...new Set(all)]
    .filter((type) => type !== "null")
    .sort()
    .join(" ");
  const choices =
    "const" in schema ? [schema.const] : listOf(schema.enum ?? (types === "boolean" ? [true, false] : []));
  const hasFields = ["object", "any"].includes(types) && isMap(schema.properties) && path.length < DEEPEST;
  const parts = Object.entries(hasFields ? (schema.properties as Schema) : {}).map(([name, each]) =>
    partOf(each, root, [...path, name], listOf(schema.required).includes(name)),
  );
  return {
    id: JSON.stringify(path),
    name: path.at(-1) ?? "Input",
    kind: choices.length ? "choice" : parts.length ? "group" : (KINDS[types] ?? "json"),
    description: textOf(schema.description),
    format: textOf(schema.format) ?? (types === "array" ? "list" : undefined),
    required,
    nullable: all.includes("null"),
    preset: schema.default,
    choices,
    parts,
  };
}

/** The texts that show a value. With `presets`, the schema's defaults stand in for what it lacks. */
export function textsOf(part: Part, given: unknown, presets = false): Texts {
  const value = given === undefined && presets ? part.preset : given;
  if (part.kind === "group") {
    if (!isMap(value) && !part.required) return {}; // defaults must not make an optional group appear
    const own = new Map(Object.entries(isMap(value) ? value : {}));
    return Object.assign({}, ...part.parts.map((each) => textsOf(each, own.get(each.name), presets))) as Texts;
  }
  if (value === undefined || (value === null && part.kind !== "json")) return {};
  if (part.kind === "choice") return { [part.id]: JSON.stringify(value) };
  return { [part.id]: typeof value === "string" && part.kind !== "json" ? value : prettyJson(value) };
}

/** Why a field's text is no value of its kind. */
export function mistakeIn({ kind }: Part, typed = "") {
  const text = typed.trim();
  if (!text) return undefined;
  if (kind === "integer" && !INTEGER.test(text)) return "Write a whole number with digits only, as in 1200.";
  if (kind === "number" && !NUMBER.test(text)) return "Write a number with digits and a point, as in 1200.50.";
  return kind === "json" ? mistakeInJson(text) : undefined;
}

export function mistakeInJson(text: string) {
  try {
    JSON.parse(text);
  } catch (error) {
    return `This is not valid JSON: ${(error as Error).message}`;
  }
}

export const hasMistake = (part: Part, texts: Texts): boolean =>
  Boolean(mistakeIn(part, texts[part.id])) || part.parts.some((each) => hasMistake(each, texts));

export const isFilled = (part: Part, texts: Texts): boolean =>
  Boolean(part.kind === "text" ? texts[part.id] : texts[part.id]?.trim()) ||
  part.parts.some((each) => isFilled(each, texts));

/** The JSON of a part, or undefined if it is left out. */
export function jsonOf(part: Part, texts: Texts): string | undefined {
  if (!isFilled(part, texts)) {
    if (part.required && part.nullable) return "null";
    if (!part.required || part.kind !== "group") return undefined;
  }
  if (part.kind === "group") {
    const lines = part.parts.flatMap((each) => {
      const json = jsonOf(each, texts);
      return json === undefined ? [] : [`${JSON.stringify(each.name)}: ${json}`.replaceAll("\n", "\n  ")];
    });
    return lines.length ? `{\n  ${lines.join(",\n  ")}\n}` : "{}";
  }
  const text = texts[part.id] ?? "";
  const isText = part.kind === "text" || (part.kind === "either" && !NUMBER.test(text.trim()));
  return isText ? JSON.stringify(text) : text.trim();
}

/** The texts that give this very JSON, if the form can hold it. */
export function fitted(part: Part, json: string): Texts | undefined {
  const { value, error } = readJson(json, true);
  const texts = textsOf(part, value);
  if (error || hasMistake(part, texts) || !choicesExist(part, texts)) return undefined;
  return mergePatch(value, readJson(jsonOf(part, texts) ?? "{}", true).value) === undefined ? texts : undefined;
}

const choicesExist = (part: Part, texts: Texts): boolean =>
  part.kind === "choice"
    ? [undefined, ...part.choices.map((each) => JSON.stringify(each))].includes(texts[part.id])
    : part.parts.every((each) => choicesExist(each, texts));
