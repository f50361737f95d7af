import { Copy } from "lucide-react";
import { type ReactNode, useMemo, useState } from "react";
import { prettyJson } from "../api/json";
import { Button } from "./Button";
import { toast } from "./toast";

const SHOWN = 20_000; // characters, until someone asks for more
const MORE = 1_000_000; // at a time, as a browser freezes over many more
const TOKEN = /("(?:[^"\\]|\\.)*"(?::|)|-?\d[\d.eE+-]*|true|false|null)/;

/** Over plain HTTP, browsers give no `navigator.clipboard`. */
async function copyText(text: string) {
  if (navigator.clipboard) return navigator.clipboard.writeText(text);
  function fill(event: ClipboardEvent) {
    event.clipboardData?.setData("text/plain", text);
    event.preventDefault();
  }
  addEventListener("copy", fill, true);
  const copied = document.execCommand("copy");
  removeEventListener("copy", fill, true);
  if (!copied) throw new Error("Refused");
}

export function CopyButton({ text, label }: { text: string; label: string }) {
  const copy = () =>
    copyText(text).then(
      () => toast("Copied"),
      () => toast("The browser refused to copy", "bad"),
    );
  return <Button variant="quiet" icon={Copy} label={label} onClick={copy} />;
}

export function TextView({ text, label, paint }: { text: string; label: string; paint?: (text: string) => ReactNode }) {
  const [shown, setShown] = useState(SHOWN);
  const start = text.slice(0, shown);
  return (
    <div className="code">
      <pre tabIndex={0} role="group" aria-label={label}>
        {shown > SHOWN ? start : (paint?.(start) ?? start)}
      </pre>
      <CopyButton text={text} label={`Copy ${label.toLowerCase()}`} />
      {text.length > shown && (
        <Button variant="quiet" onClick={() => setShown(shown + MORE)}>
          Show {text.length > shown + MORE ? "more of" : "all"} {text.length.toLocaleString()} characters
        </Button>
      )}
    </div>
  );
}

function coloured(json: string) {
  const kind = (token: string) => (token.endsWith(":") ? "key" : token.startsWith('"') ? "text" : "atom");
  return json.split(TOKEN).map((piece, at) =>
    at % 2 ? (
      <span key={at} className={`json-${kind(piece)}`}>
        {piece}
      </span>
    ) : (
      piece
    ),
  );
}

export function JsonView({ value, label }: { value: unknown; label: string }) {
  const text = useMemo(() => prettyJson(value), [value]);
  return <TextView text={text} label={label} paint={coloured} />;
}
