import "./editor.css";

import { useQuery } from "@tanstack/react-query";
import { useState } from "react";
import { useParams } from "react-router";
import { data, http, type Schemas } from "../api/client";
import { useCan } from "../api/session";
import { Failure, Loading, Page } from "../ui";
import { DRAFT, Draft, DraftContext } from "./draft";
import { PARENT, Workbench } from "./Workbench";

function Opened({ path, opened }: { path: Draft["path"]; opened: Schemas["OpenedDraft"] }) {
  const editable = useCan("editor") && !opened.file.endsWith(".py");
  const [draft] = useState(() => new Draft(path, opened, editable));
  return (
    <DraftContext value={draft}>
      <Workbench />
    </DraftContext>
  );
}

export default function Editor() {
  const { project = "", workflow = "" } = useParams();
  const path = { project, workflow };
  const query = useQuery({
    queryKey: ["draft", path],
    queryFn: () => data(http.GET(DRAFT, { params: { path } })),
    gcTime: 0,
    staleTime: Infinity,
  });
  if (query.data) return <Opened key={`${project}/${workflow}`} path={path} opened={query.data} />;
  return (
    <Page title={workflow} parent={PARENT}>
      {query.error ? <Failure error={query.error} retry={query.refetch} /> : <Loading />}
    </Page>
  );
}
