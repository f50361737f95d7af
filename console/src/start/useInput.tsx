import { useMemo, useState } from "react";
import { CodeField, Notice, Tabs } from "../ui";
import { fitted, hasMistake, jsonOf, mistakeInJson, type Part, partOf, type Texts, textsOf } from "./input";
import { InputFields } from "./InputFields";

const VIEWS = { form: "Form", json: "JSON" };

interface Draft {
  json: string;
  /** What the form holds, or held when it was left. */
  texts: Texts;
  view: keyof typeof VIEWS;
  isMisfit?: boolean;
}

const inForm = (form: Part, texts: Texts): Draft => ({ json: jsonOf(form, texts) ?? "{}", texts, view: "form" });

function opened(form: Part, json: string): Draft {
  const texts = json.trim() ? fitted(form, json) : textsOf(form, undefined, true);
  if (!texts) return { json, texts: {}, view: "json" };
  return { ...inForm(form, texts), view: form.kind === "json" ? "json" : "form" };
}

/** A run's input, as a form if the schema allows for one, or as JSON. An empty `given` starts from the defaults. */
export function useInput(schema: unknown, given: string, onChange: (json: string) => void) {
  const form = useMemo(() => partOf(schema), [schema]);
  const [edited, setEdited] = useState<Draft>();
  const draft = edited?.json === given ? edited : opened(form, given);
  const { texts, view } = draft;
  const json = draft.json.trim() || "{}";
  const mistake = view === "json" ? mistakeInJson(json) : undefined;

  function edit(next: Draft) {
    setEdited(next);
    onChange(next.json);
  }

  function show(wanted: Draft["view"]) {
    if (wanted === view) return;
    if (wanted === "json") return edit({ ...draft, view: "json" });
    const fitting = json === inForm(form, texts).json ? texts : fitted(form, json);
    edit(fitting ? inForm(form, fitting) : { ...draft, isMisfit: true });
  }

  const fields = (
    <>
      {form.kind !== "json" && <Tabs label="Input" tabs={VIEWS} value={view} onChange={show} />}
      {view === "form" ? (
        <InputFields part={form} texts={texts} onChange={(texts) => edit(inForm(form, texts))} />
      ) : (
        <CodeField label="Input" value={draft.json} error={mistake} onChange={(json) => edit({ json, texts, view })} />
      )}
      {draft.isMisfit && <Notice tone="bad">The form cannot hold all of this, so it stays JSON.</Notice>}
    </>
  );
  return { json, fields, ready: view === "form" ? !hasMistake(form, texts) : !mistake };
}
