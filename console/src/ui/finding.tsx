import { useEffect, useRef } from "react";
import { Link } from "react-router";
import { refresh } from "../api/live";
import { useAddress } from "./Table";

/** A run's or an incident's labels. Each leads to the list at `to`, narrowed to that label. */
export function Labels({ of, to }: { of: { labels: Record<string, string> }; to: string }) {
  const labels = Object.entries(of.labels).map(([name, value]) => `${name}=${value}`);
  if (!labels.length) return null;
  return (
    <div className="labels row wrap">
      {labels.map((label) => (
        <Link key={label} className="tag clip" title={label} to={`${to}?${new URLSearchParams({ label })}`}>
          {label}
        </Link>
      ))}
    </div>
  );
}

/**
 * A filter that is typed. Enter, or going on to another filter, puts it into the address under `name`, and emptying the
 * box takes it out. Enter on the same text reads the list again.
 */
export function SearchBox({ name, label, hint }: { name: string; label: string; hint: string }) {
  const [{ [name]: value = "" }, set] = useAddress();
  const ref = useRef<HTMLInputElement>(null);
  const applied = useRef<string>(undefined);
  useEffect(() => {
    // The box follows a link or Back. After its own change, typing may have gone on already.
    if (ref.current && value !== applied.current) ref.current.value = value;
    applied.current = undefined;
  }, [value]);
  function apply({ value: typed }: HTMLInputElement) {
    if (typed.trim() === (applied.current ?? value)) return false;
    applied.current = typed.trim();
    set({ [name]: applied.current });
    return true;
  }
  return (
    <input
      ref={ref}
      type="search"
      className={value ? "input filter set" : "input filter"}
      aria-label={label}
      placeholder={hint}
      maxLength={500}
      onKeyDown={({ key, currentTarget }) => key === "Enter" && (apply(currentTarget) || refresh())}
      onBlur={({ target, relatedTarget }) => target.parentElement?.contains(relatedTarget) && apply(target)}
      onChange={({ target }) => !target.value && apply(target)}
    />
  );
}
