import { useEffect } from "react";

/**
 * When what has the focus is removed, as a link is by the page that it opens or a button by its own effect, the focus
 * goes to the open dialog or the page's heading. Otherwise a screen reader would say nothing, and start from the top.
 */
export function useKeptFocus() {
  useEffect(() => {
    let last: Element | undefined;
    const note = (event: FocusEvent) => (last = event.target as Element);
    const observer = new MutationObserver(() => {
      if (!last || last.isConnected || document.activeElement !== document.body) return;
      const next = document.querySelector<HTMLElement>("dialog[open] h2") ?? document.querySelector("main h1");
      if (!next) return;
      next.tabIndex = -1;
      next.focus({ preventScroll: true });
    });
    observer.observe(document.body, { childList: true, subtree: true });
    addEventListener("focusin", note);
    return () => {
      observer.disconnect();
      removeEventListener("focusin", note);
    };
  }, []);
}
