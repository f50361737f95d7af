import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { data, http } from "../api/client";
import { Loaded, TextView } from "../ui";
import { useDraft } from "./draft";

/** The addresses of the version that is in use. */
export function Webhooks() {
  const { draft, diagram, saved, heldUp } = useDraft();
  const hasAny = Boolean(diagram?.triggers.some(({ kind }) => kind === "webhook"));
  const params = { path: draft.path, query: { origin: location.origin } };
  const query = useQuery({
    queryKey: ["webhooks", draft.path, saved.version, heldUp.length],
    enabled: hasAny,
    placeholderData: keepPreviousData,
    queryFn: () => data(http.GET("/api/v1/projects/{project}/workflows/{workflow}/webhooks", { params })),
  });
  if (!hasAny) return null;
  return (
    <section className="stack webhooks" aria-label="Webhook">
      <h3>Webhook</h3>
      <Loaded query={query}>
        {({ items, enabled }) => (
          <>
            {!items.length && <p className="muted">It gets its address once the workflow is saved and live.</p>}
            {items.length > 0 && draft.dirty && <p className="hint">As it was last saved.</p>}
            {!enabled && <p className="muted">The workflow is not enabled, so deliveries are refused.</p>}
            {items.map(({ url, curl, needs }) => (
              <div key={url} className="stack tight">
                <TextView label="The address" text={url} />
                {curl && <TextView label="The curl command" text={curl} />}
                {needs && <p className="hint">{needs}</p>}
              </div>
            ))}
          </>
        )}
      </Loaded>
    </section>
  );
}
