"""Finds a Python function by an action's name, and calls it."""

import asyncio
import inspect
import sys
from collections.abc import Callable, Iterable
from functools import partial, reduce
from pathlib import Path
from types import ModuleType
from typing import Any

from mendflow.actions import given_secrets
from mendflow.actions.failures import suggestion
from mendflow.actions.python.arguments import Signature
from mendflow.actions.python.hooks import Around, manager_from
from mendflow.actions.python.modules import Modules
from mendflow.actions.python.named import Decorated, known
from mendflow.actions.threads import in_thread
from mendflow.base import bulky
from mendflow.base.context import Context
from mendflow.base.errors import Failed, Failure, Unavailable
from mendflow.base.json_forms import is_small_json
from mendflow.base.values import Json


class Function:
    def __init__(self, name: str, function: Callable[..., Any]) -> None:
        self.function = function
        self.is_async = inspect.iscoroutinefunction(function)
        self.signature = Signature(name, function)
        self.names = self.signature.names

    async def execute(self, params: Json, context: Context, around: Callable[[], object] | None = None) -> object:
        """Makes one attempt. `around` is the function that `around_step` names."""
        bind, result = self.signature.bind, self.signature.result
        try:
            call = partial(self.function, **(await bulky.aside(bind, params) if bulky.held else bind(params)))
            value = await (self._awaited(call, around) if self.is_async else self._threaded(call, context, around))
            context.gave_little = result.choice is None and is_small_json(value)
            output = value if context.gave_little else await bulky.aside(result.stored, value)
        except Failed as error:
            if (failure := self.restated(error, context)) is error.failure:
                raise
            raise Failed(failure) from None
        if context._secrets:
            given_secrets.guard(context._secrets, context._vault, output)
        return output

    def restated(self, failed: Failed, context: Context) -> Failure:
        """An attempt's error as it is recorded, without the secrets that the attempt was given."""
        masker = given_secrets.masker(context)
        return failed.failure if masker is None else failed.failure.masked(masker.without_secrets)

    async def _awaited(self, call: Callable[[], Any], around: Callable[[], object] | None) -> object:
        try:
            return await (Around(manager_from("around_step", around)).wait(call) if around else call())
        except (Exception, SystemExit, BaseExceptionGroup) as error:
            raise self.signature.left_out(error) or _from_code(error) from None
        except asyncio.CancelledError as error:
            task = asyncio.current_task()
            if task is None or task.cancelling():
                raise
            raise _from_code(error) from None  # something that the function awaited was cancelled

    async def _threaded(self, call: Callable[[], Any], context: Context, around: Callable[[], object] | None) -> object:
        context.in_thread = True
        value = await (self._in_thread_around(call, around) if around else in_thread(self._call, call))
        context.in_thread = False
        if not hasattr(value, "__await__"):  # a plain decorator may wrap an async function
            return value
        if context.cancelled:
            raise asyncio.CancelledError
        return await self._awaited(lambda: value, around)

    async def _in_thread_around(self, call: Callable[[], Any], make: Callable[[], object]) -> Any:
        """A sync context manager is entered in the function's thread, and an async one on the event loop."""

        def begin() -> Any:
            around = Around(manager_from("around_step", make))
            return around.call(call) if around.is_sync else around

        if not isinstance(result := await in_thread(self._call, begin), Around):
            return result
        try:
            return await result.wait(partial(in_thread, _without_stop, call))
        except (Exception, SystemExit, BaseExceptionGroup) as error:
            raise self.signature.left_out(error) or _from_code(error) from None

    def _call(self, call: Callable[[], Any]) -> Any:
        try:
            return call()
        except BaseException as error:
            raise self.signature.left_out(error) or _from_code(error) from None

    def schema(self) -> dict[str, Json]:
        described = {"title": self.names.action, "description": inspect.getdoc(self.function) or ""}
        return described | self.signature.schema()


def _without_stop(call: Callable[[], Any]) -> Any:
    """A future cannot hold a `StopIteration`."""
    try:
        return call()
    except StopIteration as error:
        raise _from_code(error) from None


def _from_code(error: BaseException) -> Failed:
    return Failed(Failure.of(error).but(from_code=True))


class Functions:
    def __init__(self, folder: Path | None) -> None:
        self._folder = folder
        self.modules = Modules(folder)
        self._found: dict[str, Function] = {}
        self.step_keys: dict[str, Json] = {}  # what `@step` says of each function that was found
        self._missed: set[str] = set()
        self.lifespan: str | None = None  # its module is imported before any other
        self._imported_lifespan: str | None = None

    def find(self, name: str, built_ins: Iterable[str] = ()) -> Function:
        if name not in self._found:
            self._missed.add(name)
            reference = name if ":" in name else _entry_point(name, built_ins)
            self._found[name] = Function(name, self.load(reference))
            self.step_keys[name] = self.step_keys.get(reference)
            self._missed.remove(name)
        return self._found[name]

    def may_be_mended(self, name: str) -> bool:
        """Whether it could not be found before, and a module that is already imported was edited since."""
        return name in self._missed and self.modules.changed()

    def changed(self) -> bool:
        return self.modules.changed()

    def forget(self) -> None:
        self.modules.reload()
        self._found.clear()

    def load(self, reference: str) -> Callable[..., Any]:
        """Imports what `module:function` names. Raises `Unavailable`."""
        self._import_lifespan()
        return self._load(reference)

    def module(self, name: str) -> ModuleType:
        """Imports a module, after the lifespan's. Raises what its import does."""
        self._import_lifespan()
        return self.modules.load(name)

    def _import_lifespan(self) -> None:
        """What it imports is never imported anew, as it holds what was set up. Later modules may be."""
        if self.lifespan is not None and self.lifespan != self._imported_lifespan:
            self._load(self.lifespan, keep=True)
            self._imported_lifespan = self.lifespan

    def _load(self, reference: str, *, keep: bool = False) -> Callable[..., Any]:
        if (at_hand := known(reference)) is not None:
            return at_hand
        module_name, _, path = reference.partition(":")
        if module_name == "__main__" and not hasattr(sys.modules[module_name], path.partition(".")[0]):
            raise Unavailable(f"{path} was defined in a script, and only a script that has it can go on; run that one")
        try:
            module = self.modules.load(module_name, keep=keep)
        except (Exception, SystemExit) as error:
            raise Unavailable(f"cannot import {module_name!r}: {self._cause(module_name, error)}") from None
        try:
            function: object = reduce(getattr, path.split("."), module)
        except Exception:
            nearest = suggestion(path, (name for name, value in vars(module).items() if callable(value)))
            raise Unavailable(f"the module {module_name!r} has no function {path!r}{nearest}") from None
        self.step_keys[reference] = function.defaults() if isinstance(function, Decorated) else None
        if isinstance(function, Decorated) and hasattr(function, "fn"):
            return function.fn
        if not callable(function):
            raise Unavailable(f"{reference} is not a function but a {type(function).__name__}")
        return function

    def _cause(self, module_name: str, error: BaseException) -> str:
        cause = f"{type(error).__name__}: {error}"
        own = self.modules.frames_of(error)
        if own and not isinstance(error, SyntaxError):
            return f"{cause} ({Path(own[-1].filename).name}, line {own[-1].lineno})"
        if isinstance(error, ModuleNotFoundError) and self._folder:
            return cause + suggestion(module_name, (file.stem for file in self._folder.glob("*.py")))
        return cause


def _entry_point(name: str, built_ins: Iterable[str]) -> str:
    from importlib.metadata import entry_points

    offered = entry_points(group="mendflow.actions")
    if name not in offered.names:
        hint = suggestion(name, [*built_ins, *offered.names]) or "; a Python function is written module:function"
        raise Unavailable(f"there is no action {name!r}{hint}")
    return f"{offered[name].module}:{offered[name].attr}"
