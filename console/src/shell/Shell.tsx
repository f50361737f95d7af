import { useQuery } from "@tanstack/react-query";

import { Outlet } from "react-router";
import { data, http, isRefusal, ME } from "../api/client";
import { MeContext } from "../api/session";
import { IncidentDialogs } from "../incidents/dialogs";
import { Failure, Loading } from "../ui";
import { Toasts } from "../ui/toast";
import { DeadLink } from "./lapses";
import { useKeptFocus } from "./focus";
import { Sidebar } from "./Sidebar";
import { SignIn } from "./SignIn";
import { Troubles } from "./Troubles";

const whoAmI = () =>
  data(http.GET("/api/v1/me")).catch((error: unknown) => {
    if (isRefusal(error, "UNAUTHENTICATED") || isRefusal(error, "SESSION_ENDED")) return null;
    throw error;
  });

export const meQuery = { queryKey: ME, queryFn: whoAmI };

export function Shell() {
  useKeptFocus();
  const { data: me, error, refetch } = useQuery(meQuery);
  if (me === undefined) return error ? <Failure error={error} retry={refetch} /> : <Loading />;
  if (me === null) return <SignIn />;
  return (
    <MeContext value={me}>
      <div className="shell">
        <a className="skip button" href="#main">
          Skip to the content
        </a>
        <Sidebar />
        <main id="main" tabIndex={-1}>
          <Troubles />
          <DeadLink signedInAs={me.name} />
          <Outlet />
        </main>
      </div>
      <IncidentDialogs />
      <Toasts />
    </MeContext>
  );
}
