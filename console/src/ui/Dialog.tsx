import { X } from "lucide-react";
import { type MouseEvent, type ReactNode, useId, useLayoutEffect, useRef } from "react";
import { Button } from "./Button";
import { useNamedProject } from "./project";

interface Props {
  title: string;
  /** Named beside the title if the server has several. Default: the one in the page's address. */
  project?: string;
  onClose: () => void;
  /** For Enter, and for a button of `type="submit"`. */
  onSubmit?: () => void;
  actions?: ReactNode;
  wide?: boolean;
  children: ReactNode;
}

/** The first click has either pressed this button already, or opened the dialog under the pointer. */
function dropSecondClick(event: MouseEvent) {
  if (event.detail < 2 || !(event.target as Element).closest("button[type=submit], .dialog-foot button")) return;
  event.preventDefault();
  event.stopPropagation();
}

/** Open for as long as it is rendered. Its first field gets the focus. */
export function Dialog({ title, project, onClose, onSubmit, actions, wide, children }: Props) {
  const ref = useRef<HTMLDialogElement>(null);
  const heading = useId();
  const named = useNamedProject(project);
  useLayoutEffect(() => {
    const dialog = ref.current;
    dialog?.showModal();
    dialog
      ?.querySelector<HTMLElement>(":is(input:not([type=radio]), :checked:not(option), select, textarea):enabled")
      ?.focus();
    return () => dialog?.close();
  }, []);
  return (
    <dialog
      ref={ref}
      className={wide ? "dialog wide" : "dialog"}
      aria-labelledby={heading}
      onClickCapture={dropSecondClick}
      onCancel={(event) => {
        event.preventDefault();
        event.stopPropagation();
        onClose();
      }}
    >
      <form
        onSubmit={(event) => {
          event.preventDefault();
          event.stopPropagation();
          onSubmit?.();
        }}
      >
        <div className="dialog-head row">
          <h2 id={heading} className="grow prose">
            {title}
            {named && <span className="muted"> (project {named})</span>}
          </h2>
          <Button variant="quiet" icon={X} label="Close" onClick={onClose} />
        </div>
        <div className="dialog-body stack">{children}</div>
        {actions && <div className="dialog-foot row wrap">{actions}</div>}
      </form>
    </dialog>
  );
}
