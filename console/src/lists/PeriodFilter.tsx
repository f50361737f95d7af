import { useEffect, useRef } from "react";
import { useAddress } from "../ui";

const BETWEEN = "between";
const PERIODS = [
  ["15", "Last 15 minutes"],
  ["60", "Last hour"],
  ["1440", "Last day"],
  ["10080", "Last week"],
  [BETWEEN, "Between two times…"],
];

/** As `datetime-local` spells a time. */
function local(at = "") {
  const time = new Date(at);
  return isNaN(+time) ? "" : new Date(+time - time.getTimezoneOffset() * 60_000).toISOString().slice(0, 16);
}

function Bound({ name, label }: { name: string; label: string }) {
  const [{ [name]: value }, set] = useAddress();
  const ref = useRef<HTMLInputElement>(null);
  useEffect(() => {
    // A time that is half typed has no value, and would be wiped.
    if (ref.current && ref.current !== document.activeElement) ref.current.value = local(value);
  }, [value]);
  return (
    <label className="row bound">
      <span className="muted">{label}</span>
      <input
        ref={ref}
        type="datetime-local"
        className="input grow"
        max="9999-12-30T00:00"
        onChange={({ target }) =>
          set({ minutes: BETWEEN, [name]: target.value && new Date(target.value).toISOString() }, true)
        }
      />
    </label>
  );
}

/** Keeps `minutes`, or else `since` and `until`, in the address. */
export function PeriodFilter() {
  const [{ minutes = "", since, until }, set] = useAddress();
  const value = since || until ? BETWEEN : minutes;
  const isKnown = !value || PERIODS.some(([each]) => each === value);
  return (
    <>
      <select
        className={value ? "input filter set" : "input filter"}
        aria-label="Period"
        value={value}
        onChange={({ target }) => set({ minutes: target.value, since: undefined, until: undefined })}
      >
        <option value="">Any time</option>
        {[...PERIODS, ...(isKnown ? [] : [[value, `Last ${value} minutes`]])].map(([option, text]) => (
          <option key={option} value={option}>
            {text}
          </option>
        ))}
      </select>
      {value === BETWEEN && (
        <div className="row wrap bounds">
          <Bound name="since" label="From" />
          <Bound name="until" label="Before" />
        </div>
      )}
    </>
  );
}
