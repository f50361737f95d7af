"""`@workflow` and `@step`."""

import asyncio
import contextlib
import functools
import inspect
import re
from collections import Counter
from collections.abc import Callable, Coroutine, Mapping, Sequence
from datetime import timedelta
from types import FunctionType, MethodType
from typing import Any, Concatenate, Generic, Literal, ParamSpec, Protocol, Self, TypedDict, TypeVar, Unpack, overload
from weakref import WeakKeyDictionary

from mendflow.actions.python.named import Decorated, reference_of
from mendflow.base import context
from mendflow.base.json_forms import is_json
from mendflow.base.values import Json
from mendflow.code import arguments
from mendflow.code.awaitable import BodyCall
from mendflow.code.inputs import close_records, takes_foreign_input
from mendflow.code.loop import BodyLoop
from mendflow.code.replay import Replay, current
from mendflow.code.targets import Callee, Target, callee_of, in_seconds, signature_of
from mendflow.definition.declared import EACH

P = ParamSpec("P")
Q = ParamSpec("Q")
R = TypeVar("R", covariant=True)
T = TypeVar("T")
Duration = str | float | timedelta

_closures: WeakKeyDictionary[FunctionType, str] = WeakKeyDictionary()  # the mark of each that is an undo or a verify
_alike: Counter[tuple[str, str]] = Counter()


class CallKeys(TypedDict, total=False):
    """The keys that a child call and a step share. They mean what they do in a file."""

    id: str
    name: str
    retry: int | Mapping[str, Json]
    timeout: Duration | Mapping[str, Duration]
    undo: Callable[..., object]


class StepKeys(CallKeys, total=False):
    """The keys of a step."""

    idempotent: bool
    isolate: bool
    cost: float
    verify: Callable[..., object] | Mapping[str, object]


class WorkflowKeys(TypedDict, total=False):
    """The keys of a workflow, which mean what they do in a file."""

    id: str
    name: str
    description: str
    triggers: Sequence[Mapping[str, Json]]
    defaults: Mapping[str, Json]
    on_failure: Literal["stop", "rollback"]
    timeout: Duration
    error_workflow: "str | WorkflowFunction[..., object]"
    auto_commit: bool
    enabled: bool
    expect_success_every: Duration
    concurrency: int | Mapping[str, Json]
    sequential: bool | Mapping[str, Json]
    debounce: Mapping[str, Duration]
    pause_after_failures: int
    confidential: bool
    labels: Mapping[str, str]


class StepFunction(Decorated, Generic[P, R]):
    """A function or an action as a step. In a body, await its call. `fn` is the plain function."""

    def __init__(self, target: Callable[..., object] | str, keys: StepKeys) -> None:
        if isinstance(target, StepFunction):
            keys = {**target.keys, **keys}
            target = target.action or target.fn
        self.keys: StepKeys = keys
        self.action: str | None = target if isinstance(target, str) else None
        if not isinstance(target, str):
            functools.update_wrapper(self, target, updated=())
            self.fn = target
        self._callee = callee = None if self.action else callee_of(self.fn)
        name = self.action or getattr(target, "__name__", type(target).__name__)
        declaration = _declaration({"action": self.action or reference_of(self.fn)}, self.keys)
        convert = None if callee is None else callee.signature.result.rebuilt
        if callee is not None:
            _check_companions(name, callee, self.keys)
        self._declaration = declaration
        self.target = Target(_id(self.keys.get("id"), name), declaration, callee, convert)
        # An undo or a verify gets the step's arguments, also those that a call leaves at their default.
        wanted = {
            name
            for key in ("undo", "verify")
            for name in declaration.get(key, {}).get("takes", {}).get("arguments", ())
        }
        self._passed_on = (
            {name: value for name, value in callee.parameters.defaults.items() if name in wanted} if callee else {}
        )

    @overload
    def __get__(self, instance: None, owner: type, /) -> Self: ...
    @overload
    def __get__(self: "StepFunction[Concatenate[T, Q], R]", instance: T, owner: type, /) -> "StepFunction[Q, R]": ...
    @overload
    def __get__(self, instance: object, owner: type, /) -> Self: ...
    def __get__(self, instance: object, owner: type, /) -> object:
        """A method gets its object, which is no argument and so is not stored."""
        home = self.fn.__qualname__.rpartition(".")[0] if isinstance(getattr(self, "fn", None), FunctionType) else None
        if instance is None or all(base.__qualname__ != home for base in owner.__mro__):
            return self
        if self.keys.get("isolate"):
            raise TypeError(f"The step {self.target.id} is a method, and `isolate` cannot send its object to a process")
        return StepFunction(MethodType(self.fn, instance), self.keys)

    def defaults(self) -> dict[str, Json]:
        keys = {key: value for key, value in in_seconds(self._declaration).items() if key != "action"}
        for key in keys.keys() & {"undo", "verify"}:
            keys[key]["takes"]["defaults"] = arguments.copied(self._passed_on, self.target.id)
        return keys

    def __call__(self, *args: P.args, **named: P.kwargs) -> Coroutine[object, None, R]:
        loop = asyncio._get_running_loop()
        if type(loop) is not BodyLoop:
            return self._call_plainly(loop is not None, args, named)
        replay: Replay = loop.owner  # type: ignore[assignment]
        if self._callee is None:
            if args:
                raise TypeError(f"The action {self.action} takes its parameters by name")
            return BodyCall(replay, self.target, arguments.copied(named, self.target.id), arguments.digest(named))
        parameters = self._callee.parameters
        bound = parameters.bind(args, named)
        if not parameters.defaults and (digest := arguments.digest_of_scalars(bound)):
            return BodyCall(replay, self.target, bound, digest)
        copied = arguments.copied(self._passed_on | bound, self.target.id, self._callee.signature.stored)
        return BodyCall(replay, self.target, copied, arguments.digest(bound, parameters.defaults))

    def _call_plainly(
        self, is_awaited: bool, args: tuple[object, ...], named: dict[str, object]
    ) -> Coroutine[object, None, R]:
        if context.current.get(None) is None or self.action is not None:
            remedy = "" if self.action else f"; `{self.target.id}.fn(...)` calls the plain function"
            raise RuntimeError(f"The step {self.target.id} can be called only in the body of a workflow{remedy}")
        result: Any = self.fn(*args, **named)
        if is_awaited and not inspect.isawaitable(result):
            return _at_once(result)
        return result  # type: ignore[no-any-return]


async def _at_once(result: T) -> T:
    return result


class WorkflowFunction(Decorated, Generic[P, R]):
    """An `async def` as a workflow. Start it through an engine, or from a body with `mendflow.call`."""

    def __init__(self, function: Callable[P, Coroutine[object, None, R]], keys: WorkflowKeys) -> None:
        if not inspect.iscoroutinefunction(function):
            raise TypeError(f"The workflow {function.__name__} must be an `async def`")
        if len(inspect.signature(function).parameters) > 1:
            raise TypeError(f"The workflow {function.__name__} may have one parameter, its input")
        functools.update_wrapper(self, function, updated=())
        self.fn, self.keys = function, keys
        self.id = keys.get("id", function.__name__)
        self.reference = reference_of(function, self.id)

    def document(self) -> dict[str, Json]:
        """The workflow as a file would have it, with `body` in place of `steps`. Its code is no part of that."""
        written = {key: getattr(value, "id", value) for key, value in self.keys.items() if key != "id"}
        schema = callee_of(self.fn).signature.schema()
        input = next(iter(schema["properties"].values()), None)
        if not takes_foreign_input(written):
            close_records(callee_of(self.fn), schema)
        written |= {"input": input | {key: schema[key] for key in schema.keys() & {"$defs"}}} if input else {}
        document: dict[str, Json] = in_seconds(written) | {"body": self.reference}
        return document

    def __call__(self, *args: P.args, **named: P.kwargs) -> Coroutine[object, None, R]:
        raise RuntimeError(
            f"The workflow {self.id} is started with `engine.run({self.id}, input)`, or from another with "
            f"`await mendflow.call({self.id}, input)`"
        )


class _StepDecorator(Protocol):
    @overload
    def __call__(self, target: Callable[P, Coroutine[object, None, T]], /) -> StepFunction[P, T]: ...
    @overload
    def __call__(self, target: Callable[P, T], /) -> StepFunction[P, T]: ...


@overload
def step(target: str, /, **keys: Unpack[StepKeys]) -> StepFunction[..., Json]: ...
@overload
def step(target: Callable[P, Coroutine[object, None, T]], /, **keys: Unpack[StepKeys]) -> StepFunction[P, T]: ...
@overload
def step(target: Callable[P, T], /, **keys: Unpack[StepKeys]) -> StepFunction[P, T]: ...
@overload
def step(**keys: Unpack[StepKeys]) -> _StepDecorator: ...
def step(target: Callable[..., object] | str | None = None, /, **keys: Unpack[StepKeys]) -> object:
    """Makes a function a step, which a workflow's body awaits. Its outcome is recorded, so no replay repeats it.

    Write `@mendflow.step`, `@mendflow.step(retry=3)` or `mendflow.step(function, retry=3)`. The arguments and the
    result must have a JSON form. The step's `fn` is the plain function.

    Args:
        target: A `def`, an `async def`, or the name of an action, such as `"http"`.

    Keyword Args:
        retry (int | dict): The number of attempts, or a map as in a workflow file. By default there is one attempt.
        timeout (str | float | timedelta | dict): The limit of one attempt, an hour by default, or a map with
            `attempt`, `heartbeat`, `queue` and `total`.
        idempotent (bool): Says that the step may be repeated when nobody knows whether it took effect.
        verify (Callable | dict): A function that finds out whether it took effect. It gets the step's arguments that
            it names, and returns the step's result, or something false if nothing happened. It is called 10 seconds
            after the attempt, or as `{"steps": function, "after": DURATION}` says.
        undo (Callable): A function that takes the step back in a rollback. It gets the step's result, and then the
            step's arguments that it names.
        isolate (bool): Runs each attempt in a process of its own, which a timeout kills.
        cost (float): What an attempt counts towards `limits.monthly_cost`, 1 by default.
        id (str): The name under which its calls are recorded, by default the function's.
        name (str): A label for people.
    """
    if target is None:
        return lambda target: StepFunction(target, keys)
    # What a body binds is an argument like any other, by which a replay knows the call.
    is_in_body = isinstance(asyncio._get_running_loop(), BodyLoop)
    if is_in_body and type(target) is functools.partial and is_json([*target.args, target.keywords]):
        return functools.partial(StepFunction(target.func, keys), *target.args, **target.keywords)
    return StepFunction(target, keys)


@overload
def workflow(function: Callable[P, Coroutine[object, None, T]], /) -> WorkflowFunction[P, T]: ...
@overload
def workflow(
    **keys: Unpack[WorkflowKeys],
) -> Callable[[Callable[P, Coroutine[object, None, T]]], WorkflowFunction[P, T]]: ...
def workflow(
    function: Callable[..., Coroutine[object, None, object]] | None = None, /, **keys: Unpack[WorkflowKeys]
) -> object:
    """Makes an `async def` a workflow. Its one parameter is the run's input, and it returns the run's output.

    The function is the workflow's body. It runs again from its first line after a crash or a long wait, so it must do
    all its work in steps, and decide only from its input and their results.

    Args:
        **keys: The keys of a workflow file, such as `triggers`, `on_failure`, `timeout`, `error_workflow`,
            `concurrency` and `labels`. `id` replaces the function's name as the workflow's id.
    """
    return (lambda function: WorkflowFunction(function, keys)) if function is None else WorkflowFunction(function, keys)


def call_target(workflow: WorkflowFunction[..., object] | str, wait: bool, keys: CallKeys) -> Target:
    """What a body's call of a child workflow is."""
    id = workflow if isinstance(workflow, str) else workflow.id
    convert = None if isinstance(workflow, str) or not wait else callee_of(workflow.fn).signature.result.rebuilt
    return Target(_id(keys.get("id"), id), _declaration({"call": id, "wait": wait}, keys), None, convert)


def _id(given: str | None, name: str) -> str:
    if given is not None and (not re.fullmatch(r"[A-Za-z_][\w-]*", given) or given == EACH):
        raise ValueError(f"A step's id has letters, digits, `_` and `-`, and is not `each`; {given!r} will not do")
    id = given or re.sub(r"[^\w-]", "", name.rpartition(":")[2].rpartition(".")[2]) or "step"
    return f"{id}_" if id == EACH else id


def _declaration(kind: dict[str, Json], keys: Mapping[str, Any]) -> dict[str, Json]:
    declaration = kind | {key: value for key, value in keys.items() if key != "id" and value is not None}
    if "undo" in declaration:
        declaration["undo"] = _companion(declaration["undo"], "undo")
    if (verify := declaration.get("verify")) is not None:
        more = dict(verify) if isinstance(verify, Mapping) else {"steps": verify}
        declaration["verify"] = _companion(more.pop("steps", None), "verify") | more
    return declaration


def _check_companions(name: str, callee: Callee, keys: Mapping[str, Any]) -> None:
    """An `undo` or a `verify` that cannot be called would show only when it is needed."""
    for key in keys.keys() & {"undo", "verify"}:
        if (given := keys[key]["steps"] if isinstance(keys[key], Mapping) else keys[key]) is None:
            continue
        function = given.fn if isinstance(given, StepFunction) else given
        first = list(signature_of(function).parameters)[:1]
        supplied = {*callee.names.known, *(first if key == "undo" else ["error"])}
        if not callee.names.takes_any and (missing := sorted(callee_of(function).names.required - supplied)):
            rule = "the step's result and then" if key == "undo" else "`error` and"
            raise TypeError(
                f"The `{key}` of {name} needs `{missing[0]}`, which is no parameter of {name}; "
                f"it gets {rule} the step's arguments by name"
            )


def _companion(given: object, key: str) -> dict[str, Json]:
    """An `undo` or a `verify` as one action, with the names of the parameters that it takes."""
    keys = dict(given.keys) if isinstance(given, StepFunction) else {}
    function = getattr(given, "fn", None) if isinstance(given, StepFunction) else given
    if not callable(function) or getattr(function, "__name__", "<").startswith("<") or inspect.ismethod(function):
        raise TypeError(f"`{key}` must be a named function, or a step of one, so that another process can find it")
    parameters = signature_of(function).parameters.values()
    names = [each.name for each in parameters if each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL)]
    takes: dict[str, Json] = {}
    if key == "undo" and names:
        takes["result"] = names.pop(0)
    elif "error" in names:
        takes["error"] = True
    if not any(each.kind is each.VAR_KEYWORD for each in parameters):
        takes["arguments"] = names
    policy = {name: value for name, value in keys.items() if name not in ("undo", "verify")}
    return policy | {"action": _reference_of_companion(function, key), "takes": takes}


def _reference_of_companion(function: Callable[..., object], key: str) -> str:
    """Functions that one factory has made have one name, so theirs also says what each has captured."""
    if not isinstance(function, FunctionType) or not function.__closure__ or "<" not in function.__qualname__:
        return reference_of(function)
    if function not in _closures:
        loop = asyncio._get_running_loop()
        body = str(current().workflow.body) if isinstance(loop, BodyLoop) else ""
        if body and function.__qualname__.startswith(f"{body.partition(':')[2].partition('#')[0]}.<locals>"):
            raise TypeError(f"`{key}` runs without the body, so {function.__name__} cannot use the body's variables")
        captured = []
        for cell in function.__closure__:
            with contextlib.suppress(ValueError):  # it is not assigned yet
                captured += [cell.cell_contents] * isinstance(cell.cell_contents, str | int)
        mark = arguments.digest(captured)[:8]
        _alike[function.__qualname__, mark] += 1
        _closures[function] = f"{mark}-{_alike[function.__qualname__, mark]}"
    return reference_of(function, _closures[function])
