import { useEffect, useState } from "react";
import { Notice } from "./states";
import type { Tone } from "./Status";

interface Toast {
  text: string;
  tone: Tone;
}

const SHOWN_MS = 6000;
let show: ((toast: Toast) => void) | undefined;

/** Says briefly what came of an action. */
export const toast = (text: string, tone: Tone = "good") => show?.({ text, tone });

export function Toasts() {
  const [current, setCurrent] = useState<Toast>();
  useEffect(() => {
    show = setCurrent;
    // A newer one may have come and not be drawn yet.
    const timer = setTimeout(() => setCurrent((latest) => (latest === current ? undefined : latest)), SHOWN_MS);
    return () => clearTimeout(timer);
  }, [current]);
  return (
    <div className="toasts" role="status">
      {current && <Notice tone={current.tone}>{current.text}</Notice>}
    </div>
  );
}
