"""The records that a run's journal holds. They are the stored format: a tag or a stored field's name never changes.

`address` says where a record lies, and `fields` which records a step can have. A record whose `value` always has one
shape says so for mypy alone, because the store puts a reference there in place of a large value.
"""

from typing import TYPE_CHECKING, ClassVar, Literal

import msgspec

from mendflow.base.errors import Failure
from mendflow.base.values import Data
from mendflow.definition.tree import Backoff
from mendflow.journal.address import Address, sequels_scope
from mendflow.journal.directives import Directive

_STORED_NAMES = {"address": "spot"}


class Scope(msgspec.Struct, frozen=True):
    """What an `ignore` or a `break` skips: a step, one part of it (an item, branch or route), or the workflow."""

    step: str | None = None
    part: int | None = None
    indexes: str = ""

    @property
    def address(self) -> Address:
        """Where a redrive notes that it tries this scope's parked work again."""
        return Address(self.indexes, str(self.step))


class Doubt(msgspec.Struct, rename=_STORED_NAMES):
    """An action of which nobody knows whether it took effect."""

    run: str
    address: Address
    idempotent: bool
    error: Failure
    via: str = ""  # the paths of the calls that lead to its run, each with a `/` after it
    undoable: bool = True
    key_expires: float | None = None  # from then on, the service may have forgotten its idempotency key

    def is_repeatable(self, now: float) -> bool:
        """Whether the action is safe to repeat: it is idempotent, and its key has not expired."""
        return self.idempotent and (self.key_expires is None or now < self.key_expires)

    @property
    def matters(self) -> bool:
        """Whether it is in doubt now, or will be."""
        return self.undoable or not self.idempotent or self.key_expires is not None

    def stands(self, now: float) -> bool:
        """Whether it is in doubt. One that is safe to repeat and has no `undo` is not, until its key expires."""
        return self.undoable or not self.is_repeatable(now)


class Park(msgspec.Struct, rename=_STORED_NAMES):
    """Work that a `break` skipped."""

    run: str
    workflow: str
    address: Address
    scope: Scope
    at: float
    error: Failure
    doubts: list[Doubt]
    redrive: Backoff | None

    @property
    def sequel(self) -> Address:
        """Where its run notes what became of it."""
        return Address(sequels_scope(self.scope.indexes), self.address.as_seed(""))


class Edits(msgspec.Struct, omit_defaults=True):
    """What a redrive asks of one run. Edits that belong to a child travel on its call's `Carry`."""

    patch: Data = msgspec.UNSET
    patch_depth: int = 0  # how many calls down the failed action lies
    output: Data = msgspec.UNSET
    target: Doubt | None = None  # format 3 only: the action in doubt that `output` is for
    start_from: str | None = None
    original: bool = False
    by_person: bool = False  # format 3 only: its other actions in doubt did not happen
    new_input: bool = False  # the input comes from steps that were undone and have run again
    edited_input: bool = False  # a person changed the input
    pass_over: bool = False  # a body need not make again the calls that came after its error


class Record(msgspec.Struct, tag_field="is", omit_defaults=True, kw_only=True, gc=False):
    """The base of every journal record."""

    STAYS_IN_ROW: ClassVar[bool] = False  # however large it is

    seq: int = 0  # the order of writing
    value: Data = None  # the user's data, which the store keeps apart when it is large


class Started(Record, tag="started", kw_only=True):
    """The step was entered. `value`: its parameters without secrets, its list, or what else it began with."""

    at: float
    until: float | None = None  # the end of its wait or backoff
    salt: str | None = None  # the run that its idempotency key comes from, if not this one
    since: float | None = None  # when the attempt in flight began
    used: int = 0  # attempts that count against `retry`
    failures: int = 0  # `Attempt` records
    crashes: int = 0  # consecutive attempts that a crash cut off
    heartbeat: Data = None
    pending: str | None = None  # the token of the work that the attempt in flight left going on elsewhere
    called_off: bool = False  # that work was asked to stop
    child: str | None = None
    awaits: str | None = None  # the name of the message that it waits for, to be shown
    unknown_since: float | None = None  # an attempt may have taken effect then, and nothing has shown otherwise
    verifying: Failure | None = None  # its `verify` is running; this is the error that it has if that cannot tell
    reopened: bool = False  # a rollback tries it again, perhaps with other parameters
    digest: str | None = None  # of the arguments of a body's call, by which a replay knows it
    vars: dict[str, Data] | None = None  # the entries of `vars` that then differed from those of the run's version

    @property
    def items(self) -> list[Data]:
        """The list of a loop."""
        return self.value  # type: ignore[return-value]


class Attempt(Record, tag="attempt", kw_only=True):
    """An attempt that failed, at `:1`, `:2`, ... `value`: its logs."""

    since: float
    at: float
    error: Failure

    if TYPE_CHECKING:
        value: list[dict[str, Data]] | None = None


class Ended(Record, tag="ended", kw_only=True):
    """The step has ended. `value`: its output."""

    at: float
    status: Literal["completed", "failed", "skipped", "cancelled"] = "completed"
    error: Failure | None = None
    by: Address | None = None  # it did not end by itself: the run was unwinding to there
    began: bool = True  # false if its `when` did not let it
    logs: list[Data] | None = None
    in_doubt: bool = False  # a body's call, which then raised `InDoubt`


class Choice(Record, tag="choice", kw_only=True):
    """A condition was evaluated. `value`: whether it held."""

    error: Failure | None = None


class Drawn(Record, tag="drawn", kw_only=True):
    """What `now()` and `uuid()` gave."""

    at: float
    seed: str


class Cursor(Record, tag="cursor", kw_only=True):
    """How far a loop has come, so that waking reads only the items that are still open."""

    STAYS_IN_ROW: ClassVar[bool] = True  # it changes with each item, and a blob would be kept of every version

    next: int = 0
    open: list[int] = msgspec.field(default_factory=list)  # since format 6, without those that have a note
    dropped: int = 0  # items ignored or parked
    reach: int = 0  # items below this one have records from the run that this one redrives


class Item(Record, tag="item", kw_only=True):
    """A single value: an item's output, a round's `previous`, or the id of the request that reopened the run."""


class Taken(Record, tag="taken", kw_only=True):
    """The message that a `wait_for` is handling or has accepted. `value`: its body."""

    id: str
    ended_links: bool = False  # a redrive walks the wait again, and must not end the links that were made after it


class Decision(Record, tag="decision", kw_only=True):
    """How the ladder settled a failure. `value`: the output of a `resume`."""

    directive: Directive
    error: Failure
    owner: str | None = None  # the step whose handler or `catch` took it
    by: Address | None = None  # for `late`: the halt that came first
    inherited: bool = False


class Halt(Record, tag="halt", kw_only=True):
    """Nothing new starts inside this frame. `value`: the last data on the way to the failure."""

    directive: Directive
    error: Failure | None = None
    origin: Address | None = None
    inherited: bool = False


class Doubted(Record, tag="doubted", kw_only=True):
    """The step has actions in doubt. `value`: the names that its `undo` reads, in case it turns out to be applied."""

    doubts: list[Doubt]

    if TYPE_CHECKING:
        value: dict[str, Data] | None = None


class Answer(Record, tag="answer", kw_only=True):
    """Whether an action with an unknown outcome took effect. `value`: its output, if it did."""

    doubt: Doubt
    applied: bool
    by: Literal["person", "verify", "attempt"]
    blank: bool = False  # no output was given
    # given: nothing has acted on it yet; revised: it replaces one that was used
    state: Literal["given", "used", "revised"] = "given"


class Reopened(Record, tag="reopened", kw_only=True):
    """At `:reopened`: what the latest request asks of a run that has ended."""

    version: str | None = None  # of the definition to take each `undo` and `verify` from, if not the run's own
    verify: list[Address] = msgspec.field(default_factory=list)  # the actions to verify; with none, it is a rollback
    by_person: bool = False
    original: bool = True  # its children too are undone by their own definitions


class Parked(Record, tag="parked", kw_only=True):
    """Work that a `break` at this step skipped, or that this call's child parked."""

    parks: list[Park]


class PendingUndo(Record, tag="owed", kw_only=True):
    """A finished step that a rollback would undo. `value`: the names that its `undo` reads, as it saw them."""

    # due: a person or a parent asked for it; elsewhere: another incident answers for it
    state: Literal["owed", "due", "asked", "undone", "failed", "elsewhere"] = "owed"
    child: str | None = None
    within: Scope | None = None  # only this scope of that child is undone
    receipt: str | None = None  # the receipt of a datastore write to revert
    request: str | None = None  # the rollback that it was last due in; none for the run's own
    error: Failure | None = None
    source: str | None = None  # an earlier run whose definition has the `undo`, in case this one's has lost it
    at: float | None = None  # when the step ended, if that was in another run

    if TYPE_CHECKING:
        value: dict[str, Data] | None = None


class Carry(Record, tag="carry", kw_only=True):
    """What a step inherits from the run that this one redrives. `value`: the parameters that it had."""

    salt: str | None = None
    patches: list[Data] = msgspec.field(default_factory=list)
    # It is finished, but a step that it reads from runs again.
    recheck: bool = msgspec.field(default=False, name="verify")
    edited: bool = False  # a person changed something that its parameters come from
    # The earlier runs. In `value`, their ids have been replaced by this run's.
    runs: list[str] = msgspec.field(default_factory=list)
    unknown_since: float | None = None  # as in `Started`
    was_unknown: bool = False  # an attempt under this key had an unknown outcome, even if that was settled
    has_happened: bool = False  # it finished in an earlier run, and `--from` repeats it
    # The digests of the items that it had, by their scopes, where another item may have taken the index.
    items: dict[str, str] = msgspec.field(default_factory=dict)
    child: str | None = None
    edits: Edits | None = None
    # The rest is for a body's call.
    digest: str | None = None  # as in `Started`
    place: int | None = None  # its outcome is handed over where its earlier one, with this `seq`, was
    optional: bool = False  # the body need not make it again
    kept: bool = False  # it had ended before this run, and its arguments may since have changed


class Declared(Record, tag="declared", kw_only=True):
    """`value`: the declarations of a body's calls, by id."""

    if TYPE_CHECKING:
        value: dict[str, dict[str, Data]]


class Escaped(Record, tag="escaped", kw_only=True):
    """What a redrive must know of the error that ended a body, or one of its parked items."""

    again: list[Address]  # the calls that the error came from, and those that it cancelled
    passed_over: list[Address]  # the calls that were made while it was being handled


class Tally(Record, tag="tally", kw_only=True):
    """Which kinds of record the run has at all, so that most runs end without a search."""

    errors: int = 0
    doubts: bool = False
    parks: bool = False
    owes: bool = False


class Focus(Record, tag="focus", kw_only=True):
    """At `:focus`: this run is the rest of a parked scope. Elsewhere see `fields.retried`."""

    scope: Scope


class Edited(Record, tag="edited", kw_only=True):
    """Marks a run as a redrive. `value`: the options that it was given."""


class Outcome(Record, tag="outcome", kw_only=True):
    """How the run ends: first as decided, before undo and finalize; then for good. `value`: its output."""

    status: Literal["completed", "warning", "failed", "cancelled", "terminated"]
    error: Failure | None = None
    origin: Address | None = None
    undo: bool = False
    doubts: list[Doubt] = msgspec.field(default_factory=list)
    parks: list[Park] = msgspec.field(default_factory=list)
    owes: bool = False
    undo_error: Failure | None = None


AnyRecord = (
    Started
    | Attempt
    | Ended
    | Choice
    | Drawn
    | Cursor
    | Item
    | Taken
    | Decision
    | Halt
    | Doubted
    | Answer
    | Reopened
    | Parked
    | PendingUndo
    | Carry
    | Declared
    | Escaped
    | Tally
    | Focus
    | Edited
    | Outcome
)
