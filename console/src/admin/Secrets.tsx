import { KeyRound, Plus } from "lucide-react";
import { useState } from "react";
import { data, http } from "../api/client";
import { polled, useLive } from "../api/live";
import { Button, CodeField, type Column, Confirm, Empty, Loaded, Table, TextField, toast } from "../ui";

const ROUTE = "/api/v1/projects/{project}/secrets/{name}";

interface Props {
  project: string;
  name: string;
  stored: string[];
  onClose: () => void;
}

function SetSecret({ project, name: given, stored, onClose }: Props) {
  const [name, setName] = useState(given);
  const [text, setText] = useState("");
  const value = text.replace(/\n$/, ""); // as on the command line, where a pasted line ends so too
  const isWrong = !/^\w*$/.test(name);
  const replaces = stored.includes(name);
  return (
    <Confirm
      title={given ? `Replace ${given}` : "Add a secret"}
      project={project}
      verb={replaces ? "Replace" : "Add"}
      ready={Boolean(name && value) && !isWrong}
      onClose={onClose}
      onDone={() => toast(`${name} is stored`)}
      request={() => http.PUT(ROUTE, { params: { path: { project, name } }, body: { value } })}
    >
      {!given && (
        <TextField
          label="Name"
          className="mono"
          hint={replaces ? "There is a secret of this name. Its value will be replaced." : "Such as API_TOKEN."}
          error={isWrong ? "A name is made of letters, digits and _" : undefined}
          autoComplete="off"
          autoCapitalize="off"
          maxLength={200}
          value={name}
          onChange={setName}
        />
      )}
      <CodeField
        label="Value"
        hint={
          value === value.trim()
            ? "It is stored encrypted, and is never shown again."
            : "It begins or ends with white space, which is stored as a part of it."
        }
        rows={3}
        autoComplete="off"
        autoCorrect="off"
        value={text}
        onChange={setText}
      />
    </Confirm>
  );
}

function DeleteSecret({ project, name, onClose }: Props) {
  return (
    <Confirm
      title={`Delete ${name}?`}
      project={project}
      verb="Delete"
      danger
      onClose={onClose}
      onDone={() => toast(`${name} is deleted`)}
      request={() => http.DELETE(ROUTE, { params: { path: { project, name } } })}
    >
      <p>Steps and channels that read it cannot work until it is set again. Its value cannot be brought back.</p>
    </Confirm>
  );
}

export function Secrets({ project }: { project: string }) {
  const [open, setOpen] = useState<{ Ask: typeof SetSecret; name: string }>();
  const read = () => data(http.GET("/api/v1/projects/{project}/secrets", { params: { path: { project } } }));
  const query = useLive(["secrets", project], read, polled);
  const columns: Column<string>[] = [
    { head: "Name", cell: (name) => <code className="prose">{name}</code> },
    {
      head: "Actions",
      width: 200,
      end: true,
      cell: (name) => (
        <>
          <Button aria-label={`Replace ${name}…`} onClick={() => setOpen({ Ask: SetSecret, name })}>
            Replace…
          </Button>{" "}
          <Button aria-label={`Delete ${name}…`} onClick={() => setOpen({ Ask: DeleteSecret, name })}>
            Delete…
          </Button>
        </>
      ),
    },
  ];
  return (
    <>
      <div className="toolbar row wrap">
        <p className="grow muted">
          Workflows read these as <code>secrets.NAME</code>. A value is never shown back. Secrets from the server's
          environment are not listed, and win over these.
        </p>
        <Button variant="primary" icon={Plus} onClick={() => setOpen({ Ask: SetSecret, name: "" })}>
          Add a secret…
        </Button>
      </div>
      <Loaded query={query}>
        {({ items }) =>
          items.length ? (
            <Table label="Secrets" rows={items} columns={columns} keyOf={(name) => name} />
          ) : (
            <Empty icon={KeyRound} title="No stored secrets" />
          )
        }
      </Loaded>
      {open && (
        <open.Ask
          project={project}
          name={open.name}
          stored={query.data?.items ?? []}
          onClose={() => setOpen(undefined)}
        />
      )}
    </>
  );
}
