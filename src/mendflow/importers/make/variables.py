"""Make's variables. A `Get` reads the `set` steps before it, or the `datastore` where those are out of its sight."""

import re
from collections.abc import Collection, Iterator

from mendflow.base.values import Json
from mendflow.importers.code import SECRET, Code, Unconvertible, code, first_set, text_of
from mendflow.importers.draft import Draft, Step, reader
from mendflow.importers.make.modules import Module

MODULES = re.compile(r"util:(Set|Get)Variable(2|s)?")


class Variables:
    def __init__(self, draft: Draft, stored: Collection[str]) -> None:
        self.draft = draft
        self.stored = stored
        self.out_of_sight: set[str] = set()  # to be `stored` when the blueprint is converted again
        self._setters: dict[str, list[str]] = {}
        self._read_in_a_loop: set[str] = set()

    def convert(self, it: Module) -> list[Step]:
        return self._set(it) if ":Set" in it.name else self._get(it)

    def _set(self, it: Module) -> list[Step]:
        it.mapper.get("scope")
        values = it.pairs("variables") if it.name.endswith("s") else {_name(it.mapper.get("name")): it.value("value")}
        # Only an action may read a secret, so each reader gets the reference itself.
        secrets = {name: code(value) for name, value in values.items() if _is_secret(value)}
        it.bundle = lambda output: reader(output, secrets)
        steps: list[Step] = [{"id": it.id, "set": {name: values[name] for name in values if name not in secrets}}]
        for name in values:
            self._setters.setdefault(name, []).append(it.id)
            self.draft.names[f"{it.id} {name}"] = reader(secrets.get(name) or Code(it.id).at(name))
            if name in self._read_in_a_loop and self.draft.loops:
                self.out_of_sight.add(name)
            if name in self.stored:
                steps.append(self._record(it, "upsert", name, data=secrets.get(name) or Code(it.id).at(name)))
        return steps

    def _get(self, it: Module) -> list[Step]:
        given = it.mapper.get("variables", default=[]) if it.name.endswith("s") else [it.mapper.get("name")]
        steps: list[Step] = []
        values: dict[str, Json] = {}
        secrets: dict[str, Code] = {}
        for name in map(_name, given if isinstance(given, list) else [None]):
            if name in self.stored:
                steps.append(self._record(it, "get", name))
                values[name] = Code(steps[-1]["id"]).at("data").pipe("default", None)
                continue
            found = list(self._visible(name))
            if len(found) == 1 and found[0].text.startswith("secrets."):
                secrets[name] = found[0]
            else:
                values[name] = first_set(each.pipe("default", None) for each in found) if found else None
        it.bundle = lambda output: reader(output, secrets)
        return [*steps, {"id": it.id, "set": values}]

    def _visible(self, name: str) -> Iterator[Code]:
        """The latest first."""
        if self.draft.loops:
            self._read_in_a_loop.add(name)
        for id in reversed(self._setters.get(name, ())):
            if read := self.draft.names.get(f"{id} {name}"):
                yield read(())
            else:
                self.out_of_sight.add(name)

    def _record(self, it: Module, action: str, name: str, **data: Json) -> Step:
        self.draft.differs("a variable that leaves a loop or a handler is kept in the `datastore` table `variables`")
        key = text_of((self.draft.execution(), " ", name))
        parameters = {"action": action, "table": "variables", "key": key, **data}
        return {"id": self.draft.new_id(f"{it.id}_record"), "action": "datastore", "with": parameters}


def _name(name: Json) -> str:
    if not isinstance(name, str) or "{{" in name:
        raise Unconvertible("the variable's name is computed or missing")
    return name


def _is_secret(value: Json) -> bool:
    return isinstance(value, str) and SECRET.search(value) is not None
