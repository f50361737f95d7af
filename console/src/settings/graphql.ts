import { useQuery } from "@tanstack/react-query";
import { data, http } from "../api/client";

export interface Handler {
  id: string;
  label: string;
}

interface Assignment {
  errorProjectWorkflowId: string | null;
  errorWorkflowDisabled?: boolean;
}

interface Settings {
  eligibleErrorWorkflows: Handler[];
  project: Assignment & { workflows: (Assignment & { id: string })[] };
}

async function graphql<T>(query: string, variables: Record<string, unknown>) {
  const reply = (await data(http.POST("/graphql", { body: { query, variables } }))) as {
    data: T;
    errors?: { message: string }[];
  };
  if (reply.errors) throw new Error(reply.errors.map(({ message }) => message).join("\n"));
  return reply;
}

const READ = `query ($project: ID!) {
  eligibleErrorWorkflows(projectId: $project) { id label }
  project(id: $project) { errorProjectWorkflowId workflows { id errorProjectWorkflowId errorWorkflowDisabled } }
}`;

const ASSIGN_TO_PROJECT = `mutation ($project: ID!, $handler: ID) {
  updateProjectErrorWorkflow(projectId: $project, errorProjectWorkflowId: $handler)
}`;

const ASSIGN_TO_WORKFLOW = `mutation ($project: ID!, $workflow: ID!, $handler: ID, $disabled: Boolean!) {
  updateProjectWorkflowErrorWorkflow(
    projectId: $project, projectWorkflowId: $workflow, errorProjectWorkflowId: $handler, errorWorkflowDisabled: $disabled
  )
}`;

export const useSettings = (project: string) =>
  useQuery({
    queryKey: ["error settings", project],
    gcTime: 0,
    queryFn: async () => (await graphql<Settings>(READ, { project })).data,
  });

export const assignToProject = (project: string, handler: string | null) =>
  graphql(ASSIGN_TO_PROJECT, { project, handler });

export const assignToWorkflow = (project: string, workflow: string, handler: string | null, disabled: boolean) =>
  graphql(ASSIGN_TO_WORKFLOW, { project, workflow, handler, disabled });
