"""The requests that act on incidents.

Each is one struct, which is at once the route's body, the command's options and what the engine works from. Python
cannot type a method's keywords by a struct, so a `TypedDict` beside it lists their names; mypy and a test hold the two
together.
"""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Annotated, Literal, TypedDict

from msgspec import UNSET, Meta, field

from mendflow.api.requests.base import Body, Moment, Name
from mendflow.api.requests.listings import Selection
from mendflow.base.values import Json

Assumption = Literal["applied", "not-applied"]
Progress = Callable[[int, int], None]  # called with the number of incidents done, and the total

_Assume = Annotated[
    Assumption | None, Meta(description="What became of the actions in doubt that are left once any `verify` has run.")
]
_Step = Annotated[Name | None, Meta(description="Which action in doubt `output` is for.")]
Revision = Annotated[
    Name | None, Meta(description="Of the incident as it was seen. It is refused if that has changed.")
]
_UpTo = Annotated[Name | None, Meta(description="An incident's id. Those that were opened later are left alone.")]
_Rate = Annotated[float, Meta(ge=1e-6, description="Starts per second.")]
if TYPE_CHECKING:
    _Flag = bool
else:
    _Flag = bool | None  # JSON may say null, which `__post_init__` turns into false


class Answer(Body):
    """Whether one action in doubt took effect."""

    path: Annotated[Name, Meta(description="Of the action, as the incident lists it.")]
    assume: Assumption
    output: Annotated[Json, Meta(description="With `applied`: the output that later steps and its undo see.")] = UNSET


_Answers = Annotated[Sequence[Answer] | None, Meta(description="Settles these actions first, all or none of them.")]


class Changes(Body, kw_only=True):
    """What a redrive does differently. The `redrive` action may ask for these too."""

    patch: Annotated[Json, Meta(description="A JSON Merge Patch on the failed action's parameters.")] = field(
        name="with", default=UNSET
    )
    input: Annotated[Json, Meta(description="A JSON Merge Patch on the input of the remaining steps.")] = UNSET
    output: Annotated[
        Json, Meta(description="Don't run the action in doubt, or the failed step: this is its output.")
    ] = UNSET
    step: _Step = None
    start_from: Annotated[Name | None, Meta(description="Run this earlier step and all after it anew.")] = field(
        name="from", default=None
    )
    original: Annotated[_Flag, Meta(description="Use the definition that the run had, not the current one.")] = False
    pass_over: Annotated[bool, Meta(description="Go on without the calls that a Python body made after its error.")] = (
        False
    )

    def __post_init__(self) -> None:
        self.original = bool(self.original)


class Redrive(Changes, kw_only=True):
    """Run an incident's failed work again, from the failed step on."""

    assume: _Assume = None
    answers: _Answers = None
    revision: Revision = None
    preview: Annotated[Name | None, Meta(description="A preview's id. Refuse if anything has changed since.")] = None


class Rollback(Body, kw_only=True):
    """Run the undo steps that an incident's run still owes."""

    assume: _Assume = None
    answers: _Answers = None
    revision: Revision = None
    output: Annotated[Json, Meta(description="The action in doubt happened, and its undo sees this output.")] = UNSET
    step: _Step = None
    original: Annotated[_Flag, Meta(description="Use each `undo` as the run had it, not the current one.")] = False

    def __post_init__(self) -> None:
        self.original = bool(self.original)


class RollbackOptions(TypedDict, total=False):
    """The fields of `Rollback`, as keywords."""

    assume: Assumption | None
    answers: Sequence[Answer] | None
    revision: str | None
    output: Json
    step: str | None
    original: bool


class RedriveOptions(RollbackOptions, total=False):
    """The fields of `Redrive`, as keywords."""

    patch: Json
    input: Json
    start_from: str | None
    pass_over: bool
    preview: str | None


class Settlement(Answer):
    """Say whether an action in doubt took effect."""

    revision: Revision = None


# In bulk. A struct can have only one base with fields, so each repeats those that select the incidents.


class DismissAll(Body, kw_only=True):
    """Dismiss many incidents. Give `group`, `workflow` or `since`, or say `all`."""

    group: Name | None = None
    workflow: Name | None = None
    since: Moment | None = None
    all: bool | None = None
    up_to: _UpTo = None
    spare_doubts: Annotated[bool, Meta(description="Skip those that have an action in doubt.")] = False


class DismissAllOptions(Selection, total=False):
    """The keywords of `dismiss_all`."""

    up_to: str | None
    spare_doubts: bool
    on_progress: Progress | None


class RollbackAll(Rollback, kw_only=True):
    """Roll back many incidents. Give `group`, `workflow` or `since`, or say `all`."""

    group: Name | None = None
    workflow: Name | None = None
    since: Moment | None = None
    all: bool | None = None
    up_to: _UpTo = None
    rate: _Rate | None = None


class RollbackAllOptions(RollbackOptions, Selection, total=False):
    """The keywords of `rollback_all`."""

    up_to: str | None
    rate: float | None
    on_progress: Progress | None


class RedriveAll(Redrive, kw_only=True):
    """Redrive many incidents. Give `group`, `workflow` or `since`, or say `all`."""

    group: Name | None = None
    workflow: Name | None = None
    since: Moment | None = None
    all: bool | None = None
    rate: _Rate | None = None
    dry_run: bool | None = None


class RedriveAllOptions(RedriveOptions, Selection, total=False):
    """The keywords of `redrive_all`."""

    rate: float | None
    dry_run: bool
    on_progress: Progress | None


class BulkRedriveStart(RedriveAll, kw_only=True):
    """Redrive many incidents. Give `group`, `workflow` or `since`, or say `all`."""

    keep_going: Annotated[bool, Meta(description="Go on even if the first ten all fail again.")] = False


class BulkRedriveOptions(RedriveOptions, Selection, total=False):
    """The keywords of `start_bulk_redrive`."""

    rate: float | None
    keep_going: bool
