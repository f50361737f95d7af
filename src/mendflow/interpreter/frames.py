"""Where the walk is: a chain of frames from a step out to its workflow."""

from __future__ import annotations

import weakref
from collections.abc import Iterator, Mapping
from itertools import takewhile
from typing import TYPE_CHECKING, Generic, Literal, TypeAlias, TypeVar

from mendflow.base.errors import Failure
from mendflow.base.values import Data
from mendflow.definition.tree import Action, Step
from mendflow.journal.address import WORKFLOW, Address, Aside, path_of
from mendflow.journal.directives import Directive
from mendflow.journal.fields import retried
from mendflow.journal.records import Scope
from mendflow.journal.scopes import ScopeRecords, StepRecords

Role = Literal[
    "workflow",
    "step",
    "items",  # all of a loop's items or rounds
    "item",
    "round",
    "branch",
    "route",
    "try",
    "catch",
    "message",  # the steps of a `wait_for`
    "handler",  # a handler's route, or a reminder
    "cleanup",  # `undo`, `finalize` or `verify`
    "remainder",  # the parked scope that a redrive finishes
]


_ASIDE_ROLES: dict[Aside, Role] = {Aside.HANDLER: "handler", Aside.MESSAGE: "message", Aside.REMIND: "handler"}

ROOT = Step(id="")  # stands in the workflow's own frame

T = TypeVar("T", bound=Step)
if TYPE_CHECKING:  # Python 3.11 has no defaults for type variables
    import typing_extensions

    S = typing_extensions.TypeVar("S", bound=Step, default=Step, covariant=True)
else:
    S = TypeVar("S")


class Names(dict[str, Data]):
    """What expressions can read here. A step that did not finish reads as null."""

    __slots__ = ("outer",)

    def __init__(self, outer: Names | None, own: Mapping[str, Data]) -> None:
        self.update(own)
        self.outer = outer

    def __missing__(self, name: str) -> Data:
        return None if self.outer is None else self.outer[name]


class Unwind:
    """Returned in place of an output to end every frame up to `target`."""

    __slots__ = ("_target", "directive", "error", "inherited", "origin")

    def __init__(
        self,
        target: Frame,
        directive: Directive,
        error: Failure | None = None,
        origin: Address | None = None,
        inherited: bool = False,  # it was decided in the run that this one redrives
    ) -> None:
        self._target = weakref.ref(target)  # a frame holds its halt, and a cycle would keep the run's data in memory
        self.directive, self.error, self.origin, self.inherited = directive, error, origin, inherited

    @property
    def target(self) -> Frame:
        """The outermost frame that this ends."""
        target = self._target()
        assert target is not None
        return target

    def to(self, target: Frame) -> Unwind:
        """A copy with another target."""
        return Unwind(target, self.directive, self.error, self.origin, self.inherited)

    @property
    def is_weak(self) -> bool:
        """Whether a new failure may replace this halt."""
        return self.inherited or self.directive == Directive.EXIT


Result: TypeAlias = Data  # a step's output, or an `Unwind`


class Frame(StepRecords, Generic[S], weakref=True, eq=False):
    """A step that the walk is in, or a part or an aside of one, with its records."""

    role: Role
    parent: Frame | None
    step: S  # the step that this frame is, or belongs to; ROOT for the workflow
    holder: Address  # the aside that the steps inside lie in, or the workflow
    names: Names
    index: int | None = None  # of the item, round, branch or route
    halt: Unwind | None = None
    last: tuple[Step, Data] | None = None  # the latest output inside
    outside: bool = False  # it lies outside the parked scope that this run finishes

    def enter(self, step: T) -> Frame[T]:
        """The frame of a step inside this one."""
        address = self.holder.inner(step.id, self.records.scope)
        return Frame(address, self.records, "step", self, step, self.holder, self.names)

    def part(
        self, role: Role, index: int | None = None, records: ScopeRecords | None = None, names: Names | None = None
    ) -> Frame[S]:
        """The frame of a part of this step. An item or a round brings its own records and names."""
        records = self.records if records is None else records
        address = self.address.part(role, records.scope)
        return Frame(
            address, records, role, self, self.step, self.holder, self.names if names is None else names, index
        )

    def aside(self, kind: Aside, names: Names, label: object = "") -> Frame[S]:
        """The frame of steps that run because of this one."""
        address = self.address.aside(kind, label)
        return Frame(address, self.records, _ASIDE_ROLES.get(kind, "cleanup"), self, self.step, address, names)

    def outward(self) -> Iterator[Frame]:
        """This frame, then each one around it."""
        frame: Frame | None = self
        while frame is not None:
            yield frame
            frame = frame.parent

    def root(self) -> Frame:
        """The workflow's own frame."""
        return next(frame for frame in self.outward() if frame.parent is None)

    def halted(self) -> Unwind | None:
        """The outermost halt around this frame. No halt reaches into an `undo`, a `finalize` or a `verify`."""
        found = None
        frame: Frame | None = self
        while frame is not None:
            if frame.halt is not None and not self._is_spared(frame.halt):
                found = frame.halt
            frame = None if frame.role == "cleanup" else frame.parent
        return found

    def _is_spared(self, halt: Unwind) -> bool:
        """An `exit` lets a failed `finalize` climb, and an inherited halt lets parked work be tried again."""
        if not halt.is_weak:
            return False
        return any(
            (halt.directive == Directive.EXIT and frame.role == "step" and frame.address.kind == Aside.FINALIZE)
            or (halt.inherited and frame.records.of(frame.scope.address).has(retried(frame.index)))
            for frame in takewhile(lambda frame: frame is not halt.target, self.outward())
        )

    @property
    def path(self) -> str:
        """The step as people name it: `send[3]`."""
        return path_of(self.step.id, self.records.scope)

    @property
    def scope(self) -> Scope:
        """This frame as what an `ignore` or a `break` skips."""
        return Scope(self.step.id or None, self.index, self.records.scope)

    def last_data(self) -> Data:
        """The latest output on the way here, else the loop's item, else the run's input."""
        for frame in self.outward():
            if frame.last is not None:
                step, output = frame.last
                is_http = isinstance(step, Action) and step.action == "http"
                return output.get("body", output) if is_http and isinstance(output, dict) else output
            if frame.role == "item":
                return frame.names["item"]
        return self.names["input"]


def root_frame(records: ScopeRecords, names: Names) -> Frame:
    """The frame of the workflow itself."""
    return Frame(WORKFLOW, records, "workflow", None, ROOT, WORKFLOW, names)


def lone_frame(address: Address, step: T, records: ScopeRecords, names: Names) -> Frame[T]:
    """A frame with no parent, for a step that is reached directly, as for its `undo`."""
    return Frame(address, records, "step", None, step, address.holder, names)
