import "./start.css";

import { CodeField, SelectField, TextField } from "../ui";
import { isFilled, mistakeIn, type Part, type Texts } from "./input";

interface Props {
  part: Part;
  texts: Texts;
  onChange: (texts: Texts) => void;
  /** Whether the groups around it go into the input. */
  within?: boolean;
}

const TAKES: Partial<Record<string, string>> = {
  integer: "A whole number.",
  number: "A number.",
  either: "A number, or else text.",
  json: "JSON.",
  list: "A list, as JSON.",
  decimal: "A decimal number, which keeps all its digits.",
  date: "A date, as in 2030-05-01.",
  "date-time": "A time, as in 2030-05-01T09:00:00Z.",
};

export function InputFields({ part, texts, onChange, within = true }: Props) {
  const needed = part.required && !part.nullable;
  const label = needed ? part.name : `${part.name} (optional)`;
  if (part.kind === "group") {
    const present = (within && needed) || isFilled(part, texts);
    const fields = part.parts.map((each) => (
      <InputFields key={each.id} part={each} within={present} {...{ texts, onChange }} />
    ));
    return part.id === "[]" ? (
      fields
    ) : (
      <fieldset>
        <legend>{label}</legend>
        <div className="stack input-group">{fields}</div>
      </fieldset>
    );
  }
  const field = {
    label,
    hint: [part.description, TAKES[part.format ?? ""] ?? TAKES[part.kind]].filter(Boolean).join(" "),
    error: mistakeIn(part, texts[part.id]),
    required: within && needed,
    value: texts[part.id] ?? "",
    onChange: (text: string) => onChange({ ...texts, [part.id]: text }),
  };
  if (part.kind === "json") return <CodeField rows={3} {...field} />;
  if (part.kind !== "choice") return <TextField autoComplete="off" autoCapitalize="off" {...field} />;
  return (
    <SelectField {...field}>
      <option value="">{needed ? "Choose…" : "Not given"}</option>
      {part.choices.map((choice, at) => (
        <option key={at} value={JSON.stringify(choice)}>
          {typeof choice === "string" ? choice : JSON.stringify(choice)}
        </option>
      ))}
    </SelectField>
  );
}
