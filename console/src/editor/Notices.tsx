// What keeps the text on the page from being the workflow that runs.

import { useEffect } from "react";
import { Link } from "react-router";
import type { Schemas } from "../api/client";
import { links, workflowIn } from "../api/links";
import { Notice, Sentence } from "../ui";
import { isOutage, useDraft } from "./draft";

const AGAIN_MS = 2000;
const MOST_LISTED = 5;

/** Each with its file and line, which lead to the editor if they are another workflow's. */
export function Reasons({ findings }: { findings: Schemas["Finding"][] }) {
  const { draft } = useDraft();
  return (
    <ul className="reasons">
      {findings.slice(0, MOST_LISTED).map(({ message, file, line }, at) => {
        const id = file !== draft.file && workflowIn(file ?? "");
        const place = line ? `${file}, line ${line}` : file;
        return (
          <li key={at}>
            {id ? <Link to={links.workflow(draft.path.project, id)}>{place}</Link> : place}
            {file && ": "}
            <Sentence text={message} />
          </li>
        );
      })}
      {findings.length > MOST_LISTED && <li>and {findings.length - MOST_LISTED} more</li>}
    </ul>
  );
}

export function Notices() {
  const { draft, typed, trouble, heldUp } = useDraft();
  const isCutOff = isOutage(trouble) || typed.some(({ failure }) => isOutage(failure));
  const isHeldUp = heldUp.some(({ file }) => file !== draft.file); // its own errors are under Findings
  useEffect(() => {
    if (!isCutOff && !isHeldUp) return;
    let isAsking = false;
    const timer = setInterval(async () => {
      if (isAsking || document.hidden) return;
      isAsking = true;
      await (isCutOff ? draft.settle() : draft.reload()).catch(() => undefined);
      isAsking = false;
    }, AGAIN_MS);
    return () => clearInterval(timer);
  }, [draft, isCutOff, isHeldUp]);
  return (
    <>
      {isHeldUp && (
        <Notice tone="warn">
          The saved text is not live. Until this is mended, runs use the last good version, if there is one:
          <Reasons findings={heldUp} />
        </Notice>
      )}
      {typed.map(
        (each, at) =>
          each.failure && (
            <Notice key={at} tone={isOutage(each.failure) ? "warn" : "bad"}>
              What you typed for <code>{each.at.findLast((key) => typeof key === "string")}</code> is not in the text
              yet: <code>{each.text || "(nothing)"}</code>. <Sentence text={each.failure.message} />{" "}
              {isOutage(each.failure) && "It is kept, and goes in when the server answers. "}
              <button type="button" className="link" onClick={() => draft.drop(each)}>
                Discard it
              </button>
            </Notice>
          ),
      )}
      {Boolean(trouble) && (
        <Notice tone="warn">
          The graph and the findings are out of date. {(trouble as Error).message}{" "}
          <button type="button" className="link" onClick={() => draft.settle()}>
            Try again
          </button>
        </Notice>
      )}
    </>
  );
}
