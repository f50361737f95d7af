import { useQuery } from "@tanstack/react-query";
import { useState } from "react";
import { data, http } from "../api/client";
import { inBytes, omittedBytes } from "../api/json";
import { Button, JsonView, Refusal } from "../ui";

/** A larger value comes only when someone asks for it. */
export const READ_UNASKED = 2_000_000;

/** Whose input or output: a step's, or else the run's. */
export interface Place {
  id: string;
  part: "input" | "output";
  step?: string;
  nth?: number;
}

/** Runs are read without their large values. This fills those of one value in, up to `most` bytes each. */
export async function filledIn(value: unknown, { id, part, ...query }: Place, most = Infinity) {
  const largest = Math.max(0, ...omittedBytes(value).filter((bytes) => bytes <= most));
  if (!largest) return value;
  return data(http.GET(`/api/v1/runs/{id}/${part}`, { params: { path: { id }, query: { ...query, largest } } }));
}

export function Value({ label, value, place }: { label: string; value: unknown; place: Place }) {
  const bytes = omittedBytes(value).reduce((sum, each) => sum + each, 0);
  const [asked, setAsked] = useState(false);
  const whole = useQuery({
    queryKey: ["value", place, bytes],
    queryFn: () => filledIn(value, place),
    enabled: bytes > 0 && (asked || bytes <= READ_UNASKED),
    staleTime: Infinity,
    gcTime: 0,
  });
  return (
    <>
      <JsonView label={label} value={whole.data ?? value} />
      <Refusal error={whole.error} />
      {bytes > 0 && whole.data === undefined && (
        <Button busy={whole.isFetching} onClick={() => (whole.error ? whole.refetch() : setAsked(true))}>
          Show the omitted {inBytes(bytes)}
        </Button>
      )}
    </>
  );
}
