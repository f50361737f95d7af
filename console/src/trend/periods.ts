import type { Schemas } from "../api/client";

export type Period = Schemas["Period"];
export type Change = Schemas["DefinitionChange"];

const MINUTE = 60_000;
const HOUR = 60 * MINUTE;
const DAY = 24 * HOUR;

/** What a chart can cover. A `step` is the length of one period. */
export const RANGES = {
  hour: { label: "Last hour", step: 2 * MINUTE, periods: 30 },
  day: { label: "Last day", step: HOUR, periods: 24 },
  week: { label: "Last week", step: 6 * HOUR, periods: 28 },
  month: { label: "Last 30 days", step: DAY, periods: 30 },
};
export type Range = keyof typeof RANGES;

/** The periods up to now. They begin on the reader's own hours and days. */
export function queryOf(range: Range) {
  const { step, periods } = RANGES[range];
  const midnight = new Date().setHours(0, 0, 0, 0);
  const until = midnight + (Math.floor((Date.now() - midnight) / step) + 1) * step;
  return { since: new Date(until - periods * step).toISOString(), until: new Date(until).toISOString(), periods };
}

const CLOCK = { hour: "2-digit", minute: "2-digit" } as const;
const DATE = { month: "short", day: "numeric" } as const;
const format = (options: Intl.DateTimeFormatOptions) => {
  const formatter = new Intl.DateTimeFormat(undefined, options);
  return (at: string) => formatter.format(new Date(at));
};

/** For an axis. */
export const TICKS = { hour: format(CLOCK), day: format(CLOCK), week: format(DATE), month: format(DATE) };
export const when = format({ ...DATE, ...CLOCK });

export const holds = (period: Period, { at }: Change) =>
  Date.parse(period.since) <= Date.parse(at) && Date.parse(at) < Date.parse(period.until);
