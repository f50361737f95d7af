"""Finds what an action's name stands for."""

import asyncio
from collections.abc import Awaitable, Iterable, Iterator
from functools import cached_property
from pathlib import Path

from mendflow.actions import log_capture
from mendflow.actions.builtin import BUILT_INS, BuiltIn, built_in
from mendflow.actions.connections import queue_for
from mendflow.actions.parameters import ParameterNames
from mendflow.actions.python import Function, Functions
from mendflow.actions.python.exits import contain_exits
from mendflow.actions.python.hooks import Lifespan
from mendflow.actions.services import Executor, Services
from mendflow.actions.toolkit import Toolkit
from mendflow.base.context import Context
from mendflow.base.errors import Unavailable
from mendflow.base.semaphore import Semaphore
from mendflow.base.values import Json
from mendflow.definition.placeholders import is_placeholder, unfilled_message
from mendflow.definition.settings import Channel, Hook, Settings
from mendflow.definition.tree import Action

EXEC = "mendflow exec"  # not a name that a file may give an action
_WEBHOOK = ParameterNames("webhook", frozenset(("url", "secret", "headers")), frozenset(("url",)))

_Usage = tuple[str, frozenset[str]]  # an action, and the names of the parameters that a step gives it


class Actions:
    """The actions of one project."""

    def __init__(self, folder: Path | None, services: Services) -> None:
        self._folder = folder and folder.resolve()
        self._functions = Functions(self._folder)
        self.modules = self._functions.modules  # `modules.load(name)` imports one of the project's
        self.step_keys = self._functions.step_keys
        self.module = self._functions.module
        self._executors: dict[tuple[str, bool] | Function, Executor] = {}
        self._passed: dict[_Usage, Function] = {}  # what checks have found since the last reload
        self._last_good: dict[_Usage, Function] = {}  # what they found before it, and have not found since
        self._lost: set[_Usage] = set()  # those of them that are known to fail the check now
        self.toolkit = Toolkit(self._folder, services)
        self._settings = Settings()
        self._lifespan = Lifespan()
        self._threads = Semaphore(self._settings.limits.threads)
        self._resolved: dict[str, Function] = {}  # by the action's name

    def configure(self, settings: Settings) -> None:
        """Takes up the project's `lifespan`, `around_step` and `limits.threads`."""
        if settings.limits.threads != self._settings.limits.threads:
            self._threads = Semaphore(settings.limits.threads)
        self._settings, self._functions.lifespan = settings, settings.lifespan
        self._executors.clear()

    @property
    def lifespan_failure(self) -> str | None:
        """Why the last try to enter the `lifespan` failed, if it did."""
        return self._lifespan.failure

    def enter_lifespan(self) -> asyncio.Future[None] | None:
        """Tries to enter the `lifespan`, if there is one and it is not entered. The future says when that is over."""
        if (name := self._settings.lifespan) is None:
            return None
        return self._lifespan.enter(lambda: self._functions.load(name))

    def connections(self, step: Action, params: Json) -> Semaphore | None:
        """What an attempt of this resolved step queues for: a thread for a plain `def`, or a built-in's connection."""
        function = step.function or self._resolved.get(step.action)
        return queue_for(step.action, params) if function is None else None if function.is_async else self._threads

    def resolve(self, step: Action) -> Executor:
        """Raises `Unavailable` if the action cannot be found here."""
        if self._lifespan.failure and self._settings.lifespan and step.action not in (*BUILT_INS, EXEC):
            raise Unavailable(self._lifespan.failure)
        if (function := step.function) is not None:
            return self._executors.get(function) or self._executors.setdefault(function, self._capturing(function))
        if self._last_good and not step.isolate and (kept := self._kept_for(step)):
            return self._capturing(kept)
        return self._executors.get((step.action, step.isolate)) or self.executor(step.action, step.isolate)

    def body(self, reference: str) -> Function:
        """The function of a workflow in Python. Raises `Unavailable` if it cannot be found here."""
        self.modules.show()
        if self._functions.may_be_mended(reference):
            self.reload()
        return self._last_good.get((reference, frozenset())) or self._functions.find(reference)

    def keep_body(self, reference: str) -> None:
        """Notes a workflow's function as good. `body` gives it after a reload too, until it is found anew."""
        self._passed[usage := (reference, frozenset[str]())] = self._functions.find(reference)
        self._last_good.pop(usage, None)

    def _kept_for(self, step: Action) -> Function | None:
        """The last good function, if an edit has left none that fits the step."""
        if (usage := _usage(step)) in self._last_good and usage not in self._lost and self.mistakes(step):
            self._lost.add(usage)
        return self._last_good.get(usage)

    def executor(self, name: str, isolate: bool = False) -> Executor:
        found = self._find(name)
        if isinstance(found, BuiltIn):
            executor = found.executor(self.toolkit)
        elif isolate:
            from mendflow.actions.python.isolation import isolated

            executor = isolated(name, self._folder, self.toolkit.services, self.toolkit.forks, self._settings)
        else:
            executor = self._capturing(found)
        self._executors[name, isolate] = executor
        if isinstance(found, Function):
            self._resolved[name] = found
        return executor

    def _capturing(self, function: Function) -> Executor:
        """Performs the function in this process, and keeps what it logs with its attempt."""
        around = self._functions.load(name) if (name := self._settings.around_step) else None
        vault = self.toolkit.services.vault

        def execute(params: Json, context: Context) -> Awaitable[Json]:
            self.modules.show()
            log_capture.start(vault)
            contain_exits(self._loop)
            return function.execute(params, context, around)

        return execute

    @cached_property
    def _loop(self) -> asyncio.AbstractEventLoop:
        """The one that all attempts run on. Asking asyncio costs a system call."""
        return asyncio.get_running_loop()

    def destination(self, step: Action, params: Json) -> str | None:
        """The host that the step will call, with the port unless that is the scheme's own."""
        if step.action not in BUILT_INS:
            return None
        return built_in(step.action).destination(params)

    def mistakes(self, step: Action | Channel | Hook) -> Iterable[str]:
        if isinstance(step, Hook):
            try:
                self._functions.load(step.action)
            except Unavailable as error:
                return [str(error)]
            return []
        if isinstance(step, Channel):
            return list(_channel_mistakes(step.action, step.params.source))
        try:
            found = self._find(step.action)
        except Unavailable as error:
            return [str(error)]
        given = step.params.source or {}
        mistakes = list(found.names.mistakes(given)) if isinstance(given, dict) else []
        if isinstance(found, Function) and not mistakes:
            self._passed[usage := _usage(step)] = found
            self._last_good.pop(usage, None)
        return mistakes

    def function_of(self, step: Action) -> Function | None:
        """None for a built-in action. Raises `Unavailable` if it cannot be found here."""
        found = step.function or self._find(step.action)
        return found if isinstance(found, Function) else None

    def schemas(self) -> dict[str, dict[str, Json]]:
        return {name: built_in(name).schema() for name in BUILT_INS}

    def schema_of(self, name: str) -> dict[str, Json]:
        """The JSON Schema of an action's parameters. Raises `Unavailable` if it cannot be found here."""
        return self._find(name).schema()

    def reload(self) -> None:
        """Edited modules are imported anew when next needed. Attempts in flight keep the old code."""
        self._functions.forget()
        self._last_good |= self._passed
        self._passed, self._lost = {}, set()
        self._executors.clear()

    def drop_last_good(self) -> None:
        """Until this is called, a step whose function a reload has spoilt is performed with the code from before."""
        self._last_good.clear()

    def reload_if_changed(self) -> None:
        if self._functions.changed():
            self.reload()

    async def close(self) -> None:
        await self._lifespan.leave()
        log_capture.stop(self.toolkit.services.vault)
        await self.toolkit.close()
        self.modules.close()

    def _find(self, name: str) -> BuiltIn | Function:
        if name in BUILT_INS:
            return built_in(name)
        if name == EXEC:
            return built_in("exec")
        if is_placeholder(name):
            raise Unavailable(unfilled_message(name))
        if self._functions.may_be_mended(name):
            self.reload()
        return self._functions.find(name, BUILT_INS)


def _usage(step: Action) -> _Usage:
    return step.action, frozenset(step.params.source if isinstance(step.params.source, dict) else ())


def _channel_mistakes(kind: str, given: dict[str, Json]) -> Iterator[str]:
    """A messenger gets its `text` from the notification."""
    yield from _WEBHOOK.mistakes(given) if kind == "webhook" else built_in(kind).names.mistakes(given | {"text": ""})
    if kind == "slack" and "webhook" not in given and not given.keys() >= {"token", "channel"}:
        yield "slack needs either a webhook, or a token and a channel"
