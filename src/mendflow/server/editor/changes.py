"""The changes that the graph and the forms make. Each is read back before it counts."""

import contextlib
import itertools
from collections.abc import Callable
from typing import Annotated, Literal, TypeAlias, TypeVar

import yaml
from msgspec import UNSET, Meta

from mendflow.api import requests
from mendflow.base.errors import Refused
from mendflow.base.values import Json
from mendflow.definition.checks.names import RESERVED
from mendflow.definition.compile import short_name
from mendflow.definition.documents import MOST_LEVELS, Pointer, read_document
from mendflow.server.editor.spelling import Spelling
from mendflow.server.editor.splicing import Splicer
from mendflow.server.editor.values import spelt_out, value_at, with_value

# These go with their last part: `retry: {}` would still retry, and `watch: []` would watch everything.
_NEVER_EMPTY = ("with", "retry", "timeout", "redrive", "throttle", "defaults", "auth", "on_error", "triggers")
_NEVER_EMPTY_LISTS = ("errors", "except", "kinds", "watch", "verify")
_DATA = frozenset({"with", "set", "output", "input", "details", "for_each"})  # below these, keys are the user's own

NEW_STEPS: dict[str, Json] = {
    "set": {"set": ""},
    "if": {"if": True, "then": []},
    "router": {"router": [{"steps": []}, {"fallback": True, "steps": []}]},
    "for_each": {"for_each": "{{ input.items }}", "steps": []},
    "parallel": {"parallel": []},
    "repeat": {"until": True, "repeat": []},
    "group": {"group": []},
    "try": {"try": [], "catch": []},
    "call": {"call": "another_workflow"},
    "sleep": {"sleep": "1m"},
    "wait_for": {"wait_for": "approval"},
    "fail": {"fail": "Something went wrong"},
    "exit": {"exit": "workflow"},
}


Result = TypeVar("Result")
Place: TypeAlias = Annotated[Pointer, Meta(max_length=MOST_LEVELS)]


class SetValue(requests.Body, tag_field="op", tag="set"):
    """Sets a value. Without one, it removes the key or the item."""

    at: Place
    value: Json = UNSET


class InsertItem(requests.Body, tag_field="op", tag="insert", kw_only=True):
    """Inserts an item into a list, which is made if need be. Without an index, it goes at the end."""

    into: Place
    index: int | None = None
    value: Json


class MoveItem(requests.Body, tag_field="op", tag="move"):
    """Moves an item to before the one that is now at `index`."""

    at: Place
    into: Place
    index: int | None = None


class AddStep(requests.Body, tag_field="op", tag="add_step", kw_only=True):
    into: Place
    index: int | None = None
    kind: Literal["action", "flow"]
    name: requests.Name


Change: TypeAlias = SetValue | InsertItem | MoveItem | AddStep


def changed(text: str, file: str, change: Change, ids: frozenset[str] = frozenset()) -> tuple[str, Pointer]:
    """The new text, and where the changed part now is. `ids` are those of the steps that the text has."""
    return _edited(text, file, lambda edit: edit.apply(change, ids))


def becoming(text: str, file: str, value: Json) -> str:
    """The text with whatever changes it takes to have this value."""
    return _edited(text, file, lambda edit: edit.become(value))[0]


def value_of(text: str, file: str) -> Json:
    """The value of a YAML or JSON text. Raises `Refused` if the text cannot be read."""
    document, mistakes = read_document(text, file)
    if document is None or mistakes:
        raise Refused(*mistakes, code="INVALID_DEFINITION")
    return document.value


def _edited(text: str, file: str, work: "Callable[[_Edit], Result]") -> tuple[str, Result]:
    value = value_of(text, file)
    plain = text.replace("\r\n", "\n")
    unended = bool(plain) and not plain.endswith("\n")
    for text_blocks in (True, False):  # a text block would swallow a comment that is indented below it
        splicer = Splicer(plain + "\n" * unended, Spelling(file.lower().endswith(".json"), text_blocks))
        edit = _Edit(splicer, value)
        with contextlib.suppress(LookupError, ValueError, RecursionError, yaml.YAMLError):
            outcome = work(edit)
            result = splicer.text.removesuffix("\n" * unended)
            read, mistakes = read_document(result, file)
            if read and not mistakes and read.value == edit.value:
                return result.replace("\n", "\r\n") if "\r\n" in text else result, outcome
    reason = "This cannot be changed here without touching other parts, as when an anchor shares it; edit the text"
    raise Refused(reason, code="FAILED_PRECONDITION")


def with_key(text: str, file: str, key: str, value: str | None) -> str:
    """Sets a top-level key. None removes it."""
    return changed(text, file, SetValue((key,), UNSET if value is None else value))[0]


def new_step(change: AddStep, ids: frozenset[str]) -> Json:
    """A blank step. It gets an id of its own, so that later edits do not renumber it."""
    if change.kind == "flow" and change.name not in NEW_STEPS:
        raise Refused(f"{change.name!r} is no kind of step; the kinds are {', '.join(NEW_STEPS)}")
    stem = short_name(change.name)
    step = {"action": change.name} if change.kind == "action" else NEW_STEPS[change.name]
    if change.kind == "action" and stem not in ids | RESERVED:
        return step
    numbered = (f"{stem}_{number}" for number in itertools.count(1 + (change.kind == "action")))
    return {"id": next(id for id in numbered if id not in ids)} | step


class _Edit:
    """Changes the text and, apart from it, the value that the text must then have."""

    def __init__(self, splicer: Splicer, value: Json) -> None:
        self.splicer = splicer
        self.value = value

    def apply(self, change: Change, ids: frozenset[str]) -> Pointer:
        match change:
            case AddStep():
                return self.insert(change.into, change.index, new_step(change, ids))
            case InsertItem():
                return self.insert(change.into, change.index, change.value)
            case MoveItem():
                return self.move(change.at, change.into, change.index)
        if not change.at:
            raise Refused("`at` must name a key or an item")
        if change.value is UNSET:
            self.remove(change.at)
        else:
            self.set(change.at, change.value)
        return change.at

    def become(self, value: Json) -> None:
        self.splicer.rewrite((), self.value, value)
        self.value = value

    def set(self, at: Pointer, new: Json) -> None:
        """Sets a value. A short form on the way to it is spelt out, unless the short form can hold the new value."""
        value, long = self.value, spelt_out(self.value)
        if _is_in_verify(at, "after") and isinstance(steps := value_at(value, at[:-1]), list):
            self.splicer.nest(at[:-1], "steps")
            value = self.value = with_value(value, at[:-1], {"steps": steps})
        for depth in range(1, len(at)):
            above = at[:depth]
            if isinstance(spelt := value_at(long, above), dict) and not isinstance(value_at(value, above), dict):
                if [*spelt] == [*at[depth:]] and not isinstance(new, dict | list):
                    at = above
                    break
                value = with_value(value, above, spelt)
        self.become(with_value(value, at, new))

    def remove(self, at: Pointer) -> None:
        above, key = at[:-1], at[-1]
        holder = value_at(self.value, above)
        parts = value_at(spelt_out(self.value), above)
        if not (key in parts if isinstance(parts, dict) else isinstance(parts, list) and key in range(len(parts))):
            return
        is_last = isinstance(holder, dict | list) and len(holder) == 1 and _goes_when_empty(above)
        if not isinstance(holder, dict | list) or is_last or _is_in_verify(at, "steps"):
            if is_last and isinstance(holder, list):  # first, so that the comments around it stay
                self.splicer.remove(at)
            self.remove(above)
            return
        self.splicer.remove(at)
        if isinstance(holder, dict):
            rest: Json = {name: each for name, each in holder.items() if name != key}
        else:
            rest = [each for index, each in enumerate(holder) if index != key]
        self.value = with_value(self.value, above, rest)

    def insert(self, into: Pointer, index: int | None, value: Json, source: Pointer | None = None) -> Pointer:
        if not into:
            raise Refused("`into` must name a list")
        items = value_at(self.value, into)
        if items is None:
            self.set(into, items := [])
        elif not isinstance(items, list):  # as one handler, or one error type
            self.splicer.wrap(into, items)
            items = [items]
        index = len(items) if index is None else max(0, min(index, len(items)))
        self.splicer.insert(into, index, value, source)
        self.value = with_value(self.value, into, [*items[:index], value, *items[index:]])
        return (*into, index)

    def move(self, at: Pointer, into: Pointer, index: int | None) -> Pointer:
        if into[: len(at)] == at or not isinstance(at[-1], int) or value_at(self.value, at) is None:
            raise Refused("Only an item of a list can be moved, and not into itself")
        to = self.insert(into, index, value_at(self.value, at), at)
        at = _shifted(at, to, 1)
        self.remove(at)
        return _shifted(to, at, -1)


def _is_in_verify(at: Pointer, key: str) -> bool:
    return at[-2:] == ("verify", key) and _DATA.isdisjoint(at)


def _goes_when_empty(at: Pointer) -> bool:
    if _is_in_verify(at, "steps"):
        return True
    return bool(at) and at[-1] in (*_NEVER_EMPTY, *_NEVER_EMPTY_LISTS) and _DATA.isdisjoint(at[:-1])


def _shifted(pointer: Pointer, item: Pointer, by: int) -> Pointer:
    """Where something is once an item has come or gone."""
    depth = len(item) - 1
    if pointer[:depth] != item[:depth] or len(pointer) <= depth or int(pointer[depth]) < int(item[depth]):
        return pointer
    return (*pointer[:depth], int(pointer[depth]) + by, *pointer[depth + 1 :])
