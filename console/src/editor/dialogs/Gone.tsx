import { http } from "../../api/client";
import { Confirm } from "../../ui";
import { useDraft } from "../draft";

/** Saving does not bring a file back unasked: if it was renamed, its triggers would fire twice. */
export function Gone({ onClose }: { onClose: () => void }) {
  const { draft } = useDraft();
  const { project, workflow: id } = draft.path;
  const request = async () =>
    http.POST("/api/v1/projects/{project}/workflows", {
      params: { path: { project } },
      body: { id, text: await draft.settle() },
    });
  return (
    <Confirm
      title="The file is gone"
      verb="Create it again"
      onDone={(saved) => draft.created(saved)}
      {...{ request, onClose }}
    >
      <p>
        Someone deleted or renamed <code>{draft.file}</code> after you opened it, so nothing was saved. Your work is
        still here.
      </p>
      <p>If it was renamed, copy your changes there instead, or the triggers of both will fire.</p>
    </Confirm>
  );
}
