import { useEffect } from "react";
import { useNavigate } from "react-router";
import { Dialog } from "../ui";

interface Place {
  to: string;
  label: string;
  key: string;
}

const TYPING = "input, textarea, select, dialog, [contenteditable], [role=menu]";

function moveInList(by: number) {
  const rows = [...document.querySelectorAll<HTMLElement>(".row-link, .timeline-row, [data-step]")];
  const focused = rows.indexOf(document.activeElement as HTMLElement);
  const now = focused >= 0 ? focused : rows.findIndex((row) => row.ariaPressed === "true");
  rows[Math.max(0, now + by)]?.focus();
}

function pressFind(event: KeyboardEvent) {
  event.preventDefault(); // or the letter would be typed into the search box
  document.querySelector<HTMLElement>("[aria-keyshortcuts=f]")?.click();
}

export function useKeys(places: Place[], showHelp: (shown: boolean) => void) {
  const navigate = useNavigate();
  useEffect(() => {
    let last = "";
    function onKey(event: KeyboardEvent) {
      const { key, target, ctrlKey, metaKey, altKey } = event;
      if (ctrlKey || metaKey || altKey || (target as Element).closest(TYPING)) return;
      const place = last === "g" && places.find((each) => each.key === key);
      if (place) void navigate(place.to);
      else if (key === "j" || key === "k") moveInList(key === "j" ? 1 : -1);
      else if (key === "f") pressFind(event);
      else if (key === "?") showHelp(true);
      last = key;
    }
    addEventListener("keydown", onKey);
    return () => removeEventListener("keydown", onKey);
  }, [navigate, places, showHelp]);
}

export function KeysHelp({ places, onClose }: { places: Place[]; onClose: () => void }) {
  const rows = [
    ["j", "Next row or step"],
    ["k", "The one before"],
    ["Enter", "Open it"],
    ["f", "Find a step in a graph"],
    ...places.map(({ key, label }) => [`g ${key}`, label]),
    ["?", "This list"],
  ];
  return (
    <Dialog title="Keyboard shortcuts" onClose={onClose}>
      {rows.map(([keys, meaning]) => (
        <div key={keys} className="row">
          <span className="grow">{meaning}</span>
          {keys?.split(" ").map((key) => (
            <kbd key={key}>{key}</kbd>
          ))}
        </div>
      ))}
    </Dialog>
  );
}
