"""Stands in for every action of a run, and keeps a list of the calls."""

import asyncio
import math
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias

from mendflow.actions.builtin.http import is_still_at_work
from mendflow.actions.python import Function
from mendflow.base.context import Context
from mendflow.base.errors import Failed, Failure, Unavailable
from mendflow.base.values import Json
from mendflow.definition.builtins import USUAL_OUTPUTS, sends_key
from mendflow.definition.declared import number_of
from mendflow.definition.documents import Pointer
from mendflow.definition.tree import Action
from mendflow.engine.sandbox import Sandbox
from mendflow.explain.samples import as_raised_by
from mendflow.interpreter.host import Executor
from mendflow.journal.address import path_of
from mendflow.testing.cases import Case, Reply
from mendflow.testing.reading import names_of

# These reach nothing but the engine's own store, which is in memory.
_HARMLESS = ("datastore", "log", "redrive", "respond")

Verify: TypeAlias = Callable[[Action, Json], None]  # raises `Failed` for parameters that the action would refuse


@dataclass(slots=True)
class ActionCall:
    run: str
    workflow: str
    step: Action
    path: str
    names: list[str]  # what a test can call it; the first is how it is shown
    params: Json
    key: str  # its idempotency key
    mocked: bool = False
    faulty: bool = False  # it was made to fail or to hang
    finished: bool = False

    @property
    def name(self) -> str:
        return self.names[0]


@dataclass(slots=True, frozen=True, eq=False)
class Fault:
    """Comes before the mocks."""

    at: str  # a name of the action
    reply: Reply
    times: float = math.inf
    answer: Callable[[Json], Json] | None = None  # of the action's `verify`, given what its own steps found


def is_much_repeated(id: str) -> bool:
    """Whether it is the fourth or a later call of one step in a body, as in a loop."""
    return number_of(path_of(id)) > 3


class Mocks:
    def __init__(
        self,
        sandbox: Sandbox,
        owners: Mapping[Action, str],
        met: dict[tuple[str, Pointer, str], Action],
        case: Case,
        faults: tuple[Fault, ...],
        assumed: Mapping[tuple[str, str], Json],
        verify: Verify | None,
    ) -> None:
        self.calls: list[ActionCall] = []
        self.on_call: Callable[[Action, Context], None] = lambda step, context: None
        self._sandbox = sandbox
        self._owners = owners
        self._met = met  # a body makes its steps anew in each run; this has the first of each, by its place and id
        self._case = case
        self._ids = {step.id for step, workflow in owners.items() if workflow == case.workflow}
        self._faults = faults
        self._assumed = assumed
        self._verify = verify
        self._used: Counter[str | Fault] = Counter()

    def executor(self, step: Action) -> Executor:
        return partial(self._execute, step)

    async def _execute(self, step: Action, params: Json, context: Context) -> object:
        if (workflow := self._owners.get(step)) is None:
            workflow = self._sandbox.workflow_of(context.run_id).id
            step = self._met.setdefault((workflow, step.pointer, step.id), step)
        is_an_id = step.action in self._ids and (workflow, step.id) != (self._case.workflow, step.action)
        names = list(names_of(self._case.workflow, workflow, step, context.path))
        if is_an_id:  # `log` then means that one step, not every use of the action
            names.pop()
        shown = self._sandbox.vault.mask(params) if step.shown_params else params
        call = ActionCall(context.run_id, workflow, step, context.path, names, shown, context.idempotency_key)
        self.calls.append(call)
        self.on_call(step, context)
        output = await self._perform(call, params, context)
        call.finished = True
        if step not in self._owners and step.pointer[:1] == ("verify",):
            return next((fault.answer(output) for fault in self._faults if fault.answer), output)
        return output

    async def _perform(self, call: ActionCall, params: Json, context: Context) -> object:
        step = call.step
        if self._verify is not None:
            self._verify(step, params)
        reply = self._reply(call)
        call.faulty = reply.error is not None or reply.takes == math.inf
        await _take(reply.beats, step, context)
        await _take(reply.takes, step, context)
        if reply.error is not None:
            if step.action == "http":
                return _accepted(reply.error, params, context)
            raise Failed(self._as_raised(call, reply.error))
        if not reply.as_usual:
            call.mocked = True
            is_partial = step.action == "http" and isinstance(reply.output, dict)
            return USUAL_OUTPUTS["http"] | reply.output if is_partial else reply.output
        if (function := self._function(call)) is not None:
            from mendflow.testing.python_steps import perform

            call.mocked = True
            return perform(function, params, context)
        if step.function is not None and not step.pointer:
            from mendflow.testing.python_steps import made_up_result

            return made_up_result(step.function)
        assumed = self._assumed.get((call.workflow, step.id))
        if step.action == "signal":
            try:
                output = await self._sandbox.actions.resolve(step)(params, context)
                call.mocked = True
                return output
            except Failed as failed:  # a run that is not one of the test's own lies outside, like a service
                if failed.failure.details != {"code": "NOT_FOUND"}:
                    raise
        if step.action not in _HARMLESS:
            usual = USUAL_OUTPUTS.get(step.action)
            return usual | assumed if usual and isinstance(assumed, dict) else usual if assumed is None else assumed
        call.mocked = True
        output = await self._sandbox.actions.resolve(step)(params, context)
        return assumed if assumed is not None and output in (None, []) else output

    def _as_raised(self, call: ActionCall, error: Failure) -> Failure:
        if (body := self._sandbox.workflow_of(call.run).body) is None:
            return as_raised_by(call.step, error)
        from mendflow.testing.python_steps import as_its_class

        near = filter(None, (self._sandbox.actions.body(body), call.step.function))
        return as_its_class(as_raised_by(call.step, error), *near)

    def _function(self, call: ActionCall) -> Function | None:
        """What the test has to run for this call: its mock in Python, or the step's own function."""
        case = self._case
        mock = next((case.functions[name] for name in call.names if name in case.functions), None)
        is_real = case.real if isinstance(case.real, bool) else any(name in case.real for name in call.names)
        if mock is None and not is_real:
            return None
        from mendflow.code.targets import callee_of
        from mendflow.testing.python_steps import standing_in

        try:
            real = self._sandbox.actions.function_of(call.step)
        except Unavailable as error:
            if mock is None:
                raise Failed(Failure("DataError", str(error))) from None
            real = None
        return standing_in(mock, real) if mock is not None else real and callee_of(real.function)

    def _reply(self, call: ActionCall) -> Reply:
        for fault in self._faults:
            if fault.at in call.names and self._used[fault] < fault.times:
                self._used[fault] += 1
                return fault.reply
        for name in call.names:
            if name in self._case.functions:
                break
            if replies := self._case.mocks.get(name):
                self._used[name] += 1
                return replies[min(self._used[name], len(replies)) - 1]
        return Reply(as_usual=True)


async def _take(seconds: float, step: Action, context: Context) -> None:
    """A call that is only slow keeps up its heartbeat."""
    if seconds == math.inf:
        await asyncio.Event().wait()
    while seconds > 0:
        await asyncio.sleep(nap := min(seconds, (step.timeout.heartbeat or math.inf) / 2))
        context.heartbeat(context.last_heartbeat)
        seconds -= nap


def _accepted(error: Failure, params: Json, context: Context) -> Json:
    """The reply in the error, if `http` would take it. Otherwise it raises what `http` would."""
    status = error.details.get("status") if isinstance(error.details, dict) else None
    if isinstance(status, int) and isinstance(params, dict):
        accepted = params.get("accept") or []
        accepted = accepted if isinstance(accepted, list) else [accepted]
        if sends_key("http", params) and is_still_at_work(status, accepted, context):
            raise Failed(error.but(retryable=True))
        if status in accepted:
            return error.details
    raise Failed(error)
