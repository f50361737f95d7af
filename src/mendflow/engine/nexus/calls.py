"""The operations that steps call: where their callbacks go, and what those said.

An operation is known by the step's idempotency key. So its request id and callback URL are the same in every attempt
and redrive, and a callback that comes before the 201, or between a failure and its redrive, is kept for it.
"""

import contextlib
import ipaddress
from collections.abc import Callable
from urllib.parse import quote, urlsplit

import msgspec

from mendflow.actions.builtin.nexus import Parameters, operation_error, outcome_of
from mendflow.actions.failures import failed
from mendflow.actions.nexus import protocol
from mendflow.actions.nexus.protocol import Ending
from mendflow.base.context import Context
from mendflow.base.errors import Failure, Refused
from mendflow.base.values import Json
from mendflow.engine.core import Core
from mendflow.engine.nexus import outgoing, signing
from mendflow.engine.transaction import Tx
from mendflow.store.database import Db
from mendflow.store.queries import receipts
from mendflow.store.queries.runs import RunRow

_UNHEARD = (
    "It is asynchronous, and its result cannot reach us, so it was asked to cancel. Set `public_url` in mendflow.yaml "
    "to the address of a `mendflow serve` on this store; a redrive then starts it anew"
)
_ENDED_BEFORE = "It had ended so before this attempt; to start a new operation, change the step's parameters"


class _State(msgspec.Struct, omit_defaults=True):
    run: str  # the latest run that started the operation
    request: str
    ending: Ending | None = None
    token: str | None = None  # the token of the operation that `ending` is about
    is_old: bool = False  # the ending came before that start, which may have begun another operation
    is_unheard: bool = False  # no start under this request id has given a callback URL


def _get(core: Core, db: Db, key: str) -> _State | None:
    found = core.unpacker(db).unpack(receipts.get(db, f"nexus call {key}"))
    return None if found is None else msgspec.convert(found, _State)


def _keep(tx: Tx, key: str, call: _State) -> None:
    receipts.put(tx.db, f"nexus call {key}", call.run, tx.pack(call.run, call))


async def expect(core: Core, context: Context, endpoint: str) -> tuple[str, str | None]:
    """Prepares a start. Returns its request id, and a callback URL if the endpoint can reach this server."""
    key, run = context.idempotency_key, context.run_id
    base = core.catalog.settings.public_url or (core.server_url if _is_on_this_machine(endpoint) else None)
    if base is None and await core.store.read(lambda db: _get(core, db, key)) is None:
        return key, None

    def note(tx: Tx) -> str:
        call = _get(core, tx.db, key)
        if call is None:
            call = _State(run, key, is_unheard=True)
        elif call.run != run and call.ending is not None and call.ending.state == "canceled":
            call = _State(run, f"{key}.{run}", is_unheard=True)  # it starts anew, like a step that was undone
        elif call.run != run:
            call.run, call.is_old = run, True
        call.is_unheard &= base is None
        _keep(tx, key, call)
        return call.request

    request = await core.transact(note)
    if base is None:
        return request, None
    signature = await signing.signature(core, "callback", request)
    return request, f"{base}/nexus/{quote(core.catalog.name, safe='')}/callbacks/{request}?signature={signature}"


def _is_on_this_machine(endpoint: str) -> bool:
    with contextlib.suppress(ValueError):
        host = urlsplit(endpoint.strip()).hostname or ""
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    return False


async def verify(core: Core, request: str, signature: str) -> None:
    """Raises `Refused` unless the callback URL's signature is valid."""
    if not await signing.is_signed(core, signature, "callback", request):
        raise Refused("This callback URL does not have the signature that it was given", code="UNAUTHENTICATED")


async def complete(core: Core, request: str, ending: Ending, token: str | None) -> None:
    """Stores a callback's result and wakes the run. Of several callbacks for one start, the first counts."""
    key = request.partition(".")[0]

    def store(tx: Tx) -> None:
        if (call := _get(core, tx.db, key)) is None or call.request != request:
            raise Refused("No run waits for this operation any more", code="NOT_FOUND")
        if call.ending is None or call.is_old:
            is_repeat = call.ending is not None and token is not None and token == call.token
            _keep(tx, key, _State(call.run, request, ending, token, is_old=is_repeat))
            tx.wake(call.run, topic=key)

    await core.transact(store)


class Operation:
    """An asynchronous operation that a step waits for. What it stages is stored with the step's next record."""

    def __init__(
        self,
        core: Core,
        row: RunRow,
        stage: Callable[[Callable[[Tx], object]], None],
        params: Json,
        context: Context,
        token: str,
    ) -> None:
        self._core, self._row, self._stage = core, row, stage
        self._params = msgspec.convert(params, Parameters)
        self._context, self._token = context, token

    async def outcome(self) -> tuple[Json | Failure] | None:
        """The operation's output or failure in a 1-tuple, or None while it has not ended."""
        core, key, token = self._core, self._context.idempotency_key, self._token
        call = await core.store.read(lambda db: _get(core, db, key))
        if call is None or call.is_unheard:
            self.call_off()
            ending = Ending("canceled", error=failed("DataError", _UNHEARD, outcome_unknown=True).failure)
        elif call.ending is None or (call.is_old and call.token != token):
            return None
        else:
            ending = call.ending
        if ending.error is not None:
            # A handler that is asked again under this request id may answer 201, and never call back.
            remembered = _State(self._row.id, call.request if call else key, ending, token, is_old=True)
            self._stage(lambda tx: _keep(tx, key, remembered))
        outcome = outcome_of(self._params, self._context, ending, token)
        if isinstance(outcome, Failure) and call is not None and call.is_old and not call.is_unheard:
            outcome = outcome.but(message=f"{outcome.message.rstrip('.')}. {_ENDED_BEFORE}")
        return (outcome,)

    def call_off(self) -> Failure:
        """Queues a request to cancel the operation, and returns the step's failure, whose outcome is unknown."""
        params = self._params
        url = protocol.address(params.endpoint, params.service, params.operation, "cancel")
        headers = (params.headers or {}) | {protocol.TOKEN: self._token}
        self._stage(lambda tx: outgoing.post(tx, self._row, "cancel", url, headers))
        cause = Failure("OperationError", "It had not ended, and was asked to cancel", outcome_unknown=True)
        return operation_error(params, self._context, cause, token=self._token)
