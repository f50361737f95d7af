import { useEffect, useRef } from "react";

/** For a reply that may come after its dialog was closed, or its page was left. */
export function useIsShown() {
  const shown = useRef(false);
  useEffect(() => {
    shown.current = true;
    return () => void (shown.current = false);
  }, []);
  return () => shown.current;
}
