// JavaScript rounds whole numbers above 2^53, such as other systems' ids, and long decimals. These keep their digits.

interface ExactJson {
  rawJSON?: (text: string) => unknown;
  isRawJSON?: (value: unknown) => boolean;
}
const { rawJSON, isRawJSON } = JSON as ExactJson;

const digitsOf = (number: string) => number.replace(/e.*|\D/gi, "").replace(/^0+|0+$/g, "");
const isRounded = (value: number, source: string) =>
  Math.abs(value) > Number.MAX_SAFE_INTEGER || digitsOf(String(value)) !== digitsOf(source);

/** With `asWritten`, every number also keeps its spelling, such as `2.0`. */
export function parseJson(text: string, asWritten = false): unknown {
  if (!rawJSON || !(asWritten || /(^|[\s:,[])-?[\d.]{16}/.test(text))) return JSON.parse(text);
  return JSON.parse(text, (_, value: unknown, context?: { source: string }) =>
    typeof value === "number" && context && (asWritten || isRounded(value, context.source))
      ? rawJSON(context.source)
      : value,
  );
}

/** A number that is sent with the digits that it has here, where the browser can do that. */
export const exactNumber = (digits: string) => rawJSON?.(digits) ?? readJson(digits).value;

export const prettyJson = (value: unknown) => JSON.stringify(value ?? null, null, 2);

export const isMap = (value: unknown): value is Record<string, unknown> =>
  typeof value === "object" && value !== null && !Array.isArray(value) && !isRawJSON?.(value);

/** In a query, this leaves out every value of more than 4 KB. In its place stands `{[OMITTED]: bytes}`. */
export const SMALL_VALUES = { largest: 0 };
export const OMITTED = "$omitted";

/** The sizes of what was left out: a whole value, or the values of some of its keys. */
export const omittedBytes = (value: unknown) =>
  (isMap(value) ? [value, ...Object.values(value)] : [])
    .map((part) => isMap(part) && part[OMITTED])
    .filter((bytes) => typeof bytes === "number");

export const inBytes = (bytes: number) =>
  bytes < 1e6 ? `${Math.round(bytes / 1e3)} KB` : `${(bytes / 1e6).toFixed(1)} MB`;

/** The value of what someone typed, or why it has none. */
export function readJson(text: string, asWritten = false): { value?: unknown; error?: string } {
  try {
    const rounds = (value: unknown): boolean =>
      typeof value === "number"
        ? Math.abs(value) > Number.MAX_SAFE_INTEGER
        : typeof value === "object" && Object.values(value ?? {}).some(rounds);
    const value = parseJson(text, asWritten);
    return rounds(value) ? { error: "This browser would round a long number in this. Use a newer one." } : { value };
  } catch (error) {
    return { error: `This is not valid JSON: ${(error as Error).message}` };
  }
}

/** The JSON Merge Patch that turns `before` into `after`; undefined if they are the same. */
export function mergePatch(before: unknown, after: unknown): unknown {
  if (!isMap(before) || !isMap(after)) return JSON.stringify(before) === JSON.stringify(after) ? undefined : after;
  const was = new Map(Object.entries(before));
  const removed = [...was.keys()].filter((key) => !Object.hasOwn(after, key)).map((key) => [key, null]);
  const changed = Object.entries(after).map(([key, value]) => [key, mergePatch(was.get(key), value)]);
  const entries = [...removed, ...changed.filter(([, patch]) => patch !== undefined)];
  return entries.length ? Object.fromEntries(entries) : undefined;
}
