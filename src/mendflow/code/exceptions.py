"""What a failed call raises into a body. It is built from the record, so it is the same before and after a crash."""

import builtins
import contextlib
import sys
from collections.abc import Callable, Iterator
from functools import lru_cache, reduce
from importlib import import_module
from types import MemberDescriptorType

from mendflow.api import views
from mendflow.base.errors import Failure
from mendflow.base.json_forms import is_json
from mendflow.base.values import Json, decode, encode

_SUBJECTS = ("obj", "object")  # all that an `AttributeError` or a `UnicodeError` was about
_LARGEST_ATTRIBUTE = 64_000
_MOST_MEMBERS = 20


class StepFailed(Exception):
    """Raised in a body when a step has failed and has no attempt left.

    It is also an instance of the class that the step raised, if that class can be imported, so `except` can name it.
    """

    _failure: Failure

    def __str__(self) -> str:
        return self._failure.message

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._failure.message!r})"

    def __getattr__(self, name: str) -> object:
        kept = "" if name.startswith("_") else ": it was not kept, as only attributes with a JSON form outlive a step"
        raise AttributeError(f"This {type(self).__name__} has no {name!r}{kept}")


class InDoubt(BaseException):
    """Raised in a body when nobody knows whether a step took effect, as after a timeout or a crash.

    `except Exception` does not catch it, so that a retry loop cannot repeat the step by accident. Unless the body calls
    `accept`, the run fails and a person says what happened.
    """

    def __init__(self, failure: Failure, accept: Callable[[], None]) -> None:
        super().__init__(failure.message)
        self._failure, self._accept = failure, accept

    def accept(self) -> None:
        """Ends the doubt: the workflow goes on as if the action had no effect, and may call it again."""
        self._accept()


def error_of(exception: BaseException) -> views.Error:
    """The error that a call raised, with its type, details, path and idempotency key."""
    return views.Error.of(failure_of(exception))


def failure_of(exception: BaseException) -> Failure:
    """The exception as an error of the run. A group stands for its first member."""
    if isinstance(exception, StepFailed | InDoubt):
        return exception._failure
    if isinstance(exception, BaseExceptionGroup):
        return failure_of(exception.exceptions[0])
    failure, cause = Failure.of(exception).but(from_code=True, outcome_unknown=False), exception.__cause__
    return failure.but(cause=cause._failure) if isinstance(cause, StepFailed | InDoubt) else failure


def chain(exception: BaseException | None) -> Iterator[BaseException]:
    """The exception and all that led to it: its cause, its context, and a group's members."""
    seen, left = set(), [exception]
    for each in left:
        if each is not None and id(each) not in seen:
            seen.add(id(each))
            yield each
            members = each.exceptions if isinstance(each, BaseExceptionGroup) else ()
            left += [*members, each.__cause__, each.__context__]


def description(exception: BaseException) -> Json:
    """What `rebuilt` needs beside the error itself."""
    classes = [f"{kind.__module__}:{kind.__qualname__}" for kind in type(exception).__mro__[:-2]]
    attributes = {name: getattr(exception, name, None) for name in ("args", *_slots(type(exception)))}
    kept = {}
    for name, value in (attributes | vars(exception)).items():
        with contextlib.suppress(Exception):
            if _has_json_form(value) and len(data := encode(value)) <= _LARGEST_ATTRIBUTE:
                kept[name] = decode(data)
    members = exception.exceptions[:_MOST_MEMBERS] if isinstance(exception, BaseExceptionGroup) else ()
    described = [{"message": Failure.of(member).message} | description(member) for member in members]
    return {"classes": classes, "attributes": kept} | ({"members": described} if described else {})


def _slots(kind: type) -> list[str]:
    """The attributes that `vars` lacks: those in `__slots__`, and those that built-in classes keep in C."""
    found = (name for base in kind.__mro__ for name, each in vars(base).items() if type(each) is MemberDescriptorType)
    return [name for name in found if not name.startswith("__") and name not in _SUBJECTS]


def _has_json_form(value: object) -> bool:
    if isinstance(value, dict):
        return all(isinstance(key, str) and _has_json_form(part) for key, part in value.items())
    return all(map(_has_json_form, value)) if isinstance(value, list | tuple) else is_json(value)


def rebuilt(failure: Failure) -> StepFailed:
    """The exception for a step's error. One that no Python function raised gets the built-in class of its type."""
    raised = failure.raised or {"classes": [f"builtins:{name}" for name in (failure.type, *failure.bases)]}
    members = [rebuilt(failure.but(message=each["message"], raised=each)) for each in raised.get("members", ())]
    made = next(filter(None, (_instance(name, failure, members) for name in raised["classes"])), None)
    made = StepFailed() if made is None else made
    for name, value in decode(encode(raised.get("attributes", {}))).items():
        with contextlib.suppress(AttributeError, TypeError):
            object.__setattr__(made, name, tuple(value) if name == "args" else value)
    object.__setattr__(made, "_failure", failure)
    return made


def _instance(name: str, failure: Failure, members: list[StepFailed]) -> StepFailed | None:
    """Its own constructor is never called, since that may take anything."""
    try:
        kind = _joined(_class(name))
        built_in = next(base for base in kind.__mro__ if getattr(builtins, base.__name__, None) is base)
        made: StepFailed = built_in.__new__(kind, *((failure.message, members) if members else (failure.message,)))
    except Exception:
        return None
    return made


def _class(name: str) -> type:
    module, _, path = name.partition(":")
    found = reduce(getattr, path.split("."), sys.modules.get(module) or import_module(module))
    # A future cannot carry a StopIteration.
    if not isinstance(found, type) or not issubclass(found, Exception) or issubclass(found, StopIteration):
        raise TypeError(name)
    return found


@lru_cache(maxsize=256)
def _joined(kind: type) -> type[StepFailed]:
    if kind is Exception:
        return StepFailed
    own = {"__module__": kind.__module__, "__setattr__": object.__setattr__, "__bool__": lambda _: True}
    return type(kind.__name__, (StepFailed, kind), own)
