"""Where the walk is: a chain of frames from a step out to its workflow."""

from __future__ import annotations

import weakref
from collections.abc import Iterator, Mapping
from itertools import takewhile
from typing import Any, Literal

import msgspec

from mendflow.base.errors import Failure
from mendflow.base.values import Json
from mendflow.definition.tree import Step
from mendflow.journal.records import Address, Scope
from mendflow.journal.scopes import Page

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
    "handler",
    "cleanup",  # `undo` or `finalize`
    "remainder",  # the parked scope that a redrive finishes
]


class Names(dict[str, Any]):
    """What expressions can read here. A step that did not finish reads as null."""

    __slots__ = ("outer",)

    def __init__(self, outer: Names | None, own: Mapping[str, Any]) -> None:
        super().__init__(own)
        self.outer = outer

    def __missing__(self, name: str) -> Any:
        return None if self.outer is None else self.outer[name]


class Unwind:
    """Returned in place of an output: everything up to `target` is over."""

    __slots__ = ("_target", "directive", "error", "inherited", "origin")

    def __init__(
        self,
        target: Frame,
        directive: str,
        error: Failure | None = None,
        origin: Address | None = None,
        inherited: bool = False,  # it was decided in the run that this one redrives
    ) -> None:
        self._target = weakref.ref(target)  # a frame holds its halt, and a cycle would keep the run's data in memory
        self.directive, self.error, self.origin, self.inherited = directive, error, origin, inherited

    @property
    def target(self) -> Frame:
        target = self._target()
        assert target is not None
        return target

    def to(self, target: Frame) -> Unwind:
        return Unwind(target, self.directive, self.error, self.origin, self.inherited)

    @property
    def is_weak(self) -> bool:
        """Whether a new failure can still come out of it."""
        return self.inherited or self.directive == "exit"


Result = Json | Unwind


class Frame(msgspec.Struct, weakref=True, eq=False):
    role: Role
    parent: Frame | None
    step: Any  # the step that this frame is, or is a part of; None for the workflow
    key: str
    prefix: str  # of the keys of the steps inside
    page: Page
    names: Names
    index: int | None = None  # of the item, round, branch or route
    halt: Unwind | None = None
    last: tuple[Step, Json] | None = None  # the latest output inside
    outside: bool = False  # of the remainder that this run finishes

    def enter(self, step: Step) -> Frame:
        return Frame("step", self, step, self.prefix + step.id, self.prefix, self.page, self.names)

    def part(self, role: Role, index: int | None = None, page: Page | None = None, names: Names | None = None) -> Frame:
        return Frame(
            role,
            self,
            self.step,
            f"{self.key}:{role}",
            self.prefix,
            self.page if page is None else page,
            self.names if names is None else names,
            index,
        )

    def aside(self, role: Role, label: str, names: Names) -> Frame:
        """For steps that run because of this one."""
        key = f"{self.key}!{label}"
        return Frame(role, self, self.step, key, f"{key}/", self.page, names)

    def outward(self) -> Iterator[Frame]:
        frame: Frame | None = self
        while frame is not None:
            yield frame
            frame = frame.parent

    def halted(self) -> Unwind | None:
        """The outermost halt around this frame. None reaches into an `undo` or a `finalize`."""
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
            (halt.directive == "exit" and frame.role == "step" and frame.key.endswith("!finalize"))
            or (halt.inherited and frame.scope.retried in frame.page)
            for frame in takewhile(lambda frame: frame is not halt.target, self.outward())
        )

    @property
    def address(self) -> Address:
        return Address(self.page.scope, self.key)

    @property
    def path(self) -> str:
        return f"{self.step.id}{self.page.scope}"

    @property
    def scope(self) -> Scope:
        return Scope(self.step and self.step.id, self.index, self.page.scope)

    def last_data(self) -> Json:
        for frame in self.outward():
            if frame.last is not None:
                step, output = frame.last
                is_reply = getattr(step, "action", None) == "http" and isinstance(output, dict)
                return output.get("body", output) if is_reply else output
            if frame.role == "item":
                return frame.names["item"]
        return self.names["input"]
