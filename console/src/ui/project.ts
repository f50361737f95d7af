import { useParams } from "react-router";
import { useProjects } from "../api/live";

/** The project to name, by default that of the page's address. There is none on a server that has only one. */
export function useNamedProject(project?: string) {
  const addressed = useParams().project;
  return (useProjects().data?.length ?? 0) > 1 ? (project ?? addressed) : undefined;
}
