export { Button } from "./Button";
export { Changed, Confirm } from "./Confirm";
export { Dialog } from "./Dialog";
export { Choice, CodeField, Field, Radios, SelectField, TextField } from "./fields";
export { CopyButton, JsonView, TextView } from "./JsonView";
export { Labels, SearchBox } from "./finding";
export { Menu, MenuButton, type MenuItem, type Point } from "./Menu";
export { Page } from "./Page";
export { useNamedProject } from "./project";
export { Sentence } from "./Sentence";
export { useIsShown } from "./shown";
export { Empty, Failure, Loaded, Loading, Notice, Refusal } from "./states";
export { StatusBadge, StatusIcon, type StatusName, type Tone, toneOf } from "./Status";
export { type Column, Filter, Pager, Table, useAddress } from "./Table";
export { Tabs } from "./Tabs";
export { Ago, counted, exactly, span, Took, useNow } from "./time";
export { toast } from "./toast";
export { inConsoleWords, messageOfError, messageOfGroup } from "./wording";

/** For CodeMirror's `EditorView.cspNonce`: a style element without it is refused. */
export const styleNonce = document.querySelector<HTMLMetaElement>("meta[property=csp-nonce]")?.nonce ?? "";
