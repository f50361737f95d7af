"""All that the interpreter needs from the outside."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol

from mendflow.base.context import Context, Secrets
from mendflow.base.errors import Failure
from mendflow.base.semaphore import Semaphore
from mendflow.base.values import Json
from mendflow.definition.tree import Action, Workflow
from mendflow.journal.address import Address
from mendflow.journal.fields import Field
from mendflow.journal.records import Edits, Outcome, PendingUndo, Taken
from mendflow.journal.scopes import R, ScopeRecords

Executor = Callable[[Json, Context], Awaitable[object]]
Turn = Literal["ours", "another's"]  # whose rollback a child is open for

MESSAGES = "messages"  # the topic of waits for a message; a wait for a child has the child's id


class Message(NamedTuple):
    """A message that no wait has taken."""

    id: str
    body: Json
    sent_at: float


@dataclass(slots=True)
class ChildRequest:
    """What a `call` step asks the host to start."""

    workflow: str
    input: Json
    awaited: bool
    continues: str | None = None  # an earlier child, to go on from as a redrive would
    edits: Edits | None = None
    address: Address | None = None  # of the step, if the child may be debounced


class Gate(Protocol):
    """The rate limit and circuit breaker that a step's attempts must pass."""

    async def admit(self) -> float | None:
        """None lets the attempt start; a time says when to ask again."""

    def report(self, error: Failure | None) -> None:
        """Takes an attempt's outcome: its error, or None for success."""


class PendingWork(Protocol):
    """What an attempt left going on elsewhere. Its end wakes the topic that is the attempt's idempotency key."""

    async def outcome(self) -> tuple[Json | Failure] | None:
        """Its output or failure in a 1-tuple, or None while it has not ended."""

    def call_off(self) -> Failure:
        """Asks it to stop. Gives the error that says so."""


class Kept(Protocol):
    """What a step has built from its records and would be slow to build again."""

    @property
    def size(self) -> int:
        """About how many bytes of JSON it stands for."""

    def is_current(self) -> bool:
        """Whether the same records would still give the same."""

    def discard(self) -> None:
        """Is called instead of handing it back."""


class Host(Protocol):
    """The interpreter's effects, clock and storage. What a method starts or sends is stored by the next `commit`."""

    @property
    def facts(self) -> dict[str, Json]:
        """`run` in expressions, without `error_count`."""

    @property
    def secrets(self) -> Secrets:
        """`secrets` in expressions."""

    @property
    def vars(self) -> Mapping[str, Json]:
        """The project's `vars` of this moment. It is the same object until they change."""

    @property
    def payload_limit(self) -> int:
        """The most bytes that an input or output may have."""

    def now(self) -> float:
        """The current time, in seconds since 1970."""

    def count_attempt(self, seconds: float) -> None:
        """Takes the duration of an attempt, for the metrics."""

    def commit(self) -> Awaitable[None]:
        """Done when everything recorded so far is on disk."""

    def commit_then(self, call: Callable[[object], None]) -> Awaitable[None]:
        """Commits a record that was just put. `call` comes once it is on disk, and before the caller goes on."""

    async def load(self, scope: str) -> ScopeRecords:
        """The stored records of one scope."""

    async def load_all(self) -> list[ScopeRecords]:
        """The stored records of every scope but the workflow's own."""

    async def stored(self, address: Address, field: Field[R]) -> R | None:
        """A record as the store has it, for one that may be written from outside the run."""

    async def find(self, field: Field[R]) -> list[tuple[Address, R]]:
        """Commits, then gives each step of the run that has this field, with its record, oldest first."""

    async def recall(self, run: str) -> tuple[Workflow, dict[str, ScopeRecords]]:
        """The definition of another run, and its records by scope."""

    async def gather_undos(self) -> bool:
        """Takes over the pending undos of the finished parked work inside this run's. False while some is running."""

    def may_suspend(self, waits: Iterable[tuple[float | None, str | None]]) -> bool:
        """Whether a run that only waits, for these times and topics, should leave memory."""

    def keep(self, owner: Address, kept: Kept) -> None:
        """Offers something to hold while the run is out of memory. It must match all that is recorded by then."""

    def take_kept(self, owner: Address) -> Kept | None:
        """What was offered when the run last left memory, if that is still held and nobody has advanced it since."""

    def executor(self, step: Action) -> Executor:
        """The function that performs the step's action. Raises `Unavailable` if there is none here."""

    def gate(self, step: Action, params: Json) -> Gate | None:
        """The gate for the step's attempts, or None if they need none."""

    def connections(self, step: Action, params: Json) -> Semaphore | None:
        """The connections that each attempt of the step needs one of, if they are limited."""

    def outlive(self, address: Address, key: str, attempt: asyncio.Future[object]) -> None:
        """Takes over an attempt that was given up while its thread runs on. `key` is its idempotency key."""

    async def has_thread(self, key: str) -> bool:
        """Whether such an attempt still runs, in any process."""

    def pending(self, params: Json, context: Context, token: str) -> PendingWork:
        """The work that an attempt left running elsewhere under this token."""

    def quarantine(self) -> Awaitable[Callable[[], None]]:
        """Waits for a lock that lets one twice-crashed attempt run at a time. Returns the function that releases it."""

    def revert(self, receipt: str) -> Awaitable[None]:
        """Takes a datastore write back, once. Raises `Failed` if the record changed since."""

    async def start_child(self, request: ChildRequest) -> str:
        """Starts a child run and returns its id. Raises `Failed` if it cannot be started."""

    async def ask_child(self, child: str, request: Literal["cancel", "abandon"]) -> None:
        """Asks a child run to stop."""

    async def roll_back_child(self, owed: PendingUndo) -> Outcome | Turn:
        """Has that undo's child roll back. Gives the outcome of that rollback, or says whose is under way."""

    def child_outcome(self, child: str) -> Awaitable[Outcome | None]:
        """The child's outcome, or None while it is open."""

    async def next_message(self, name: str, before: float | None) -> Message | None:
        """The run's oldest message of that name, if one was sent by `before`."""

    def take_message(self, message: Message) -> Taken | None:
        """Takes the message, unless another wait has."""

    async def unread_messages(self) -> list[tuple[str, str]]:
        """The id and name of each message that no wait has taken, oldest first."""

    def make_link(self, name: str, body: Json) -> str:
        """Makes a link that sends this message to the run, and gives its address. Raises `Failed` if it cannot."""

    def open_links(self, name: str, wait: Address) -> None:
        """Says that this wait has no message yet. In a redrive, the links that its earlier end ended work again."""

    def end_links(self, name: str, wait: Address) -> None:
        """Ends the links for the message whose wait has ended."""

    def answer(self, message: str, output: Json, error: Failure | None) -> None:
        """Replies to a message with an output or an error."""
