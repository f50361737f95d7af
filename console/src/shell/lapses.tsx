// Why a sign-in link or a session no longer works.

import { api, isRefusal } from "../api/client";
import { Notice, useAddress } from "../ui";

const LINK_LAPSES = new Map([
  ["used", "This sign-in link was used already. It works only once."],
  ["expired", "This sign-in link has expired. It works for 15 minutes after the server has started."],
  ["revoked", "The token behind this sign-in link was revoked."],
  ["replaced", "The server's MENDFLOW_TOKEN has changed since this sign-in link was made."],
  ["unknown", "This server does not know this sign-in link. It may be cut short, or very old."],
]);

/** The server sends a link that does not work to `/?link=WHY`. */
export function DeadLink({ signedInAs }: { signedInAs?: string }) {
  const [{ link = "" }] = useAddress();
  const why = LINK_LAPSES.get(link);
  return (
    why && (
      <div className={signedInAs && "troubles"} role="status">
        <Notice tone="warn">
          {why} {signedInAs ? `You are still signed in as ${signedInAs}.` : "Sign in with a token."}
        </Notice>
      </div>
    )
  );
}

export function EndedSession() {
  const { error } = api.useQuery("get", "/api/v1/me", {}, { gcTime: 0 });
  return (
    isRefusal(error, "SESSION_ENDED") && (
      <div role="status">
        <Notice tone="warn">{(error as unknown as Error).message}.</Notice>
      </div>
    )
  );
}
