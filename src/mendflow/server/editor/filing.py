"""Renaming, deleting and copying a workflow. What names it is changed with it, or else stands in the way."""

import asyncio
import contextlib
import os
from collections import Counter
from collections.abc import Iterator
from pathlib import PurePosixPath

from mendflow.api import views
from mendflow.base.errors import Finding, Refused
from mendflow.definition import tree
from mendflow.definition.compile import is_computed
from mendflow.definition.project import is_workflow
from mendflow.definition.settings import SETTINGS_FILE
from mendflow.server.editing import Definitions, FileChanges, refuse_if_python
from mendflow.server.editor.changes import SetValue, changed, value_of
from mendflow.server.editor.references import References, references
from mendflow.server.editor.values import value_at
from mendflow.server.projects import Projects
from mendflow.testing.reading import files_of

_WORDS_IN_PLACE_OF_AN_ID = (*tree.UNASSIGNED, "all")


class Filing(views.View):
    """What renaming or deleting a workflow does."""

    changed: list[str]  # the other files that name it
    deleted: list[str]
    open_runs: int  # they go on with the definition and the id that they have
    open_incidents: int
    notes: list[str]
    obstacles: list[Finding]  # with any of these, nothing is done


async def copy(definitions: Definitions, id: str, new: str, actor: str) -> views.Saved:
    """Copies a workflow's file. A copy with triggers is not enabled, or each trigger would start two runs."""
    refuse_if_python(file := definitions.existing(id))
    definitions.refuse_if_taken(new)
    text = definitions.read(file).text
    value = value_of(text, file)
    if value_at(value, ("triggers",)):
        text, _ = changed(text, file, SetValue(("enabled",), False))
    if name := value_at(value, ("name",)):
        text, _ = changed(text, file, SetValue(("name",), f"{name} (copy)"))
    return await definitions.save(_beside(file, new), text, None, actor)


async def refile(projects: Projects, project: str, id: str, new: str | None, actor: str, dry_run: bool) -> Filing:
    """Renames the workflow or, with no `new` id, deletes it."""
    definitions = Definitions(projects, project)
    served, hosting = definitions.served, definitions.served.engine.hosting
    async with served.editing:
        definitions.refuse_if_unwritable(file := definitions.existing(id))
        if new is not None:
            definitions.refuse_if_taken(new)
            if new in _WORDS_IN_PLACE_OF_AN_ID:
                raise Refused(f"`{new}` has a meaning of its own where workflows are named; choose another id")
        await served.catch_up()
        state = next((each for each in await served.engine.operations.workflows() if each.id == id), None)
        plan = _Plan(projects, definitions, id, new, await hosting.open_runs())
        await asyncio.to_thread(plan.change_files, file)
        plan.see_to_runs(state)
        plan.see_to_the_rest()
        if not plan.filing.obstacles:
            plan.filing.obstacles = await definitions.new_errors(plan.files)
        if dry_run:
            return plan.filing
        if plan.filing.obstacles:
            raise Refused(*plan.filing.obstacles, code="FAILED_PRECONDITION")
        details = {"changed": plan.filing.changed} | ({"to": new} if new else {"deleted": plan.filing.deleted})
        await hosting.record(actor, "rename" if new else "delete", file, details)
        is_paused = state is not None and state.paused
        if is_paused and new is not None:  # first, so that no run of it starts
            await hosting.pause_ahead(new, actor)
        if new is not None:
            await hosting.pass_on_keys(id, new)
        await definitions.write(plan.files, actor)
        if is_paused and not any(each.id == id for each in await hosting.open_runs()):
            await served.engine.acting_as(actor).operations.unpause(id)  # or a later workflow of that id would be
        return plan.filing


class _Plan:
    def __init__(
        self, projects: Projects, definitions: Definitions, id: str, new: str | None, running: Counter[tree.Workflow]
    ) -> None:
        self._projects, self._definitions, self._served = projects, definitions, definitions.served
        self._id, self._new, self._running = id, new, running
        self._listeners: list[str] = []  # the files that name it to hear of its failures
        self.files = FileChanges()
        self.filing = Filing([], [], sum(count for each, count in running.items() if each.id == id), 0, [], [])

    def change_files(self, own: str) -> None:
        """Works out the new texts. It reads every file, so call it in a thread."""
        id, new, files = self._id, self._new, self.files
        files.moved[own] = new and _beside(own, new)
        for found in self._references():
            if new is None and (found.file == own or found.tested == {id}):
                files.moved[found.file] = None
                continue
            if found.is_named_after_it and new is not None:
                files.moved[found.file] = _beside(found.file, PurePosixPath(found.file).stem.removesuffix(id) + new)
            self.filing.obstacles += found.needed() if new is None else []
            self._listeners += [found.file] * bool(found.listens)
            if (text := found.unlisted() if new is None else found.renamed(new)) != found.text:
                files.written[found.file] = text
        self.filing.deleted = [file for file, to in files.moved.items() if to is None]
        self.filing.changed = sorted({*files.written, *files.moved} - {own, *self.filing.deleted})

    def _references(self) -> Iterator[References]:
        served = self._served
        contents = self.files.read = self._definitions.contents(lambda file: file == SETTINGS_FILE or is_workflow(file))
        for path in files_of(served.catalog.project) if served.folder and served.catalog.project else ():
            with contextlib.suppress(OSError):
                contents[os.path.relpath(path, served.folder)] = path.read_bytes()
        for file, content in contents.items():
            if self._id in file or self._id.encode() in content:
                try:
                    yield references(file, content.decode("utf-8-sig"), served.name, self._id)
                except (Refused, UnicodeDecodeError):
                    if self._new is not None or file not in self.files.moved:
                        self._object(f"it cannot be read, and may name `{self._id}`; mend it first", file)

    def see_to_runs(self, state: views.Workflow | None) -> None:
        """Objects to what would harm open runs, which keep their definition and their workflow's id."""
        id, filing, wait = self._id, self.filing, "let them end or cancel them first"
        for caller in sorted({each.id for each in self._running if id in each.called()}):
            self._object(f"Open runs of `{caller}` may still call `{id}`; {wait}")
        own = [each for each in self._running if each.id == id]
        if own and self._listeners:
            self._object(f"Open runs of `{id}` would fail unheard by {', '.join(self._listeners)}; {wait}")
        if self._new and any(map(_limits_its_runs, own)):
            self._object(f"`{id}` limits how its runs overlap, and new runs would not wait for the open ones; {wait}")
        if not self._new and own and len([*self._served.workflows]) == 1:
            self._object(f"Open runs of the project's last workflow could start no error workflow; {wait}")
        filing.open_incidents = state.open_incidents if state else 0
        if state and state.paused and self._new:
            filing.notes.append(f"`{self._new}` will be paused, as `{id}` is.")
        if state and state.paused and own:
            filing.notes.append("Its queued runs stay queued, under an incident, until they are let go or cancelled.")

    def see_to_the_rest(self) -> None:
        """Objects to references that cannot be rewritten, and notes what becomes of the workflow's triggers."""
        id, new, served, notes = self._id, self._new, self._served, self.filing.notes
        if new and (reasons := self._definitions.holding_up(id)):  # the new id has no last good version
            self.filing.obstacles += reasons
        for other in self._projects if new else ():
            for watcher in other.workflows:
                watch = watcher.error_trigger.watch if watcher.error_trigger else None
                names = {f"*/{id}"} | ({f"{served.name}/{id}"} if other is not served else set())
                if isinstance(watch, tuple) and names.intersection(watch) and f"{served.name}/{new}" not in watch:
                    remedy = f"add `{served.name}/{new}` to its `watch` first" if other is not served else "change that"
                    self._object(f"`{watcher.id}` of the project {other.name} watches `{id}`; {remedy}")
        unsure = [each.id for each in served.workflows if each.body or any(map(is_computed, each.called()))]
        if unsure := [each for each in sorted(unsure) if each != id]:
            notes.append(f"Calls from Python or by a computed name are not looked at; see {', '.join(unsure)}.")
        if (workflow := served.catalog.current(id)) is None:
            return
        if new and workflow.webhooks:
            notes.append("Its webhook keeps its address, and still knows the keys of earlier deliveries.")
        if new and workflow.schedules:
            notes.append("Its schedule starts from the present.")
        if not new and workflow.enabled and (workflow.webhooks or workflow.schedules or workflow.error_trigger):
            notes.append("Its triggers stop: no delivery, schedule or failure will start it.")

    def _object(self, message: str, file: str | None = None) -> None:
        self.filing.obstacles.append(Finding(message, file))


def _beside(file: str, stem: str) -> str:
    return str(PurePosixPath(file).with_stem(stem))


def _limits_its_runs(workflow: tree.Workflow) -> bool:
    may_not_overlap = any(each.overlap != "allow" for each in workflow.schedules)
    return bool(workflow.sequential or workflow.concurrency or workflow.keyed_rules() or may_not_overlap)
