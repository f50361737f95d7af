"""Plays a case on the real engine: in memory, on virtual time, with nothing that could reach the outside."""

import asyncio
import re
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any, cast

from mendflow.api import views
from mendflow.base.context import Context
from mendflow.base.errors import Failed, Refused
from mendflow.base.values import Json, encode
from mendflow.definition import tree
from mendflow.definition.builtins import BUILTINS
from mendflow.definition.declared import REMINDER_TIMER, base_of
from mendflow.definition.documents import Pointer
from mendflow.definition.layout import ways
from mendflow.definition.project import Project
from mendflow.engine.sandbox import Sandbox, opened
from mendflow.explain.frames import Layout
from mendflow.explain.loading import Loaded
from mendflow.testing import clock
from mendflow.testing.cases import Case, Message
from mendflow.testing.mocks import ActionCall, Fault, Mocks, Verify

MOST_YEARS = 10
MOST_EVENTS = 100_000  # calls and runs
MOST_MADE_UP = 200  # calls and runs of a body on made-up results, which may never end its loop
MOST_ATTEMPTS = 250  # of a step that nothing stops from trying for ever
MESSENGERS = tuple(name for name, traits in BUILTINS.items() if traits.is_messenger)

_A_MOMENT = 0.01
_SECRET = re.compile(rb"secrets\W{1,4}(\w+)")


@dataclass(slots=True, frozen=True)
class Taking:
    """A handler or a `catch` took an error."""

    workflow: str
    owner: tree.Step | None
    handler: tree.Handler | None  # None for the owner's `catch`
    path: str  # of the failed step


@dataclass(slots=True)
class Performance:
    """All that came of one case."""

    run: views.Run
    runs: list[views.Run]  # that one, its children, handlers and redrives, oldest first
    incidents: list[views.Incident]
    calls: list[ActionCall]
    takings: list[Taking]
    told: list[str]
    seconds: float  # of virtual time
    endless: str | None  # why it was given up, if it was


@dataclass(slots=True)
class _Witness:
    """Takes the place of a handler's `when`, which is asked last, to see it take an error."""

    condition: tree.Template | None
    taking: Taking
    takings: list[Taking]
    source: Json = field(init=False)
    names: frozenset[str] = field(init=False)

    def __post_init__(self) -> None:
        self.source, self.names = (
            (self.condition.source, self.condition.names) if self.condition else (True, frozenset())
        )

    def render(self, names: Mapping[str, Any]) -> Json:
        if holds := self.condition is None or self.condition.render(names):
            self.takings.append(replace(self.taking, path=names["error"]["path"]))
        return holds


@dataclass(slots=True)
class _LastWord:
    """The value of a step that is added to each `verify`, through which a fault decides the answer."""

    last: str  # the id of the step before it
    faults: list[Fault]
    source: Json = None

    @property
    def names(self) -> frozenset[str]:
        return frozenset({self.last})

    def render(self, names: Mapping[str, Any]) -> Json:
        found = names[self.last]
        return next((fault.answer(found) for fault in self.faults if fault.answer), found)


class Stage:
    """Has a copy of the project in which nothing starts by itself and no notification is sent."""

    def __init__(self, loaded: Loaded, *, faults_answer: bool = False) -> None:
        """With `faults_answer`, each `verify` runs its steps and then gives the `answer` of a fault."""
        self.loaded = loaded
        self.project = copy = Project.restore(loaded.project.source)
        self.layout = cache(lambda id: Layout(self.workflow(id)))
        self._called: dict[str, tree.Workflow] = {}  # those in Python, with the steps that any run has called
        self._met: dict[tuple[str, Pointer, str], tree.Action] = {}
        self._sealed = replace(copy, settings=replace(copy.settings, notifications=()))
        self._secrets = {name.decode(): f"stand-in-{name.decode()}" for name in _SECRET.findall(encode(copy.source))}
        self._takings: list[Taking] = []
        self._owners: dict[tree.Action, str] = {}
        self._faults: list[Fault] = []
        for workflow in copy.workflows.values():
            if faults_answer:
                self._give_last_word(workflow)
            workflow.schedules, workflow.expect_success_every = (), None
            self._watch(workflow.id, None, workflow.on_error)
            for step in ways(workflow).steps():
                self._watch(workflow.id, step, step.on_error)
                if isinstance(step, tree.Action):
                    step.isolate, self._owners[step] = False, workflow.id
                elif isinstance(step, tree.Try):
                    step.catch_when = _Witness(step.catch_when, Taking(workflow.id, step, None, ""), self._takings)

    def _give_last_word(self, workflow: tree.Workflow) -> None:
        for step in list(workflow.every_step()):
            if isinstance(step, tree.Action) and (verify := step.verify):
                word = cast(tree.Template, _LastWord(verify.steps[-1].id, self._faults))
                verify.steps += (tree.Set(id=f"answer of {step.id}", value=word, pointer=verify.pointer),)

    def _watch(self, workflow: str, owner: tree.Step | None, handlers: tuple[tree.Handler, ...]) -> None:
        for handler in handlers:
            handler.when = _Witness(handler.when, Taking(workflow, owner, handler, ""), self._takings)

    def step(self, workflow: str, id: str) -> tree.Step:
        return ways(self.workflow(workflow)).step(id)

    def workflow(self, id: str) -> tree.Workflow:
        """One in Python has the steps that its runs on this stage have called."""
        return self._called.get(id) or self.project.workflows[id]

    def made_up(self, id: str, input: Json) -> Case:
        """A case for a workflow in Python, with a message for each `wait_for` that it comes to.

        The message comes after the wait's first reminder, if it has one.
        """
        case = Case(workflow=id, input=input, most_events=MOST_MADE_UP)
        for _ in range(10):
            run = self.play(case).run
            steps = run.steps or ()
            waits = (step for step in steps if step.id.startswith("wait_for") and step.status != "completed")
            if (wait := next(waits, None)) is None:
                break
            earlier = case.messages[-1].after if case.messages else 0
            case.messages += (Message(wait.input, "sample", _once_reminded(run, wait) or earlier),)
        return case

    def _joined(self, workflow: str, known: tree.Steps, called: tree.Steps) -> tree.Steps:
        steps = {step.id: step for step in known}
        for step in called:
            if isinstance(step, tree.ForEach):
                inner = next(iter(steps[step.id].bodies()), ()) if step.id in steps else ()
                steps[step.id] = replace(step, steps=self._joined(workflow, inner, step.steps))
            else:  # a run stores no `retry` or `timeout`
                steps[step.id] = self._met.get((workflow, (), step.id), step)
        return tuple(steps.values())

    def play(
        self,
        case: Case,
        *faults: Fault,
        assumed: Mapping[tuple[str, str], Json] | None = None,
        verify: Verify | None = None,
    ) -> Performance:
        """`assumed` has outputs for actions with no mock, by workflow and id."""
        return clock.run(self._play(case, faults, assumed or {}, verify), start=case.now)

    async def _play(
        self, case: Case, faults: tuple[Fault, ...], assumed: Mapping[tuple[str, str], Json], verify: Verify | None
    ) -> Performance:
        self._takings.clear()
        self._faults[:] = faults
        secrets = {**self._secrets, **case.secrets}
        async with opened(self._sealed, secrets, clock.virtual_loop().now, self.loaded.project.folder) as sandbox:
            mocks = Mocks(sandbox, self._owners, self._met, case, faults, assumed, verify)
            sandbox.execute_with(mocks.executor)
            await _fill_datastore(sandbox, case)
            id = await sandbox.start(self.project.workflows[case.workflow], case.input)
            endless = await _see_through(sandbox, mocks, id, case)
            every, found = await sandbox.everything()
            for each in (each for each in every if self.project.workflows[each.workflow].body):
                known = self.workflow(each.workflow)
                called = (await sandbox.with_calls(each.id, self.project.workflows[known.id])).steps
                self._called[known.id] = replace(known, steps=self._joined(known.id, known.steps, called))
                self.layout.cache_clear()
        run = next(each for each in every if each.id == id)
        seconds = max((each.ended_at or each.started_at) - run.started_at for each in every).total_seconds()
        told = self._told(every, found, mocks.calls)
        return Performance(run, every, found, mocks.calls, list(self._takings), told, seconds, endless)

    def _told(self, every: list[views.Run], found: list[views.Incident], calls: list[ActionCall]) -> list[str]:
        """An error workflow that failed has told nobody, apart from what it had sent by then."""
        by_id = {run.id: run for run in every}
        handlers = [run for run in started_handlers(every) if run.status != "failed"]
        told = [run.workflow for run in handlers]
        tops = {incident.id: run.workflow for run in reversed(every) for incident in run.incidents}
        for incident in found:
            if incident.kind in ("failed", "incomplete"):
                top = tops.get(incident.id, incident.workflow)
                told += self.project.audience.channels(incident.workflow, incident.kind, top)
        for call in calls:
            if call.finished and call.step.action in MESSENGERS and (run := by_id[call.run]) not in handlers:
                in_route = any(step.role == "handler" and step.path == call.path for step in run.steps or ())
                told += [call.name] * (in_route or run.error_handler_for is not None)
        return list(dict.fromkeys(told))


def _once_reminded(run: views.Run, wait: views.Step) -> float | None:
    """The seconds from the run's start until just after the wait's first reminder has begun."""
    for step in run.steps or ():
        is_its_timer = base_of(step.id) == REMINDER_TIMER and step.started_at == wait.started_at
        if is_its_timer and step.status == "completed" and step.ended_at is not None:
            return (step.ended_at - run.started_at).total_seconds() + _A_MOMENT
    return None


def started_handlers(every: list[views.Run]) -> list[views.Run]:
    """The runs of error workflows, without those that these started in turn."""
    return [run for run in every if run.error_handler_for and not run.parent and not run.redrive_of]


async def _fill_datastore(sandbox: Sandbox, case: Case) -> None:
    for table, records in case.datastore.items():
        for key, data in records.items():
            params = {"action": "upsert", "table": table, "key": key, "data": data}
            try:
                await sandbox.actions.executor("datastore")(params, Context("test", key, 1, f"{table} {key}"))
            except Failed as failed:
                raise Refused(f"The test's `datastore` cannot be filled: {failed}", code="INVALID_TEST") from None


async def _see_through(sandbox: Sandbox, mocks: Mocks, run: str, case: Case) -> str | None:
    """Until nothing more will happen by itself. Says why, if that time never comes."""
    loop, events, most = clock.virtual_loop(), 0, case.most_events or MOST_EVENTS
    why = f"{MOST_YEARS} years"

    def give_up(reason: str) -> None:
        nonlocal events, why
        events, why = most, reason
        limit.reschedule(0)

    def count() -> None:
        nonlocal events
        events += 1
        if events == most:
            give_up(f"{most:,} calls and runs")

    def called(step: tree.Action, context: Context) -> None:
        count()
        is_endless = context.attempt == MOST_ATTEMPTS and step.retry.attempts == sys.maxsize and events < most
        if is_endless and step.timeout.total is None and not sandbox.has_timeout(context.run_id):
            give_up(f"{MOST_ATTEMPTS} attempts of {context.path}, which has no `timeout.total`")

    sending = asyncio.create_task(_send(sandbox, run, case.messages))
    try:
        async with asyncio.timeout(MOST_YEARS * 365 * 86_400) as limit:
            mocks.on_call = called
            sandbox.on_end(count)
            await loop.idle()
            while not sending.done() or await sandbox.more_is_due():
                await loop.idle_later()
    except TimeoutError:
        return why
    finally:
        events = most  # the limit is spent, and must not be moved
        sending.cancel()
    return None


async def _send(sandbox: Sandbox, run: str, messages: tuple[Message, ...]) -> None:
    for message in sorted(messages, key=lambda message: message.after):
        await asyncio.sleep(message.after - asyncio.get_running_loop().time())
        try:
            await sandbox.signal(run, message.name, message.body)
        except Refused:  # the run has ended, which its status shows
            continue
