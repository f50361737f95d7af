import { data, http } from "../api/client";
import { polled, useEvents, useLive, useProjects } from "../api/live";
import { counted, inConsoleWords, Notice, Sentence } from "../ui";

/** What is wrong with the server itself, above every page. */
export function Troubles() {
  const connected = useEvents();
  const { data: projects = [] } = useProjects();
  const names = projects.map(({ name }) => name);
  const reasons = async (project: string) =>
    (await data(http.GET("/api/v1/projects/{project}/health", { params: { path: { project } } }))).reasons.map(
      (reason) => `${project}: ${inConsoleWords(reason)}`,
    );
  const { data: stalls = [] } = useLive(
    ["health", names],
    async () => (await Promise.all(names.map(reasons))).flat(),
    polled,
  );
  return (
    <div className="troubles" role="status">
      {!connected && (
        <Notice tone="warn">
          The connection to the server is lost, so this page may be out of date. Trying again…
        </Notice>
      )}
      {stalls.map((reason) => (
        <Notice key={reason} tone="bad">
          {reason}
        </Notice>
      ))}
      {projects.map(
        ({ name, errors: [first, ...others] }) =>
          first && (
            <Notice key={name} tone="warn">
              The files of <strong>{name}</strong> have {counted(others.length + 1, "error")}.{" "}
              <code>{[first.file, first.line].filter(Boolean).join(":")}</code> <Sentence text={first.message} />
            </Notice>
          ),
      )}
    </div>
  );
}
