import {
  Blocks,
  Boxes,
  Braces,
  CircleX,
  Code,
  Columns3,
  Database,
  GitBranch,
  Globe,
  Hourglass,
  ListOrdered,
  LogOut,
  type LucideIcon,
  Mail,
  MailQuestion,
  MessageSquare,
  Play,
  Repeat,
  ScrollText,
  Shield,
  Split,
  Terminal,
  Workflow,
  Zap,
} from "lucide-react";
import { type ComponentProps, createContext, type MouseEvent, type ReactNode, use } from "react";
import type { Point, Tone } from "../ui";
import {
  type Diagram,
  type Gap,
  type Lane,
  LANE_TONES,
  type Part,
  type Pointer,
  samePointer,
  type Step,
} from "./layout";

/** What can be selected. The start stands for the workflow; a lane with no `owner` is the workflow's. */
export type Target = { pointer: Pointer } & (
  { type: "workflow" } | { type: "step"; step: Step } | { type: "lane"; lane: Lane; owner?: Step }
);

export interface Decoration {
  /** Colours the border. Say the same in `mark`, by shape or word. */
  tone?: Tone;
  dim?: boolean;
  /** Stands at the right end of the card. Nothing interactive: the card is a button. */
  mark?: ReactNode;
  /** Stands beside the card, and may be interactive. */
  extra?: ReactNode;
  /** For the card's button, such as `draggable` or `onKeyDown`. */
  props?: ComponentProps<"button">;
}

export interface Slots {
  diagram: Diagram;
  selected?: Pointer | null;
  onSelect?: (target: Target) => void;
  /** A right click, or the menu key. */
  onMenu?: (target: Target, at: Point) => void;
  decorate?: (target: Target) => Decoration | undefined;
  /** Gives room between steps, and fills each place: an add button, a drop target. */
  renderGap?: (gap: Gap) => ReactNode;
}

export const SlotsContext = createContext<Slots | null>(null);

export const STEP_ICONS: Record<string, LucideIcon> = {
  action: Blocks,
  set: Braces,
  if: GitBranch,
  group: Boxes,
  try: Shield,
  router: Split,
  for_each: ListOrdered,
  parallel: Columns3,
  repeat: Repeat,
  call: Workflow,
  sleep: Hourglass,
  wait_for: MailQuestion,
  fail: CircleX,
  exit: LogOut,
  http: Globe,
  datastore: Database,
  sql: Database,
  log: ScrollText,
  shell: Terminal,
  email: Mail,
  slack: MessageSquare,
  telegram: MessageSquare,
};

const ASIDE_TITLES: Partial<Record<Lane["role"], string>> = {
  handler: "On error",
  verify: "Verify",
  remind: "Remind",
  undo: "Undo",
  finalize: "Finalize",
};

function Pressable({
  target,
  className,
  tone,
  children,
}: {
  target: Target;
  className: string;
  tone?: Tone;
  children: ReactNode;
}) {
  const { selected, onSelect, onMenu, decorate } = use(SlotsContext) as Slots;
  const look = decorate?.(target) ?? {};
  function onContextMenu(event: MouseEvent) {
    event.preventDefault();
    onMenu?.(target, { x: event.clientX, y: event.clientY });
  }
  return (
    <>
      <button
        type="button"
        className={`graph-part ${className} ${look.dim ? "dim" : ""} ${look.tone ? "marked" : ""} ${look.props?.draggable ? "nopan" : ""}`}
        data-tone={look.tone ?? tone}
        data-pointer={target.pointer.join("/")}
        data-step={target.type === "step" ? target.step.id : undefined}
        aria-pressed={samePointer(selected, target.pointer)}
        onClick={() => onSelect?.(target)}
        onContextMenu={onMenu && onContextMenu}
        {...look.props}
      >
        {children}
        {look.mark && <span className="graph-mark">{look.mark}</span>}
      </button>
      {look.extra && <div className="graph-extra nopan">{look.extra}</div>}
    </>
  );
}

function Card({
  target,
  icon: Icon,
  title,
  detail,
}: {
  target: Target;
  icon: LucideIcon;
  title: string;
  detail: string;
}) {
  return (
    <Pressable target={target} className={`card ${target.type}`}>
      <span className="graph-icon">
        <Icon />
      </span>
      <span className="graph-text" title={`${title}\n${detail}`}>
        <strong className="clip">{title}</strong> <span className="clip muted">{detail}</span>
      </span>
    </Pressable>
  );
}

function StepCard({ step }: { step: Step }) {
  const icon = step.action?.includes(":") ? Code : (STEP_ICONS[step.action ?? ""] ?? STEP_ICONS[step.kind] ?? Blocks);
  const notes = [
    step.detail,
    step.attempts === null ? "no limit on tries" : step.attempts > 1 && `up to ${step.attempts} tries`,
    step.continue_on_error && "goes on after an error",
    step.when && `when ${step.when}`,
  ];
  return (
    <Card
      target={{ type: "step", step, pointer: step.pointer }}
      icon={icon}
      title={step.name ?? step.id}
      detail={notes.filter(Boolean).join(" · ")}
    />
  );
}

export function PartView({ part }: { part: Part }) {
  const { diagram, renderGap } = use(SlotsContext) as Slots;
  switch (part.type) {
    case "step":
      return <StepCard step={part.step} />;
    case "start": {
      const detail = diagram.triggers.map((each) => `${each.kind} ${each.detail}`.trim()).join(" · ");
      return (
        <Card
          target={{ type: "workflow", pointer: [] }}
          icon={detail ? Zap : Play}
          title="Start"
          detail={detail || "on request"}
        />
      );
    }
    case "end":
      return <div className="graph-end">End</div>;
    case "frame":
      return <div className="graph-frame" data-tone={part.tone} />;
    case "gap":
      return <div className="graph-gap nopan">{renderGap?.(part.gap)}</div>;
  }
  const { lane, owner } = part;
  const target: Target = { type: "lane", lane, owner, pointer: lane.pointer };
  const label = lane.role === "route" ? lane.label : `${lane.role} ${lane.label}`;
  return (
    <Pressable target={target} className={part.type} tone={LANE_TONES[lane.role]}>
      {part.type === "lane" ? (
        <span className="clip" title={label}>
          {label}
        </span>
      ) : (
        <span className="graph-text">
          <span className="row">
            <strong className="grow toned">{ASIDE_TITLES[lane.role]}</strong>{" "}
            {lane.directive && (
              <span className="toned">
                then <strong>{lane.directive}</strong>
              </span>
            )}
          </span>{" "}
          {lane.label && (
            <span className="clip muted" title={lane.label}>
              {lane.label}
            </span>
          )}
        </span>
      )}
    </Pressable>
  );
}
