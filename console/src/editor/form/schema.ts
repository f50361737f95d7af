// Reads JSON Schemas, as far as it takes to choose a control. Whether a value is right is for the server to say.

import { exactNumber, isMap, readJson } from "../../api/json";

export interface Schema {
  type?: string | string[];
  enum?: unknown[];
  anyOf?: Schema[];
  $ref?: string;
  $defs?: Record<string, Schema>;
  properties?: Record<string, Schema>;
  additionalProperties?: boolean | Schema;
  required?: string[];
  items?: Schema;
  description?: string;
  default?: unknown;
}

export type Mode = "text" | "map" | "list";

export interface Choices {
  isAny: boolean;
  types: Set<string>;
  /** The only plain values that it takes, if there is such a list. */
  words?: unknown[];
  map?: Schema;
  list?: Schema;
}

function alternatives(schema: Schema, root: Schema): Schema[] {
  if (schema.$ref) return alternatives(root.$defs?.[schema.$ref.split("/").at(-1) ?? ""] ?? {}, root);
  return schema.anyOf?.flatMap((each) => alternatives(each, root)) ?? [schema];
}

export function choicesOf(schema: Schema, root: Schema): Choices {
  const all = alternatives(schema, root);
  if (all.some((each) => !each.type && !each.enum)) return { isAny: true, types: new Set(), map: {}, list: {} };
  const of = (type: string) => all.find((each) => [each.type].flat().includes(type));
  const types = new Set(["string", "integer", "number", "boolean"].filter(of));
  const words = [...all.flatMap((each) => each.enum ?? []), ...(types.has("boolean") ? [true, false] : [])];
  const isOpen = all.some(
    (each) => !each.enum && [each.type].flat().some((type) => type !== "boolean" && types.has(type ?? "")),
  );
  return {
    isAny: false,
    types,
    words: words.length && !isOpen ? words : undefined,
    map: of("object"),
    list: of("array"),
  };
}

export const modeOf = (value: unknown): Mode => (Array.isArray(value) ? "list" : isMap(value) ? "map" : "text");

/** Where text may stand too, `007` and `+49` are text: they are more often codes than numbers. */
function numberOf(text: string, { isAny, types }: Choices) {
  const [, sign = "", whole = "", fraction = "", exponent = ""] =
    /^([-+]?)(\d*)(\.\d*)?(e[-+]?\d+)?$/i.exec(text) ?? [];
  if (!/\d/.test(whole + fraction) || !Number.isFinite(Number(text))) return undefined;
  if (!isAny && !types.has("number") && !types.has("integer")) return undefined;
  if ((isAny || types.has("string")) && (sign === "+" || /^0\d/.test(whole) || fraction === ".")) return undefined;
  const isWhole = fraction === "." || (!isAny && !types.has("number") && /^\.0*$/.test(fraction));
  return exactNumber(`${sign.replace("+", "")}${BigInt(whole)}${isWhole ? "" : fraction}${exponent}`);
}

/** `5` and `19.90` are numbers where one may stand, and `"5"` is then the text. */
export function valueOf(text: string, choices: Choices): unknown {
  const number = numberOf(text.trim(), choices);
  if (number !== undefined) return number;
  const { value, error } = readJson(text);
  if (error || modeOf(value) !== "text" || JSON.stringify(value) !== text) return text;
  if (typeof value === "string") return valueOf(value, choices) === value ? text : value;
  return choices.isAny || (typeof value === "boolean" && choices.types.has("boolean")) ? value : text;
}

/** The map or the list that a text spells in JSON, if it does. */
export function structureOf(text: string) {
  const { value } = readJson(text);
  return modeOf(value) === "text" ? undefined : value;
}

/** The value as a map or a list. What does not fit becomes a part of it, so that nothing is lost. */
export function converted(given: unknown, to: "map" | "list") {
  const value = (typeof given === "string" && structureOf(given)) || given;
  if (modeOf(value) === to) return value;
  const isEmpty = value == null || ["{}", "[]", '""'].includes(JSON.stringify(value));
  if (to === "list") return isEmpty ? [] : [value];
  if (Array.isArray(value) && value.length === 1 && isMap(value[0])) return value[0];
  return isEmpty ? {} : { value };
}

export function textOf(value: unknown, choices: Choices) {
  if (value === undefined || (value === null && !choices.isAny)) return "";
  return typeof value === "string" && valueOf(value, choices) === value ? value : JSON.stringify(value);
}
