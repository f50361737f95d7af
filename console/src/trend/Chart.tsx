import { type Change, type Period, type Range, TICKS, when } from "./periods";

export interface Series {
  name: string;
  tone: string;
  of: (period: Period) => number | null;
}

interface Props {
  title: string;
  /** What the chart shows, for those who cannot see it. */
  summary: string;
  range: Range;
  periods: Period[];
  changes: Change[];
  /** Each is drawn in front of the one before, so the largest comes first. */
  series: Series[];
  /** The top of the axis, for the largest value. */
  topFor: (peak: number) => number;
  spell: (value: number) => string;
  describe: (period: Period) => string;
  onOpen: (period: Period) => void;
}

const TICKS_SHOWN = 4;
const MOST_NAMED = 12; // of the changes; the numbers of more would cover each other

/** Bars by period, crossed by a line for each change of the definition. The table below it has the same figures. */
export function Chart({ title, summary, range, periods, changes, series, topFor, spell, describe, onOpen }: Props) {
  const top = topFor(Math.max(...series.flatMap(({ of }) => periods.map((each) => of(each) ?? 0))));
  const [since, until] = [Date.parse(periods[0]?.since ?? ""), Date.parse(periods.at(-1)?.until ?? "")];
  const across = (at: string) => `${(100 * (Date.parse(at) - since)) / (until - since)}%`;
  const ticks = periods.filter((_, at) => at % Math.ceil(periods.length / TICKS_SHOWN) === 0);
  return (
    <figure className="chart">
      <figcaption className="row wrap">
        <h2 className="grow">{title}</h2>
        {series.map(({ name, tone }) => (
          <span key={name} className="key" data-series={tone}>
            {name}
          </span>
        ))}
        {changes.length > 0 && <span className="key change-key">Definition changed</span>}
      </figcaption>
      <div className="plot" role="img" aria-label={summary}>
        {[0, 0.5, 1].map((share) => (
          <div key={share} className="level" style={{ bottom: `${100 * share}%` }}>
            <span>{share ? spell(top * share) : 0}</span>
          </div>
        ))}
        {periods.map((period) => (
          <div key={period.since} className="period" title={describe(period)} onClick={() => onOpen(period)}>
            {series.map(
              ({ name, tone, of }) =>
                Boolean(of(period)) && (
                  <div key={name} data-series={tone} style={{ height: `${(100 * (of(period) ?? 0)) / top}%` }} />
                ),
            )}
          </div>
        ))}
        {changes.map(({ at }, index) => (
          <div key={at} className="change" style={{ left: across(at) }}>
            {changes.length <= MOST_NAMED && <span title={when(at)}>{index + 1}</span>}
          </div>
        ))}
        {ticks.map(({ since }) => (
          <span key={since} className="tick" style={{ left: across(since) }}>
            {TICKS[range](since)}
          </span>
        ))}
      </div>
    </figure>
  );
}
