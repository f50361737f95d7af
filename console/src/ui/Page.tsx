import type { ReactNode } from "react";
import { Link } from "react-router";
import { useNamedProject } from "./project";

interface Props {
  title: string;
  /** The list that this page belongs to. */
  parent?: { label: string; to: string };
  /** Beside the title. */
  status?: ReactNode;
  actions?: ReactNode;
  /** The content fills the window and does its own scrolling. */
  fill?: boolean;
  children: ReactNode;
}

export function Page({ title, parent, status, actions, fill, children }: Props) {
  const project = useNamedProject();
  return (
    <div className={fill ? "page fill" : "page"}>
      <title>{`${title} · Mendflow`}</title>
      <div className="page-head row wrap">
        {parent && (
          <>
            <Link className="crumb" to={parent.to}>
              {parent.label}
            </Link>
            <span className="muted" aria-hidden>
              /
            </span>
          </>
        )}
        <h1 className="clip">{title}</h1>
        {project && <span className="tag">{project}</span>}
        {status}
        <div className="page-actions row wrap">{actions}</div>
      </div>
      <div className="page-body">{children}</div>
    </div>
  );
}
