// Settings for an admin. They are loaded when they are first opened.

import "./admin.css";

import { Lock } from "lucide-react";
import { useProjects } from "../api/live";
import { useCan } from "../api/session";
import { Empty, Loaded, Page, Tabs, useAddress } from "../ui";
import { Audit } from "./Audit";
import { Channels } from "./Channels";
import { Doctor } from "./Doctor";
import { Secrets } from "./Secrets";
import { Tokens } from "./Tokens";

const TABS = { secrets: "Secrets", tokens: "Tokens", channels: "Channels", audit: "Audit log", doctor: "Doctor" };
const PARTS = { secrets: Secrets, tokens: Tokens, channels: Channels, audit: Audit, doctor: Doctor };

function Settings() {
  const [address, set] = useAddress();
  const projects = useProjects();
  const names = projects.data?.map(({ name }) => name) ?? [];
  const project = address.project ?? names[0] ?? "";
  const tab = (Object.keys(TABS) as (keyof typeof TABS)[]).find((each) => each === address.tab) ?? "secrets";
  const Part = PARTS[tab];
  const choice = (
    <select
      className="input filter"
      aria-label="Project"
      value={project}
      onChange={(event) => set({ project: event.target.value })}
    >
      {names.map((name) => (
        <option key={name}>{name}</option>
      ))}
    </select>
  );
  return (
    <Page title="Settings" actions={names.length > 1 && tab !== "tokens" && choice}>
      <div className="admin">
        <Tabs label="Settings" tabs={TABS} value={tab} onChange={(to) => set({ tab: to, subject: undefined })} />
        <div role="tabpanel" aria-label={TABS[tab]}>
          <Loaded query={projects}>{() => <Part key={project} project={project} />}</Loaded>
        </div>
      </div>
    </Page>
  );
}

export default function SettingsPage() {
  return useCan("admin") ? (
    <Settings />
  ) : (
    <Page title="Settings">
      <Empty icon={Lock} title="Settings need the role admin" />
    </Page>
  );
}
