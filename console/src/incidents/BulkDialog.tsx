import { useQuery } from "@tanstack/react-query";
import { useState } from "react";
import { useNavigate } from "react-router";
import { data, http, isRefusal, newKey, type Schemas } from "../api/client";
import { SMALL_VALUES } from "../api/json";
import { links } from "../api/links";
import { Button, Choice, Confirm, counted, inConsoleWords, Loaded, Notice, TextField } from "../ui";
import { Plan } from "./Plan";

const PREVIEWED_UNASKED = 500; // a dry run of more takes a while

const start = (project: string, body: Schemas["BulkRedriveStart"], key?: string, signal?: AbortSignal) =>
  http.POST("/api/v1/projects/{project}/redrives", {
    params: { path: { project }, query: SMALL_VALUES, header: { "Idempotency-Key": key } },
    body,
    signal,
  });

export function BulkDialog({
  project,
  group,
  count,
  onClose,
}: {
  project: string;
  group: string;
  count?: number;
  onClose: () => void;
}) {
  const [rate, setRate] = useState("10");
  const [careful, setCareful] = useState(true);
  const [previewing, setPreviewing] = useState((count ?? 0) <= PREVIEWED_UNASKED);
  const [key] = useState(newKey);
  const navigate = useNavigate();
  const preview = useQuery({
    queryKey: ["bulk preview", project, group],
    queryFn: ({ signal }) => data(start(project, { group, dry_run: true }, undefined, signal)),
    enabled: previewing,
    gcTime: 0,
    staleTime: Infinity,
  });
  const amount = preview.data?.previews.length ?? count;
  const body = { group, rate: Number(rate), keep_going: !careful, preview: preview.data?.id };
  const request = () =>
    start(project, body, key).catch(async (error: unknown) => {
      if (previewing && isRefusal(error, "FAILED_PRECONDITION")) await preview.refetch(); // a deploy has outdated it
      throw error;
    });
  return (
    <Confirm
      title="Redrive this group"
      project={project}
      verb={amount ? `Redrive ${counted(amount, "incident")}` : "Redrive"}
      ready={!previewing || Boolean(preview.data?.previews.length)}
      onClose={onClose}
      request={request}
      unanswered="It is not known whether the bulk redrive has started. If you confirm again here, there will be only one."
      onDone={(bulk) => navigate(links.bulk(bulk.id))}
    >
      <p>
        Each open incident goes on from its failed step, on the current definition. So does any that opens before you
        confirm.
      </p>
      <section className="preview stack" aria-label="Preview">
        {previewing ? (
          <Loaded query={preview}>
            {({ previews, skipped }) => (
              <>
                <Plan previews={previews} />
                {skipped[0] && (
                  <Notice tone="warn">
                    {counted(skipped.length, "incident")} will be skipped. The first:{" "}
                    {inConsoleWords(skipped[0].reason)}
                  </Notice>
                )}
              </>
            )}
          </Loaded>
        ) : (
          <Button onClick={() => setPreviewing(true)}>Preview all {count?.toLocaleString()}</Button>
        )}
      </section>
      <TextField
        label="Starts per second"
        hint="Go easy on a service that has only just come back."
        type="number"
        min={0.01}
        step="any"
        required
        value={rate}
        onChange={setRate}
      />
      <Choice
        label="Stop if the first ten all fail again"
        hint="The rest start once one of those has worked."
        checked={careful}
        onChange={(event) => setCareful(event.target.checked)}
      />
    </Confirm>
  );
}
