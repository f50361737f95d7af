// What the server says that a redrive would do.

import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { useEffect, useState } from "react";
import { data, http, type Schemas } from "../api/client";
import { parseJson } from "../api/json";

const TYPING_MS = 300;

/** It is asked anew only when `body` changes, so a redrive that names it is refused if the incident has moved on. */
export function usePreview(id: string, body: Schemas["Redrive"] | undefined) {
  const wanted = JSON.stringify(body);
  const [asked, setAsked] = useState(wanted);
  useEffect(() => {
    const timer = setTimeout(() => setAsked(wanted), TYPING_MS);
    return () => clearTimeout(timer);
  }, [wanted]);
  const query = useQuery({
    queryKey: ["preview", id, asked],
    queryFn: () =>
      data(
        http.POST("/api/v1/incidents/{id}/preview", {
          params: { path: { id } },
          body: parseJson(asked) as Schemas["Redrive"],
        }),
      ),
    enabled: Boolean(asked),
    placeholderData: keepPreviousData,
    gcTime: 0,
    staleTime: "static",
  });
  return { ...query, current: Boolean(wanted) && asked === wanted && query.isSuccess && !query.isPlaceholderData };
}
