// The console's own addresses.

const part = encodeURIComponent;

export function withQuery(path: string, query: Record<string, string | null | undefined>) {
  const given = Object.entries(query).filter((pair): pair is [string, string] => Boolean(pair[1]));
  return given.length ? `${path}?${new URLSearchParams(given)}` : path;
}

/** The id of the workflow that a file of the project defines, if the editor can change it. */
export const workflowIn = (file: string) => /^workflows\/(?:.*\/)?(.+)\.(?:ya?ml|json)$/i.exec(file)?.[1];

export const links = {
  run: (id: string) => `/runs/${part(id)}`,
  incident: (id: string) => `/incidents/${part(id)}`,
  bulk: (id: string) => `/redrives/${part(id)}`,
  group: (project: string, group: string) => `/projects/${part(project)}/groups/${part(group)}`,
  workflow: (project: string, id: string) => `/projects/${part(project)}/workflows/${part(id)}`,
  trend: (project: string, id: string) => `/projects/${part(project)}/workflows/${part(id)}/trend`,
  table: (project: string, name: string) => `/projects/${part(project)}/tables/${part(name)}`,
  runsOf: (project: string, workflow: string) => withQuery("/runs", { project, workflow }),
};
