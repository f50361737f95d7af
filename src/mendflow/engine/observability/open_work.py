"""`check --open`: tries the store's open runs and incidents against the files and the code at hand. It only reads."""

from collections.abc import AsyncIterator, Iterator
from functools import cache, partial

from mendflow.api.requests import Redrive
from mendflow.base.errors import Finding, Refused, Unavailable
from mendflow.definition import tree
from mendflow.definition.broken import is_stand_in
from mendflow.definition.compile import is_computed
from mendflow.definition.expressions.template import Value
from mendflow.definition.layout import ways
from mendflow.engine.core import Core
from mendflow.engine.redrive import history, kinds
from mendflow.engine.redrive.history import Past
from mendflow.interpreter.undo import source_of
from mendflow.journal.address import WORKFLOW
from mendflow.journal.fields import ENDED, UNDO
from mendflow.store.queries import incidents, runs
from mendflow.store.queries.incidents import IncidentRow
from mendflow.store.queries.runs import RunRow

_MOST_NAMED = 3


async def check(core: Core) -> list[Finding]:
    """An error for each reason why some of that work would be stuck or break."""
    trial, found = _Trial(core), dict[tuple[str, str, str], list[str]]()
    for status in runs.OPEN:
        for run in await core.store.read(partial(runs.newest, project=core.project, status=status), heavy=True):
            async for problem in trial.of_run(run):
                found.setdefault(("run", run.workflow, problem), []).append(run.id)
    for incident in await core.store.read(partial(incidents.oldest, project=core.project), heavy=True):
        if incident.kind in ("failed", "incomplete") and incident.run and not incident.busy:
            async for problem in trial.of_incident(incident):
                found.setdefault(("incident", incident.workflow, problem), []).append(incident.id)
    files = core.catalog.project.files if core.catalog.project else {}
    return [
        Finding(f"{_named(what, ids)} of `{workflow}`: {problem}", files.get(workflow))
        for (what, workflow, problem), ids in found.items()
    ]


def _named(what: str, ids: list[str]) -> str:
    more = f" and {len(ids) - _MOST_NAMED:,} more" * (len(ids) > _MOST_NAMED)
    return f"the open {what}{'s' * (len(ids) > 1)} {', '.join(ids[:_MOST_NAMED])}{more}"


class _Trial:
    def __init__(self, core: Core) -> None:
        self._core = core
        self._mistakes = cache(lambda step: list(self._of_step(step)))

    async def of_run(self, row: RunRow) -> AsyncIterator[str]:
        """A run keeps its own version of a file, and uses the present Python."""
        core = self._core
        workflow = await core.catalog.version(row.version)
        if workflow.is_fileless or is_stand_in(workflow):
            return
        if workflow.body is not None:
            past = await history.recall(core, row.id)
            for problem in (*self._of_replay(past, workflow), *self._of_undos(past)):
                yield problem
        elif unfit := [step for step in ways(workflow).steps() if self._mistakes(step)]:
            past = await history.recall(core, row.id)
            for step in (step for step in unfit if past.at(WORKFLOW.inner(step.id, ""), ENDED) is None):
                for problem in self._mistakes(step):
                    yield problem

    async def of_incident(self, row: IncidentRow) -> AsyncIterator[str]:
        """A redrive uses the present files, which `check` has looked at anyway."""
        core = self._core
        _, past = await history.of_incident(core, row.id, "redrive")
        if past.workflow.is_fileless:
            return
        if core.catalog.current(past.row.workflow) is None:
            yield "the workflow is gone, so it cannot be redriven"
        elif past.workflow.body is not None:
            try:
                await (await kinds.of(core, row.id)).preview(core, row.id, Redrive())
            except Refused as refusal:
                if "would be stuck" in str(refusal):  # other refusals ask a person, whatever the code is
                    yield str(refusal)
        for problem in self._of_undos(past):
            yield problem

    def _of_replay(self, past: Past, workflow: tree.Workflow) -> Iterator[str]:
        from mendflow.code.rehearsal import rehearse

        try:
            function = self._core.actions.body(str(workflow.body))
        except Unavailable as error:
            yield f"it would be stuck: {error}"
            return
        if problem := rehearse(workflow, function, past.input, past.entries, self._core.now()).problem:
            yield f"it would be stuck: {problem}"

    def _of_undos(self, past: Past) -> Iterator[str]:
        current = self._core.catalog.current(past.row.workflow) or past.workflow
        owed = (at.step for at, each in past.entries.each(UNDO) if each.state != "undone" and not at.asides)
        undos = (source_of(past.workflow, current, id)[0].undo for id in dict.fromkeys(owed))
        yield from dict.fromkeys(problem for step in tree.descend(*undos) for problem in self._mistakes(step))

    def _of_step(self, step: tree.Step) -> Iterator[str]:
        core = self._core
        if isinstance(step, tree.Call) and not is_computed(called := step.workflow.source):
            if core.catalog.current(called) is None:
                yield f"`{step.id}` would break: there is no workflow {called!r} to call"
        elif isinstance(step, tree.Action):
            found = core.actions.mistakes(step) if isinstance(step.params, Value) else self._if_gone(step.action)
            yield from (f"`{step.id}` would break: {mistake}" for mistake in found)

    def _if_gone(self, action: str) -> list[str]:
        try:
            self._core.actions.executor(action)
        except Unavailable as error:
            return [str(error)]
        return []
