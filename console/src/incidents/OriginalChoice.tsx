import { Choice } from "../ui";

export function OriginalChoice({ value, onChange }: { value: boolean; onChange: (value: boolean) => void }) {
  return (
    <Choice
      label="Use the definition that the run had"
      hint="Otherwise the current one is used, with any fix. Python code is always the current one."
      checked={value}
      onChange={() => onChange(!value)}
    />
  );
}
