import {
  Ban,
  CircleAlert,
  CircleCheck,
  CircleDashed,
  CircleHelp,
  CircleMinus,
  CirclePause,
  CircleX,
  Clock,
  LoaderCircle,
  type LucideIcon,
  OctagonX,
  RotateCw,
  TriangleAlert,
  Undo2,
} from "lucide-react";

export type Tone = "plain" | "busy" | "good" | "warn" | "bad" | "undo";

// Each has a shape and a word of its own, so that colour is never the only sign.
const LOOKS = {
  queued: ["plain", CircleDashed],
  running: ["busy", LoaderCircle],
  waiting: ["busy", Clock],
  completed: ["good", CircleCheck],
  warning: ["warn", TriangleAlert],
  failed: ["bad", CircleX],
  cancelled: ["plain", Ban],
  terminated: ["plain", OctagonX],
  skipped: ["plain", CircleMinus],
  undone: ["undo", Undo2],
  handled: ["warn", TriangleAlert],
  "in doubt": ["warn", CircleHelp],
  open: ["bad", CircleAlert],
  retrying: ["warn", RotateCw],
  redriving: ["busy", LoaderCircle],
  resolved: ["good", CircleCheck],
  recovered: ["good", CircleCheck],
  redriven: ["good", RotateCw],
  parked: ["warn", CirclePause],
  "rolling back": ["busy", LoaderCircle],
  "rolled back": ["undo", Undo2],
  cancelling: ["warn", LoaderCircle],
  terminating: ["warn", LoaderCircle],
  dismissed: ["plain", CircleMinus],
  closed: ["good", CircleCheck],
  paused: ["warn", CirclePause],
  disabled: ["plain", Ban],
} satisfies Record<string, [Tone, LucideIcon]>;

export type StatusName = keyof typeof LOOKS;

export const toneOf = (status: StatusName): Tone => LOOKS[status][0];

export function StatusIcon({ status }: { status: StatusName }) {
  const [tone, Icon] = LOOKS[status];
  return <Icon data-tone={tone} className={Icon === LoaderCircle ? "toned spin" : "toned"} />;
}

export function StatusBadge({ status, children }: { status: StatusName; children?: string }) {
  return (
    <span className="badge" data-tone={toneOf(status)}>
      <StatusIcon status={status} />
      {children ?? status.charAt(0).toUpperCase() + status.slice(1)}
    </span>
  );
}
