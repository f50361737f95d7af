import { Link } from "react-router";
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

/** A filter that is typed. Enter puts it into the address under `name`, and emptying the box takes it out. */
export function SearchBox({ name, label, hint }: { name: string; label: string; hint: string }) {
  const [{ [name]: value = "" }, set] = useAddress();
  return (
    <input
      key={value}
      type="search"
      className={value ? "input filter set" : "input filter"}
      aria-label={label}
      placeholder={hint}
      defaultValue={value}
      maxLength={500}
      onKeyDown={(event) => event.key === "Enter" && set({ [name]: event.currentTarget.value.trim() })}
      onChange={(event) => !event.target.value && set({ [name]: undefined })}
    />
  );
}
