// Keeps a list's place: after Back, the row that was opened stands where it stood, and has the focus.

import { type MouseEvent, useLayoutEffect, useRef } from "react";
import { useLocation } from "react-router";

/** By the key of the history's entry. */
const places = new Map<string, { href: string; row: string; top: number }>();

export const forgetPlace = (entry: string) => places.delete(entry);

/** The properties for a table whose rows have `data-key`. */
export function usePlace() {
  const { key } = useLocation();
  const ref = useRef<HTMLTableElement>(null);
  useLayoutEffect(() => {
    const place = places.get(key);
    const row = [...(ref.current?.rows ?? [])].find(({ dataset }) => place && dataset.key === place.row);
    if (!place || !row) return;
    document.getElementById("main")?.scrollBy(0, row.getBoundingClientRect().top - place.top);
    [...row.querySelectorAll("a")].find(({ href }) => href === place.href)?.focus({ preventScroll: true });
  }, [key]);
  function onClickCapture({ target }: MouseEvent) {
    const link = (target as Element).closest("a");
    const row = link?.closest("tr");
    if (link && row)
      places.set(key, { href: link.href, row: row.dataset.key ?? "", top: row.getBoundingClientRect().top });
  }
  return { ref, onClickCapture };
}
