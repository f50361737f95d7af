import { QueryClient } from "@tanstack/react-query";
import createFetchClient from "openapi-fetch";
import createQueryHooks from "openapi-react-query";
import { parseJson } from "./json";
import type { components, paths } from "./schema";

export type Schemas = components["schemas"];
type Problem = Schemas["Problem"];

const prefix = document.querySelector<HTMLMetaElement>("meta[name=prefix]")?.content ?? "";
/** The path under which an application has mounted the console. Vite's own server leaves the placeholder in. */
export const PREFIX = prefix.startsWith("/") ? prefix : "";

export const ME = ["me"];

/** A request that was refused or got no answer. `status` is 0 for the latter. */
export class ApiError extends Error {
  constructor(readonly problem: Pick<Problem, "status" | "code" | "detail" | "errors">) {
    super(problem.detail);
  }
}

export const isRefusal = (error: unknown, code: string) => error instanceof ApiError && error.problem.code === code;

/** Whether the request may have been carried out all the same, in whole or in part. */
export const isUnanswered = (error: unknown) =>
  error instanceof ApiError && (error.problem.status === 0 || error.problem.status >= 500);

/** The same error, with a sentence after its own. */
export const withSentence = (error: Error, sentence: string) =>
  new Error(`${error.message.replace(/\.$/, "")}. ${sentence}`, { cause: error });

/** For the header `Idempotency-Key`. */
export const newKey = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

export const queries = new QueryClient({
  defaultOptions: {
    queries: {
      networkMode: "always",
      retry: (failures, error) => failures < 1 && !(error instanceof ApiError && error.problem.status >= 400),
    },
    mutations: { networkMode: "always" },
  },
});

/** `fetch` that throws an `ApiError` for all but success. */
async function send(request: Request): Promise<Response> {
  const unavailable = (status: number, detail: string) =>
    new ApiError({ status, detail, code: "UNAVAILABLE", errors: [] });
  const cutOff = (error: unknown) => {
    throw request.signal.aborted ? error : unavailable(0, "The server cannot be reached.");
  };
  const response = await fetch(request).catch(cutOff);
  if (response.status === 401) queries.setQueryData(ME, null);
  if (response.headers.get("content-type") === "application/problem+json") {
    throw new ApiError((await response.json()) as Problem);
  }
  if (!response.ok) throw unavailable(response.status, `The server answered with status ${response.status}.`);
  if (response.status === 204) return response;
  // With a length, the client library leaves the parsing to `json`.
  const text = await response.text().catch(cutOff);
  const exact = new Response(text, { status: response.status, headers: { "content-length": `${text.length}` } });
  return Object.assign(exact, { json: () => Promise.resolve(parseJson(text)) });
}

/** `await data(http.GET(path, options))` */
export const http = createFetchClient<paths>({ baseUrl: PREFIX, fetch: send });
export const data = async <T>(reply: Promise<{ data?: T }>) => (await reply).data as T;

/** `api.useQuery("get", path, options)` and `api.useMutation("post", path)` */
export const api = createQueryHooks(http);
