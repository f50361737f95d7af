"""Where a project's files name a workflow, and those files as they are once it has another id or is gone."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from mendflow.base.errors import Finding
from mendflow.base.values import Json
from mendflow.definition import tree
from mendflow.definition.documents import Pointer, read_document
from mendflow.definition.project import is_workflow
from mendflow.definition.settings import SETTINGS_FILE
from mendflow.server.editor.changes import SetValue, changed, value_of
from mendflow.server.editor.rewording import with_ids, with_keys_renamed, with_texts
from mendflow.server.editor.step_ids import Named
from mendflow.server.editor.values import value_at

_LISTS_OF_TESTS = ("calls", "undone", "in_doubt", "handlers", "told")


@dataclass(slots=True)
class References:
    """The places in one file that name a workflow."""

    file: str
    text: str
    id: str
    needs: list[Pointer] = field(default_factory=list)  # texts without which the file would not do what it did
    listens: list[Pointer] = field(default_factory=list)  # entries of `watch`, and of a notification's `workflows`
    keys: list[Pointer] = field(default_factory=list)  # of a test, which name its steps
    calls: dict[Pointer, str] = field(default_factory=dict)  # the steps that have their ids from it
    tested: set[str] = field(default_factory=set)  # the workflows that a file of tests runs
    is_named_after_it: bool = False  # a file of tests, some of which take their workflow from its name

    def renamed(self, new: str) -> str:
        """The text with the new id. A step that calls the workflow keeps its own, which readers and redrives go by."""
        value = value_of(self.text, self.file)

        def respelt(at: Pointer) -> str:
            project, slash, name = str(value_at(value, at)).rpartition("/") if at in self.listens else ("", "", "")
            return project + slash + new + (name or value_at(value, at)).removeprefix(self.id)

        text = with_texts(self.text, self.file, {at: respelt(at) for at in (*self.needs, *self.listens)})
        text = with_keys_renamed(text, self.file, {at: new + str(at[-1]).removeprefix(self.id) for at in self.keys})
        return with_ids(text, self.file, self.calls)

    def unlisted(self) -> str:
        """The text without the entries that only listen to the workflow."""
        text = self.text
        for at in reversed(self.listens):
            text, _ = changed(text, self.file, SetValue(at))
        return text

    def needed(self) -> list[Finding]:
        """Why this file cannot do without the workflow."""
        document, _ = read_document(self.text, self.file)
        assert document is not None
        # A notification that lists no workflow would be sent for all.
        alone = (at for at in self.listens if self.file == SETTINGS_FILE and len(value_at(document.value, at[:-1])) < 2)
        found = []
        for at in (*self.needs, *self.keys, *alone):
            key = next(key for key in reversed(at[:-1] if at in self.keys else at) if isinstance(key, str))
            found.append(Finding(f"`{key}` names `{self.id}`; change that first", self.file, document.line(at)))
        if self.is_named_after_it:
            found.append(Finding(f"it has tests of `{self.id}` and of other workflows; part them first", self.file, 1))
        return found


def references(file: str, text: str, project: str, id: str) -> References:
    """Finds where a workflow's file, the settings or a file of tests names `id`. Refuses an unreadable text."""
    found, value = References(file, text, id), value_of(text, file)
    if file != SETTINGS_FILE and not is_workflow(file):
        _in_tests(found, value)
        return found
    found.needs += [("error_workflow",)] * (value_at(value, ("error_workflow",)) == id)
    if file == SETTINGS_FILE:
        lists = (at for at, _ in _items(value, ("notifications",)))
        found.listens += [at for above in lists for at, each in _items(value, (*above, "workflows")) if each == id]
        return found
    for above, _ in _items(value, ("triggers",)):
        watched = _items(value, (*above, "error", "watch"))
        found.listens += [at for at, each in watched if each in (id, f"{project}/{id}")]
    for step in Named(text, file).steps:
        if isinstance(step, tree.Call) and step.workflow.source == id:
            found.needs.append((*step.pointer, "call"))
            found.calls |= {step.pointer: step.id} if value_at(value, (*step.pointer, "id")) is None else {}
    return found


def _in_tests(found: References, value: Json) -> None:
    id, stem = found.id, PurePosixPath(found.file).stem.removeprefix("test_")
    is_suite = isinstance(value, dict) and "tests" in value
    tests = [at for at, _ in _items(value, ("tests",) if is_suite else ())]
    for at in tests:
        named = value_at(value, (*at, "workflow")) or value_at(value, ("workflow",))
        found.tested.add(str(named or stem))
        found.is_named_after_it |= not named and stem == id
    for at in (*tests, *[()] * is_suite):
        incidents = (each for each, _ in _items(value, (*at, "expect", "incidents")))
        found.needs += [(*each, "workflow") for each in (at, *incidents) if value_at(value, (*each, "workflow")) == id]
        for key in _LISTS_OF_TESTS:
            for place, name in _items(value, (*at, "expect", key)):
                is_it = name == id and key in ("handlers", "told")
                found.needs += [place] * (is_it or (isinstance(name, str) and name.startswith(f"{id}.")))
        for above in ((*at, "mocks"), (*at, "expect", "calls"), (*at, "expect", "with")):
            names = names if isinstance(names := value_at(value, above), dict) else ()
            found.keys += [(*above, name) for name in names if name.startswith(f"{id}.") and ":" not in name]


def _items(value: Json, at: Pointer) -> Iterator[tuple[Pointer, Json]]:
    """The items of the list at that place, each with its own place. A single value stands for a list of one."""
    if isinstance(items := value_at(value, at), list):
        yield from (((*at, index), each) for index, each in enumerate(items))
    elif items is not None:
        yield at, items
