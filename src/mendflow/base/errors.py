"""What can go wrong: in a step (`StepError`, `Failure`) or in a request (`Refused`)."""

import traceback
from collections.abc import Callable, Collection, Iterator
from operator import attrgetter
from pathlib import Path
from types import CodeType
from typing import Literal, Self

import msgspec

from mendflow.base.outcomes import exception_leaves_unknown
from mendflow.base.values import Json, decode, encode

Kind = Literal["application", "timeout", "cancelled", "terminated", "child_workflow", "nexus_operation", "server"]

_PACKAGE = str(Path(__file__).parents[1])
_LONGEST_TEXT = 64_000
_MOST_CAUSES = 20
_MOST_FORMATTED = 256
_NAME = attrgetter("__name__")

_formatted: dict[object, str] = {}  # in an outage, thousands of runs fail on the same lines


class StepError(Exception):
    """Raise this in a step to say what failed and whether trying again can help.

    Args:
        message: What went wrong, for a person to read.
        type: The name that `retry` and handlers match. By default it is the name of the exception's class.
        retryable: False if another attempt cannot help, so that `retry` makes none.
        details: JSON that handlers read as `error.details`.
        retry_after: The least number of seconds to wait before the next attempt.
        outcome_unknown: Whether the step may have taken effect. By default it is true if a timeout or a lost
            connection is among the exceptions that led to this one.
    """

    def __init__(
        self,
        message: str,
        *,
        type: str | None = None,
        retryable: bool = True,
        details: Json = None,
        retry_after: float | None = None,
        outcome_unknown: bool | None = None,
    ) -> None:
        super().__init__(message)
        self.type = type or self.__class__.__name__
        self.retryable = retryable
        self.details = details
        self.retry_after = retry_after
        self.outcome_unknown = None if outcome_unknown is None else bool(outcome_unknown)


class Failure(msgspec.Struct, omit_defaults=True):
    """An error as data: what the ladder works with and the journal stores."""

    type: str
    message: str
    kind: Kind = "application"
    retryable: bool = False
    details: Json = None
    stack: str | None = None
    step: str | None = None
    path: str | None = None
    attempts: int = 1
    outcome_unknown: bool = False
    cause: "Failure | None" = None
    bases: tuple[str, ...] = ()
    retry_after: float | None = None
    from_code: bool = False  # raised by a Python function or an expression
    idempotency_key: str | None = None  # of the action that failed
    raised: Json = None  # the exception's classes and attributes, for a workflow in Python to raise it again

    @classmethod
    def of(cls, error: BaseException, depth: int = 0) -> "Failure":
        """Converts an exception and its causes."""
        if isinstance(error, Failed):
            return error.failure
        ancestry, message = tuple(map(_NAME, type(error).__mro__[:-1])), _text(error)
        failure = cls(ancestry[0], message, retryable=True, stack=_stack(error, message), bases=ancestry)
        if isinstance(error, StepError):
            failure.type = _text(error.type)
            failure.retryable = bool(error.retryable)
            failure.details = _details(error.details)
            failure.retry_after = error.retry_after if isinstance(error.retry_after, int | float) else None
        failure.outcome_unknown = exception_leaves_unknown(error)
        if error.__cause__ is not None and depth < _MOST_CAUSES:
            failure.cause = cls.of(error.__cause__, depth + 1)
        return failure

    def chain(self) -> Iterator["Failure"]:
        """This failure and then its causes, outermost first."""
        failure: Failure | None = self
        while failure is not None:
            yield failure
            failure = failure.cause

    def matches(self, types: Collection[str]) -> bool:
        """Whether this failure or a cause has one of these types, or a base class of that name."""
        return any(name in types for link in self.chain() for name in (link.type, *link.bases))

    def but(self, **changes: object) -> Self:
        """A copy with those fields changed."""
        return msgspec.structs.replace(self, **changes)

    def masked(self, mask: Callable[[Json], Json]) -> Self:
        """This failure and its causes, with `mask` applied to all that may hold the user's data."""
        cause = self.cause and self.cause.masked(mask)
        return self.but(message=mask(self.message), details=mask(self.details), stack=mask(self.stack), cause=cause)

    def after(self, first: "Failure") -> Self:
        """This failure with `first` as its cause, and its own causes kept behind that."""
        if self.cause is not None:
            first = first.but(cause=first.cause.after(self.cause) if first.cause else self.cause)
        return self.but(cause=first)

    def public(self) -> dict[str, Json]:
        """The `error` that expressions and handlers see."""
        return {
            "type": self.type,
            "kind": self.kind,
            "message": self.message,
            "retryable": self.retryable,
            "details": self.details,
            "stack": self.stack,
            "step": self.step,
            "path": self.path,
            "attempts": self.attempts,
            "outcome_unknown": self.outcome_unknown,
            "cause": self.cause and self.cause.public(),
            "idempotency_key": self.idempotency_key,
        }


class Failed(Exception):
    """Carries a ready-made `Failure` out of an action or an expression."""

    def __init__(self, failure: Failure) -> None:
        super().__init__(failure.message)
        self.failure = failure


class Unavailable(Exception):
    """Something that a run needs is missing here. The run does not fail: it stays open and is tried again."""


class Finding(msgspec.Struct):
    """One mistake or warning, with its place where it has one."""

    message: str
    file: str | None = None
    line: int | None = None

    def __str__(self) -> str:
        place = ":".join(str(part) for part in (self.file, self.line) if part)
        return f"{place}: {self.message}" if place else self.message


class Refused(Exception):
    """A request that was not carried out, and changed nothing.

    Attributes:
        errors: The reasons. Each has a `message`, and a `file` and a `line` if it has a place.
        code: The kind of refusal, such as `NOT_FOUND`, `INVALID_INPUT` or `FAILED_PRECONDITION`.
    """

    def __init__(self, *reasons: str | Finding, code: str = "INVALID_ARGUMENT") -> None:
        self.errors = [Finding(reason) if isinstance(reason, str) else reason for reason in reasons]
        self.code = code
        super().__init__("\n".join(map(str, self.errors)))


def _text(value: object) -> str:
    try:
        text = str(value)
    except Exception:
        text = f"<unprintable {type(value).__name__}>"
    if len(text) > _LONGEST_TEXT:
        text = f"{text[:_LONGEST_TEXT]}… ({len(text):,} characters)"
    return text.encode(errors="backslashreplace").decode()


def _details(value: object) -> Json:
    try:
        return decode(encode(value))
    except (TypeError, ValueError, RecursionError):
        return _text(value)


def _stack(error: BaseException, message: str) -> str | None:
    """The traceback from the first frame of the user's own code on."""
    places: list[tuple[str, CodeType, int]] = []
    theirs = step = error.__traceback__
    while step is not None:
        code = step.tb_frame.f_code
        places.append((code.co_filename, code, step.tb_lasti))
        step = step.tb_next
        if code.co_filename.startswith(_PACKAGE):
            theirs, places = step, []
    if not places:
        return None
    if (lines := _formatted.get(key := tuple(places))) is None:
        if len(_formatted) >= _MOST_FORMATTED:
            _formatted.clear()
        lines = _formatted[key] = "".join(traceback.format_tb(theirs))
    return _text(f"Traceback (most recent call last):\n{lines}{type(error).__name__}: {message}")


Cause = Literal["RPS_LIMIT", "CONCURRENT_LIMIT", "COST_CAP", "SYSTEM_OVERLOADED", "CIRCUIT_BREAKER_OPEN"]


class Exhausted(Refused):
    """A `Refused` for a start that was past a limit.

    Attributes:
        cause: Which limit it was, such as `RPS_LIMIT` or `COST_CAP`.
        retry_after: The seconds after which the start may be tried again.
    """

    def __init__(self, message: str, cause: Cause, retry_after: float) -> None:
        super().__init__(message, code="RESOURCE_EXHAUSTED")
        self.cause = cause
        self.retry_after = retry_after
