import { api } from "../api/client";
import { useDraft } from "./draft";

export function usePalette() {
  const { project } = useDraft().draft.path;
  return api.useQuery(
    "get",
    "/api/v1/projects/{project}/palette",
    { params: { path: { project } } },
    { staleTime: 5000 },
  );
}

/** Those that the text names, the project's own, and the engine's. */
export function useErrorTypes() {
  const { sketch } = useDraft();
  return [...new Set([...(sketch.error_types ?? []), ...(usePalette().data?.error_types ?? [])])];
}

export const useWorkflowSchema = () => api.useQuery("get", "/api/v1/schema", {}, { staleTime: Infinity });

export function useActionSchema(action: string) {
  const { project } = useDraft().draft.path;
  const route = "/api/v1/projects/{project}/actions/{action}/schema";
  return api.useQuery(
    "get",
    route,
    { params: { path: { project, action } } },
    { staleTime: 5000, enabled: Boolean(action) },
  );
}
