import { useState } from "react";
import { api, ME, queries } from "../api/client";
import { Button, Refusal, TextField, useAddress } from "../ui";
import { DeadLink, EndedSession } from "./lapses";
import logo from "./logo.svg";

/** Shown at whatever address was asked for, so that an alert's link still leads to its run. */
export function SignIn() {
  const [token, setToken] = useState("");
  const [{ link }, set] = useAddress();
  const signIn = api.useMutation("post", "/api/v1/session", {
    onSuccess(me) {
      if (link) set({ link: undefined }, true);
      queries.setQueryData(ME, me);
    },
  });
  return (
    <main className="sign-in">
      <title>Sign in · Mendflow</title>
      <form
        className="stack"
        onSubmit={(event) => {
          event.preventDefault();
          signIn.mutate({ body: { token: token.trim() } });
        }}
      >
        <img src={logo} alt="" width={32} height={32} />
        <h1>Sign in to Mendflow</h1>
        <DeadLink />
        <EndedSession />
        <TextField
          label="Token"
          type="password"
          autoComplete="current-password"
          autoFocus
          required
          value={token}
          onChange={setToken}
          hint={
            <>
              Use the link or token that <code>mendflow serve</code> printed, or ask an admin to make you one under
              Settings. On the server, <code>mendflow tokens</code> makes one too.
            </>
          }
        />
        <Refusal error={signIn.error} />
        <Button type="submit" variant="primary" busy={signIn.isPending}>
          Sign in
        </Button>
      </form>
    </main>
  );
}
