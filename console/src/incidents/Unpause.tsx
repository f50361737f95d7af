import { CirclePlay } from "lucide-react";
import { http } from "../api/client";
import { useChange } from "../api/live";
import { useCan } from "../api/session";
import { Button, Refusal, toast } from "../ui";

/** For where a pause is named as the cause. */
export function Unpause(path: { project: string; workflow: string }) {
  const unpause = useChange(
    () => http.POST("/api/v1/projects/{project}/workflows/{workflow}/unpause", { params: { path } }),
    () => toast(`${path.workflow} is unpaused, and its queued runs start`),
  );
  if (!useCan("operator")) return null;
  return (
    <>
      <Refusal error={unpause.error} />
      <Button icon={CirclePlay} busy={unpause.isPending} onClick={() => unpause.mutate()}>
        Unpause {path.workflow}
      </Button>
    </>
  );
}
