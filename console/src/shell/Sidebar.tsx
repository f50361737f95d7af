import {
  Activity,
  CalendarClock,
  CircleUser,
  Database,
  Inbox,
  Keyboard,
  LogOut,
  Monitor,
  Moon,
  Settings,
  Sun,
  Unplug,
  Workflow,
} from "lucide-react";
import { use, useState } from "react";
import { Link, useLocation, useNavigate } from "react-router";
import { data, http } from "../api/client";
import { MeContext, useCan } from "../api/session";
import { total, useGroups } from "../incidents/groups";
import { useBreakers } from "../lists/projects";
import { MenuButton, toast } from "../ui";
import { KeysHelp, useKeys } from "./keys";
import logo from "./logo.svg";
import { applyTheme } from "./theme";

const PLACES = [
  { to: "/", label: "Inbox", key: "i", icon: Inbox, holds: /^\/($|incidents|redrives|projects\/[^/]+\/groups)/ },
  { to: "/runs", label: "Activity", key: "a", icon: Activity, holds: /^\/runs/ },
  { to: "/workflows", label: "Workflows", key: "w", icon: Workflow, holds: /^(\/projects\/[^/]+)?\/workflows/ },
  { to: "/schedules", label: "Schedules", key: "s", icon: CalendarClock, holds: /^\/schedules/ },
  { to: "/breakers", label: "Breakers", key: "b", icon: Unplug, holds: /^\/breakers/ },
  { to: "/tables", label: "Tables", key: "t", icon: Database, holds: /^(\/projects\/[^/]+)?\/tables/ },
];
// A phone has no room for one more place, so the account menu has it too.
const SETTINGS = { to: "/settings", label: "Settings", key: ",", icon: Settings, holds: /^\/settings/ };
const OF_ADMIN = [...PLACES, SETTINGS];
const COMPACT = new Intl.NumberFormat(undefined, { notation: "compact" });

// Loading the page again drops all that it holds in memory.
const signOut = () =>
  data(http.DELETE("/api/v1/session")).then(
    () => location.reload(),
    (error: Error) => toast(error.message, "bad"),
  );

export function Sidebar() {
  const me = use(MeContext);
  const { pathname } = useLocation();
  const [helping, setHelping] = useState(false);
  const navigate = useNavigate();
  const admin = useCan("admin");
  const places = admin ? OF_ADMIN : PLACES;
  useKeys(places, setHelping);
  const open: Record<string, number | undefined> = {
    Inbox: total(useGroups().data?.items ?? []),
    Breakers: useBreakers().data?.filter(({ state }) => state === "open").length,
  };
  return (
    <header className="sidebar">
      <div className="brand row">
        <img src={logo} alt="" width={22} height={22} />
        Mendflow
      </div>
      <nav aria-label="Main">
        {places.map(({ to, label, icon: Icon, holds }) => (
          <Link
            key={to}
            to={to}
            className={to === SETTINGS.to ? "wide-only" : undefined}
            aria-current={holds.test(pathname) ? "page" : undefined}
          >
            <Icon />
            {label}
            {Boolean(open[label]) && (
              <span className="count">
                {COMPACT.format(open[label] ?? 0)}
                <span className="unseen"> open</span>
              </span>
            )}
          </Link>
        ))}
      </nav>
      <MenuButton
        variant="quiet"
        className="account"
        icon={CircleUser}

        items={[
          ...(admin ? [{ label: "Settings", icon: Settings, onSelect: () => navigate(SETTINGS.to) }] : []),
          { label: "Light theme", icon: Sun, onSelect: () => applyTheme("light") },
          { label: "Dark theme", icon: Moon, onSelect: () => applyTheme("dark") },
          { label: "The system's theme", icon: Monitor, onSelect: () => applyTheme("system") },
          { label: "Keyboard shortcuts", icon: Keyboard, onSelect: () => setHelping(true) },
          { label: "Sign out", icon: LogOut, onSelect: signOut },
        ]}
      >
        <span className="unseen">Account of </span>
        <span className="phone-only" aria-hidden>
          Account
        </span>
        <span className="wide-only clip">{me.name}</span>
        {me.role !== me.name && <span className="wide-only tag">{me.role}</span>}
      </MenuButton>
      {helping && <KeysHelp places={places} onClose={() => setHelping(false)} />}
    </header>
  );
}
