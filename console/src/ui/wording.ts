// The engine words its advice for the command line. Where the console has a control for the same, it names that.

const CONTROLS: [RegExp, string][] = [
  [/Give it with --output(, or with `mendflow settle[^`]*`)?/g, "Enter its output"],
  [/say so for each with `mendflow settle`, or for all with --assume \S+ or --assume \S+/g, "say so for each"],
  [/say so with --assume \S+ or --assume \S+/g, "say so"],
  [/keep it with --output/g, "keep it with “Supply an output”"],
  [/Add --original to use the definition that the run had/g, "Or choose “Use the definition that the run had”"],
  [/([Uu])se --original/g, "$1se the definition that the run had"],
  [/--original/g, "“Use the definition that the run had”"],
  [/--pass-over/g, "“Go on without the calls made after the error”"],
  [/--from STEP/g, "“Start from”"],
  [/--from /g, "“Start from” set to "],
  [/--with changes(.*); try --input/g, "“Parameters” changes$1; try “Input”"],
  [/--(input|with) changes/g, "Your edit changes"],
  [/--output stands/g, "A supplied output stands"],
  [/set it with `mendflow secrets set [^`]*`/g, "an admin can add it under Settings"],
  [/; `mendflow (incidents|runs|tokens|secrets)` lists them/g, ""],
  [/`mendflow runs [^`]*` lists them, and `mendflow cancel RUN`/g, "Activity lists them, and a run's “Cancel”"],
  [/give this incident to `mendflow redrive`, and .* rest on/g, "redrive this incident, and the rest goes on"],
  [/`mendflow incidents[^`]*`/g, "the Inbox"],
  [/`mendflow check` lists them/g, "the editor lists them"],
  [/run (?=`mendflow (redrive|pause|unpause|rollback))/g, "choose "],
  [/`mendflow redrive[^`]*`/g, "“Redrive”"],
  [/`mendflow cancel[^`]*`/g, "the run's “Cancel”"],
  [/`mendflow rollback[^`]*`/g, "“Roll back”"],
  [/`mendflow dismiss[^`]*`/g, "“Dismiss”"],
  [/`mendflow pause[^`]*`/g, "“Pause”"],
  [/`mendflow unpause[^`]*`/g, "“Unpause”"],
];

/** A message of the engine's own, with the console's controls in place of commands and their options. */
export const inConsoleWords = (message: string) =>
  CONTROLS.reduce((text, [command, control]) => text.replace(command, control), message);

/** An error's message. What a step or a service said is left as it is. */
export const messageOfError = ({ kind, type, message }: { kind: string; type: string; message: string }) =>
  kind === "server" || type === "InconsistencyError" || message.startsWith("There is no secret ")
    ? inConsoleWords(message)
    : message;

/** The same for a group, which has the kind of its incidents and not that of their error. */
export const messageOfGroup = ({ kind, type, message }: { kind: string; type: string; message: string }) =>
  messageOfError({ kind: kind === "failed" || kind === "incomplete" ? kind : "server", type, message });
