import "./table.css";

import type { ReactNode } from "react";
import { useLocation, useSearchParams } from "react-router";
import { Button } from "./Button";
import { usePlace } from "./place";

export interface Column<Row> {
  head: string;
  cell: (row: Row) => ReactNode;
  /** Columns without one share what is left. */
  width?: number | string;
  end?: boolean;
  /** Left out on a phone. */
  minor?: boolean;
}

/** A link of class `row-link` makes its whole row lead there, and `j` and `k` stop at it. */
export function Table<Row>({
  label,
  rows,
  columns,
  keyOf,
}: {
  label: string;
  rows: Row[];
  columns: Column<Row>[];
  keyOf: (row: Row, at: number) => string;
}) {
  const classes = columns.map(({ end, minor }) => `${end ? "end" : ""} ${minor ? "wide-only" : ""}`);
  return (
    <table className="table" aria-label={label} {...usePlace()}>
      <thead>
        <tr>
          {columns.map(({ head, width }, at) => (
            <th key={head} className={classes[at]} style={{ width }}>
              {head}
            </th>
          ))}
        </tr>
      </thead>
      <tbody>
        {rows.map((row, index) => (
          <tr key={keyOf(row, index)} data-key={keyOf(row, index)}>
            {columns.map(({ head, cell }, at) => (
              <td key={head} className={classes[at]}>
                {cell(row)}
              </td>
            ))}
          </tr>
        ))}
      </tbody>
    </table>
  );
}

/** A view's state, kept in its address. Any change leads back to the first page. */
export function useAddress() {
  const [query, setQuery] = useSearchParams();
  function set(changes: Record<string, string | undefined>, replace = false, state?: unknown) {
    const next = new URLSearchParams(location.search);
    for (const [name, value] of Object.entries({ cursor: undefined, ...changes })) {
      if (value) next.set(name, value);
      else next.delete(name);
    }
    setQuery(next, { replace, state });
  }
  return [Object.fromEntries(query) as Partial<Record<string, string>>, set] as const;
}

export function Pager({ next }: { next: string | null }) {
  const [{ cursor }, set] = useAddress();
  // A cursor leads only onward, so those of the earlier pages are kept with the history's entry.
  const { earlier = [] } = (useLocation().state ?? {}) as { earlier?: string[] };
  if (!cursor && !next) return null;
  function go(to: string | undefined, earlier: string[]) {
    set({ cursor: to }, false, { earlier });
    document.getElementById("main")?.scrollTo(0, 0);
  }
  return (
    <div className="pager row">
      {cursor && earlier.length !== 1 && <Button onClick={() => go(undefined, [])}>First page</Button>}
      {cursor && earlier.length > 0 && (
        <Button onClick={() => go(earlier.at(-1), earlier.slice(0, -1))}>Previous page</Button>
      )}
      {next && <Button onClick={() => go(next, [...earlier, cursor ?? ""])}>Next page</Button>}
    </div>
  );
}

/** A choice that is kept in the address under `name`. */
export function Filter({
  name,
  label,
  any,
  options,
}: {
  name: string;
  label: string;
  any: string;
  options: [string, string][];
}) {
  const [{ [name]: value = "" }, set] = useAddress();
  const known = !value || options.some(([option]) => option === value);
  return (
    <select
      className={value ? "input filter set" : "input filter"}
      aria-label={label}
      value={value}
      onChange={(event) => set({ [name]: event.target.value })}
    >
      <option value="">{any}</option>
      {[...options, ...(known ? [] : [[value, value]])].map(([option, text]) => (
        <option key={option} value={option}>
          {text}
        </option>
      ))}
    </select>
  );
}
