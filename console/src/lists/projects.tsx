import { http } from "../api/client";
import { useFromProjects, useProjects } from "../api/live";
import { Filter, useNamedProject } from "../ui";

export const useWorkflows = () =>
  useFromProjects("workflows", (path) => http.GET("/api/v1/projects/{project}/workflows", { params: { path } }));

export const useBreakers = () =>
  useFromProjects("breakers", (path) => http.GET("/api/v1/projects/{project}/breakers", { params: { path } }));

// Projects are named only on a server that has several.

export function ProjectTag({ of }: { of: { project: string } }) {
  return useNamedProject(of.project) && <span className="tag">{of.project}</span>;
}

export function ProjectFilter() {
  const { data: projects = [] } = useProjects();
  return (
    projects.length > 1 && (
      <Filter name="project" label="Project" any="All projects" options={projects.map(({ name }) => [name, name])} />
    )
  );
}
