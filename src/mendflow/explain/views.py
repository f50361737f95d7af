"""An explanation, in Python and as JSON. Durations are seconds."""

from typing import Literal

from msgspec import field

from mendflow.api.views import StepRole, View

UNLIMITED_ATTEMPTS = 10**9  # or more


class Taker(View):
    """One rung of the ladder that takes an error, and what follows."""

    by: Literal[
        "handler",
        "continue_on_error",
        "catch",
        "on_failure",
        "handler_route",
        "verify",
        "undo",
        "finalize",
        "message",
        "remind",
    ]
    owner: str | None  # the step that it is written on; null for the workflow
    directive: str  # also `continue`, `catch`, `complete` by a `verify`, and `escape` out of an aside or `wait_for`
    when: str | None = None  # it takes the error only if this holds; otherwise the next taker is asked
    pointer: list[str | int] | None = None  # a handler's place in the document
    runs: list[str] = field(default_factory=list)  # the handler's route, the `catch`, or the `verify`
    scope: Literal["item", "branch", "route", "step", "handler", "cleanup", "workflow"] | None = None  # what ends
    skips: list[str] = field(default_factory=list)
    undoes: list[str] = field(default_factory=list)  # latest first, as far as they ran
    leaves: list[str] = field(default_factory=list)  # steps that have an `undo`, which is not run
    # Each of those three lists has its first 20 steps. This says by its name how many more it has.
    more: dict[Literal["skips", "undoes", "leaves"], int] = field(default_factory=dict)
    in_doubt: bool = False
    redrives: int = 0  # automatic ones, before anybody is told
    status: Literal["completed", "warning", "failed"] | None = None  # null where that is up to others
    told: list[str] = field(default_factory=list)


class ErrorPath(View):
    errors: list[str]  # kinds of fault and types of error that all go this way
    attempts: int
    takers: list[Taker]


class StepPaths(View):
    id: str
    kind: str
    action: str | None  # or the workflow that it calls
    role: StepRole
    parent: str | None  # the step that holds it, or that it runs for
    line: int | None
    attempts: int
    idempotent: bool
    longest: float | None  # null: without limit, or up to the data
    paths: list[ErrorPath]


class Explanation(View):
    workflow: str
    name: str
    file: str
    on_failure: str
    timeout: float | None
    told: list[str]  # when it fails
    callers: list[str]  # when one of these waits for it, its failure is theirs
    steps: list[StepPaths]
    holds: list[str] = field(default_factory=list)  # what holds a new run back, as sentences
    labels: list[str] = field(default_factory=list)  # the names that its runs, incidents and alerts are found by
    notes: list[str] = field(default_factory=list)  # why steps of a workflow in Python may be missing
