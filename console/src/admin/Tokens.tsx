import { Plus, Ticket } from "lucide-react";
import { use, useEffect, useRef, useState } from "react";
import { data, http, type Schemas } from "../api/client";
import { polled, useLive } from "../api/live";
import { MeContext } from "../api/session";
import {
  Ago,
  Button,
  type Column,
  Confirm,
  Dialog,
  Empty,
  Loaded,
  Notice,
  Radios,
  Table,
  TextField,
  TextView,
  toast,
} from "../ui";

type Token = Schemas["Token"];
type Issued = Schemas["IssuedToken"];

const ROLES: { value: Token["role"]; label: string; hint: string }[] = [
  { value: "viewer", label: "viewer", hint: "Sees runs and incidents" },
  { value: "operator", label: "operator", hint: "Also starts runs and acts on incidents" },
  { value: "editor", label: "editor", hint: "Also changes workflows" },
  { value: "admin", label: "admin", hint: "Also manages secrets and tokens" },
];

function NewToken({ onClose, onDone }: { onClose: () => void; onDone: (token: Issued) => void }) {
  const [name, setName] = useState("");
  const [role, setRole] = useState<Token["role"]>("viewer");
  const isWrong = !/^([A-Za-z0-9][\w.@-]*)?$/.test(name);
  return (
    <Confirm
      title="Make a token"
      verb="Make it"
      ready={Boolean(name) && !isWrong}
      {...{ onClose, onDone }}
      request={() => http.POST("/api/v1/tokens", { body: { name, role } })}
    >
      <TextField
        label="Name"
        hint="Of the person or program. The audit log shows it."
        error={isWrong ? "A name has letters, digits and _ . @ -, and starts with a letter or digit" : undefined}
        autoComplete="off"
        autoCapitalize="off"
        maxLength={100}
        value={name}
        onChange={setName}
      />
      <Radios label="Role" value={role} options={ROLES} onChange={setRole} />
    </Confirm>
  );
}

function ShownOnce({ issued, onClose }: { issued: Issued; onClose: () => void }) {
  const ref = useRef<HTMLDivElement>(null);
  useEffect(() => ref.current?.querySelector("button")?.focus(), []); // a second Enter must copy it, and not close it
  return (
    <Dialog title={`The token of ${issued.name}`} onClose={onClose} actions={<Button onClick={onClose}>Done</Button>}>
      <p>Copy it now. It is shown only this once.</p>
      <div ref={ref}>
        <TextView text={issued.token} label="Token" />
      </div>
    </Dialog>
  );
}

function Revoke({ name, onClose }: { name: string; onClose: () => void }) {
  const isMine = use(MeContext).name === name;
  return (
    <Confirm
      title={`Revoke the token ${name}?`}
      verb="Revoke"
      danger
      onClose={onClose}
      onDone={() => toast(`${name} is revoked`)}
      request={() => http.DELETE("/api/v1/tokens/{name}", { params: { path: { name } } })}
    >
      <p>It stops working at once, and whoever signed in with it is signed out.</p>
      {isMine && (
        <Notice tone="warn">You are signed in under this name. You may need another token to come back.</Notice>
      )}
    </Confirm>
  );
}

export function Tokens() {
  const [making, setMaking] = useState(false);
  const [issued, setIssued] = useState<Issued>();
  const [revoking, setRevoking] = useState<string>();
  const query = useLive(["tokens"], () => data(http.GET("/api/v1/tokens")), polled);
  const columns: Column<Token>[] = [
    { head: "Name", cell: ({ name }) => <strong className="prose">{name}</strong> },
    { head: "Role", width: 90, cell: ({ role }) => <span className="tag">{role}</span> },
    { head: "Made", width: 100, minor: true, cell: ({ created_at }) => <Ago at={created_at} /> },
    {
      head: "Actions",
      width: 120,
      end: true,
      cell: ({ name }) => (
        <Button aria-label={`Revoke ${name}…`} onClick={() => setRevoking(name)}>
          Revoke…
        </Button>
      ),
    },
  ];
  return (
    <>
      <div className="toolbar row wrap">
        <p className="grow muted">
          A token signs in here and calls the API, for every project of this server. One from the server's environment
          is not listed.
        </p>
        <Button variant="primary" icon={Plus} onClick={() => setMaking(true)}>
          Make a token…
        </Button>
      </div>
      <Loaded query={query}>
        {({ items }) =>
          items.length ? (
            <Table label="Tokens" rows={items} columns={columns} keyOf={({ name }) => name} />
          ) : (
            <Empty icon={Ticket} title="No stored tokens" />
          )
        }
      </Loaded>
      {making && <NewToken onClose={() => setMaking(false)} onDone={setIssued} />}
      {revoking && <Revoke name={revoking} onClose={() => setRevoking(undefined)} />}
      {issued && <ShownOnce issued={issued} onClose={() => setIssued(undefined)} />}
    </>
  );
}
