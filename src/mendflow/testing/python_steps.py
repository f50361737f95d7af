"""What a test needs for Python functions: results of their types, their own exceptions, and functions as mocks."""

import asyncio
import contextvars
import functools
import inspect
import re
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from mendflow.actions.python import Function, named
from mendflow.actions.python.exits import contain_exits
from mendflow.base.context import Context
from mendflow.base.errors import Failure
from mendflow.base.values import Json
from mendflow.code.targets import Callee, signature_of
from mendflow.definition.compile import short_name
from mendflow.definition.project import Project
from mendflow.testing.assumptions import meeting


def made_up_result(function: Function) -> Json:
    """A value that fits the return annotation, without which the body could not go on. Null if there is none."""
    schema = function.signature.result_schema()
    return meeting(schema) if schema else None


def as_its_class(error: Failure, *near: Function) -> Failure:
    """A mock names an error's type, and a body catches a class. One that these functions can see comes first."""
    scopes = (getattr(inspect.unwrap(each.function), "__globals__", {}) for each in near)
    seen: list[type] = [found for scope in scopes if isinstance(found := scope.get(error.type), type)]
    kinds: list[type] = [*seen, *_subclasses(Exception)]
    kind = {each.__name__: each for each in reversed(kinds)}.get(error.type)
    if kind is None or error.kind != "application" or (not seen and not error.from_code):
        return error
    classes = kind.__mro__[:-2]
    raised = {"classes": [f"{each.__module__}:{each.__qualname__}" for each in classes]}
    return error.but(raised=raised, bases=(*error.bases, *(each.__name__ for each in classes[1:-1])))


def _subclasses(kind: type[Exception]) -> Iterator[type]:
    for each in kind.__subclasses__():
        yield each
        yield from _subclasses(each)


def standing_in(mock: Callable[..., object] | BaseException, real: Function | None) -> Function:
    """The mock gets those of the step's arguments that it names, with the types that the real function has."""

    def call(**arguments: object) -> object:
        if isinstance(mock, BaseException):
            raise mock
        if isinstance(mock, type) and issubclass(mock, BaseException):
            raise mock
        parameters = signature_of(mock).parameters
        takes_any = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
        return mock(**{name: value for name, value in arguments.items() if takes_any or name in parameters})

    if real is not None:
        functools.update_wrapper(call, real.function, assigned=("__annotations__",), updated=())
    return Callee(call)


def perform(function: Function, params: Json, context: Context) -> object:
    """On a real event loop, while the virtual one stands still; else its clock would run out the step's timeout."""

    async def work() -> object:
        contain_exits(asyncio.get_running_loop())
        return await function.execute(params, context)

    with ThreadPoolExecutor(1) as thread:
        return thread.submit(contextvars.copy_context().run, asyncio.run, work()).result()


def words_of(project: Project) -> set[str]:
    """All that might be the id of a step in Python. Only a run shows which are, but a slip is in none of these."""
    words = set(map(short_name, named.references()))
    for file in {project.files[id] for id, workflow in project.workflows.items() if workflow.body}:
        with suppress(OSError):
            words.update(re.findall(r"[\w-]+", ((project.folder or Path()) / file).read_text(errors="replace")))
    return words
