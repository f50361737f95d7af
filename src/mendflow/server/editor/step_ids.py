"""Makes a change so that every expression goes on reading the step that it read.

A step with no `id` is named after its action, or numbered, so a change elsewhere can give its name to another.
"""

from collections import Counter
from functools import cached_property

from msgspec import UNSET

from mendflow.base.errors import Refused
from mendflow.base.values import Json, encode
from mendflow.definition import model, tree
from mendflow.definition.checks.names import RESERVED
from mendflow.definition.compile import compile_workflow, workflow_source
from mendflow.definition.documents import Pointer
from mendflow.definition.expressions.expression import LITERALS
from mendflow.definition.spelling import quoted
from mendflow.server.editor import changes, readers
from mendflow.server.editor.changes import AddStep, Change, SetValue
from mendflow.server.editor.rewording import with_ids, with_texts
from mendflow.server.editor.values import value_at, with_value

_COPY = "copy.json"
_WAS = "$was"  # marks each step of a copy with its id, so that it can be followed through the change


class Named:
    """A workflow's text, with the names in it. Parts that are wrong are left out."""

    def __init__(self, text: str, file: str) -> None:
        self.text, self.file = text, file
        self.value = changes.value_of(text, file)
        cleaned = model.WORKFLOW.clean(self.value or {}, (), lambda *_: None)
        self.workflow = compile_workflow(workflow_source("", cleaned))
        self.steps = list(self.workflow.every_step())
        triggers = enumerate(cleaned.get("triggers", ()))
        self.ids: dict[Pointer, str] = {("triggers", index): each["id"] for index, each in triggers if "id" in each}
        self.ids |= {step.pointer: step.id for step in self.steps}

    @cached_property
    def reads(self) -> dict[Pointer, frozenset[str]]:
        """The names that each text reads, by its place."""
        return readers.names_read(self.workflow)

    @cached_property
    def read(self) -> frozenset[str]:
        """All those names."""
        return frozenset().union(*self.reads.values())

    @property
    def is_whole(self) -> bool:
        """Whether every step can be read. If one cannot, the numbers of the others are not known."""
        cleaned = self.workflow.source["document"]
        stand_ins = (step.pointer for step in self.steps if value_at(cleaned, step.pointer) == model.UNREADABLE_STEP)
        return all(value_at(self.value, at) == model.UNREADABLE_STEP for at in stand_ins)


def changed(text: str, file: str, change: Change) -> tuple[str, Pointer]:
    """The new text, and where the changed part now is."""
    if _is_plain_value(change):  # most keystrokes, which are spared reading the text twice more
        return changes.changed(text, file, change)
    before = Named(text, file)
    taken = frozenset(before.ids.values())
    if isinstance(change, AddStep) and change.kind == "flow":
        taken |= before.read  # the readers of a deleted `set_1` are not to read a new one
    text, at = changes.changed(text, file, change, taken)
    after = Named(text, file)
    if isinstance(change, SetValue) and at[-1:] == ("id",) and at[:-1] in before.ids:
        return _renamed(before, after, at[:-1], change.value), at
    is_typing = isinstance(change, SetValue) and change.value is not UNSET
    if not before.ids or (is_typing and (after.ids == before.ids or not before.is_whole)):
        return text, at
    origins = _origins(before, change, taken, after)
    if braced := readers.in_braces(before.workflow, {*before.ids.values()} - {*origins.values()}):
        after = Named(changes.changed(with_texts(before.text, file, braced), file, change, taken)[0], file)
    return _keeping(before, after, origins).text, at


def _is_plain_value(change: Change) -> bool:
    """Whether it sets a key that no id comes from, to something that holds no step."""
    if not isinstance(change, SetValue) or not isinstance(change.value, str | int | float):
        return False
    return all(isinstance(key, str) and key not in ("id", "action", "call") for key in change.at[-1:])


def _origins(before: Named, change: Change, taken: frozenset[str], after: Named) -> dict[Pointer, str]:
    """The id that each step and trigger had before the change, by its new place."""
    marked = before.value
    for at, id in before.ids.items():
        if isinstance(step := value_at(marked, at), dict | str):
            marked = with_value(marked, at, (step if isinstance(step, dict) else {"action": step}) | {_WAS: id})
    marked = changes.value_of(changes.changed(encode(marked).decode(), _COPY, change, taken)[0], _COPY)
    return {at: id for at in after.ids if (id := value_at(marked, (*at, _WAS)))}


def _keeping(before: Named, after: Named, wanted: dict[Pointer, str]) -> Named:
    """Writes the old ids out for the steps that would lose them, if any expression would notice."""
    while True:
        unnamed = (at for at in wanted if value_at(after.value, (*at, "id")) is None)
        shifted = {at: wanted[at] for at in unnamed if after.ids[at] != wanted[at]}
        if before.read.isdisjoint({*shifted.values(), *(after.ids[at] for at in shifted)}):
            return after
        if not before.is_whole:
            reason = "This would renumber steps that others read; first mend the step that cannot be read"
            raise Refused(reason, code="FAILED_PRECONDITION")
        after = Named(with_ids(after.text, after.file, shifted), after.file)


def _renamed(before: Named, after: Named, owner: Pointer, given: Json) -> str:
    old, others = before.ids[owner], {at: id for at, id in before.ids.items() if at != owner}
    if given is not UNSET:
        model.ID.clean(given, ("id",), _refuse)
    if given is UNSET or given not in others.values():
        after = _keeping(before, after, others)
    new = after.ids.get(owner, "input")  # which a trigger's id stands for
    aliases = {step.alias for step in after.steps if isinstance(step, tree.ForEach)}
    if owner in after.ids and (new in RESERVED or new in LITERALS or new in aliases):
        raise Refused(f"The id `{new}` is a name that expressions use; choose another")
    if Counter(after.ids.values())[new] > 1 or given in others.values():
        raise Refused(f"The id `{new}` is already in use; choose another")
    if given is UNSET and new not in (old, "input") and new in before.read:
        raise Refused(f"With no id it would be `{new}`, which expressions read for another step; give it one")
    if old == new or old in RESERVED or old in others.values():  # its readers may mean something else
        return after.text
    result = Named(with_texts(after.text, after.file, readers.renamed(before.workflow, old, new)), after.file)
    meant = {at: frozenset(new if name == old else name for name in names) for at, names in before.reads.items()}
    meant |= {at: frozenset() for at, names in result.reads.items() if new in names and at not in meant}  # `${new}`
    if differing := [at for at, names in meant.items() if result.reads.get(at) != names]:
        shown = quoted(value_at(before.value, differing[0]))
        raise Refused(f"The id `{new}` would change the meaning of {shown}; choose another")
    return result.text


def _refuse(_: Pointer, message: str) -> None:
    raise Refused(message)
