import { LoaderCircle, type LucideIcon } from "lucide-react";
import type { ComponentProps } from "react";

export interface ButtonProps extends ComponentProps<"button"> {
  variant?: "plain" | "primary" | "danger" | "quiet";
  icon?: LucideIcon;
  /** Names a button that has only an icon. */
  label?: string;
  /** It takes no press meanwhile. A disabled one would also lose the focus. */
  busy?: boolean;
}

export function Button({
  variant = "plain",
  icon: Icon,
  label,
  busy,
  onClick,
  children,
  className = "",
  ...rest
}: ButtonProps) {
  return (
    <button
      type="button"
      className={`button ${variant} ${children ? "" : "icon"} ${className}`}
      aria-label={label}
      title={label}
      aria-disabled={busy || undefined}
      onClick={busy ? (event) => event.preventDefault() : onClick}
      {...rest}
    >
      {busy ? <LoaderCircle className="spin" /> : Icon && <Icon />}
      {children}
    </button>
  );
}
