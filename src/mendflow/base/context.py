"""What an action can learn about the attempt that it is running in."""

import contextvars
import hashlib
from collections.abc import Callable
from contextvars import ContextVar
from functools import lru_cache
from typing import Any, Protocol

from mendflow.base.values import Json, decode, encode


class Secrets(Protocol):
    """What a step needs of the vault."""

    def get(self, name: str, /) -> str | None: ...


class Context:
    """One attempt of one step, as `mendflow.context()` gives it. It is safe to use from the step's own thread.

    Attributes:
        run_id: The id of the run.
        path: The step's id, with the indexes of the loops around it, as in `send[3]`.
        attempt: Which attempt this is, counted from 1. One that a crash cut off is repeated under the same number.
        cancelled: Becomes true when the attempt is given up, as after a timeout. Nothing can stop a `def` from
            outside, so a long one should look at this and raise.
        last_heartbeat: The details of the latest `heartbeat` of an earlier attempt, or None.
    """

    cancelled = False  # the attempt was given up
    outcome_unknown = False  # an earlier attempt may have taken effect
    is_last = True  # `retry` allows no further attempt
    in_thread = False  # it is in a thread, which nothing can stop
    gave_little = False  # its output is known not to be bulky
    starting_up = False  # its process is not ready yet, and its timeouts have not begun
    on_heartbeat: Callable[[Json], None] | None = None
    _secrets: tuple[str, ...] = ()  # what its `SecretStr` arguments hold
    # Seconds left for the attempt and for the step. It is set only for an action that may raise `Pending`.
    time_left: tuple[float | None, float | None]

    def __init__(
        self,
        run_id: str,
        path: str,
        attempt: int,
        identity: str,
        last_heartbeat: Json = None,
        vars: Json = None,
        vault: Secrets | None = None,
    ) -> None:
        self.run_id = run_id
        self.path = path
        self.attempt = attempt
        self.last_heartbeat = last_heartbeat
        self.logs: list[dict[str, Json]] = []  # {at, level, message} each
        self._identity = identity
        self._vars, self._vault = vars, vault

    @property
    def vars(self) -> dict[str, Json]:
        """A copy of the project's `vars`, as they were when the step started."""
        copied: dict[str, Json] = decode(encode(self._vars or {}))
        return copied

    def secret(self, name: str) -> str:
        """The secret of this name, which is masked wherever it is shown. Raises `LookupError` if there is none."""
        value = None if self._vault is None else self._vault.get(name)
        if value is None:
            raise LookupError(f"There is no secret {name!r}; set it with `mendflow secrets set {name}`")
        return value

    @property
    def idempotency_key(self) -> str:
        """A UUID that is the same for every attempt of this step, for a service to recognise repeats by."""
        return uuid_of(self._identity)

    def heartbeat(self, details: Json = None) -> None:
        """Says that the step is alive, which restarts its `timeout.heartbeat`.

        The next attempt reads `details` as `last_heartbeat`. They are stored at most once a second, so after a crash
        it may get earlier ones.
        """
        if (take := self.on_heartbeat) is not None:
            take(decode(encode(details)))


@lru_cache(maxsize=16)  # a failing step asks for its key several times
def uuid_of(seed: str) -> str:
    """A UUID that looks random, and is always the same for this seed."""
    hex = hashlib.sha256(seed.encode()).hexdigest()  # the `uuid` module takes five times as long to spell it
    return f"{hex[:8]}-{hex[8:12]}-4{hex[13:16]}-{'89ab'[int(hex[16], 16) % 4]}{hex[17:20]}-{hex[20:32]}"


class Pending(Exception):
    """An action raises it to say that its work goes on elsewhere, under this token. The outcome comes later."""

    def __init__(self, token: str) -> None:
        self.token = token


current: ContextVar[Context] = ContextVar("mendflow_attempt")
callers: ContextVar[Any] = ContextVar("mendflow_caller")  # whose streams `mendflow exec` gives its command


def variables_for_run() -> contextvars.Context:
    """The context variables for a run's task. The application's are left out, as they would be after a restart."""
    variables = contextvars.Context()
    if (caller := callers.get(None)) is not None:
        variables.run(callers.set, caller)
    return variables


def context() -> Context:
    """Gives the attempt that the calling step runs in. Raises `RuntimeError` outside a step."""
    try:
        return current.get()
    except LookupError:
        raise RuntimeError("mendflow.context() works only inside an action that a workflow is running") from None
