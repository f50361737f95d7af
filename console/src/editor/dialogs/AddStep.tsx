import { Blocks, Code, SearchX } from "lucide-react";
import { useState } from "react";
import type { Schemas } from "../../api/client";
import { type Pointer, STEP_ICONS } from "../../graph";
import { Dialog, Empty, Loaded, Sentence, TextField } from "../../ui";
import { useDraft } from "../draft";
import { usePalette } from "../queries";

type Kind = Schemas["AddStep"]["kind"];

export function shelvesOf(palette?: Schemas["Palette"]): { title: string; kind: Kind; offers: Schemas["Offer"][] }[] {
  return [
    { title: "Actions", kind: "action", offers: palette?.actions ?? [] },
    { title: "Flow", kind: "flow", offers: palette?.kinds ?? [] },
    { title: "Python functions", kind: "action", offers: palette?.functions ?? [] },
  ];
}

interface Props {
  into: Pointer;
  index?: number;
  onAdded: () => void;
  onClose: () => void;
}

export function AddStep({ into, index, onAdded, onClose }: Props) {
  const { draft } = useDraft();
  const palette = usePalette();
  const [search, setSearch] = useState("");
  const wanted = search.trim();
  const has = (text: string) => text.toLowerCase().includes(wanted.toLowerCase());
  const shelves = shelvesOf(palette.data)
    .map((shelf) => ({
      ...shelf,
      offers: shelf.offers.filter(({ name, description }) => has(name) || has(description)),
    }))
    .filter(({ offers }) => offers.length);
  if (!shelves.length && /^[\w.]+:[\w.]+$/.test(wanted)) {
    shelves.push({
      title: "Python functions",
      kind: "action",
      offers: [{ name: wanted, description: "Calls this function." }],
    });
  }
  function add(kind: Kind, name: string) {
    onClose();
    void draft.change({ op: "add_step", into, index, kind, name }, (at) => (onAdded(), at));
  }
  function addBest() {
    const all = shelves.flatMap(({ kind, offers }) => offers.map(({ name }) => ({ kind, name })));
    const best = all.find(({ name }) => name === wanted) ?? all.find(({ name }) => has(name)) ?? all[0];
    if (best && wanted) add(best.kind, best.name);
  }
  return (
    <Dialog title="Add a step" wide onClose={onClose} onSubmit={addBest}>
      <TextField
        label="Search"
        type="search"
        placeholder="An action, a kind of step, or module:function"
        value={search}
        onChange={setSearch}
      />
      <div className="picker tall stack">
        <Loaded query={palette}>
          {() =>
            shelves.length ? (
              shelves.map(({ title, kind, offers }) => (
                <section key={title}>
                  <h3>{title}</h3>
                  <div className="offers">
                    {offers.map(({ name, description }) => {
                      const Icon = name.includes(":") ? Code : (STEP_ICONS[name] ?? Blocks);
                      return (
                        <button
                          key={name}
                          type="button"
                          className="offer row"
                          title={description}
                          onClick={() => add(kind, name)}
                        >
                          <span className="graph-icon">
                            <Icon />
                          </span>
                          <span className="graph-text">
                            <strong className="clip">{name}</strong>{" "}
                            <span className="clip hint">
                              <Sentence text={description} />
                            </span>
                          </span>
                        </button>
                      );
                    })}
                  </div>
                </section>
              ))
            ) : (
              <Empty icon={SearchX} title="Nothing has that name">
                <p>
                  For a function of your own, type <code>module:function</code>.
                </p>
              </Empty>
            )
          }
        </Loaded>
      </div>
    </Dialog>
  );
}
