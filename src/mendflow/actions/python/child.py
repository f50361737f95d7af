"""What the process of an isolated attempt does."""

import asyncio
import os
import sys
import threading
from functools import partial
from pathlib import Path

import msgspec

from mendflow.actions import log_capture
from mendflow.actions.failures import failed, too_large
from mendflow.actions.python.exits import contain_exits
from mendflow.actions.python.functions import Functions
from mendflow.actions.python.hooks import Lifespan
from mendflow.actions.python.isolation import Request
from mendflow.base import process
from mendflow.base.context import Context, current
from mendflow.base.errors import Failure, Unavailable
from mendflow.base.values import Json, decoder, encode, encode_exactly
from mendflow.secrets import Vault


class _Owner:
    def __init__(self, descriptor: int) -> None:
        os.set_inheritable(descriptor, False)
        self._pipe = os.fdopen(descriptor, "wb")
        self._lock = threading.Lock()

    def tell(self, kind: str, value: object) -> None:
        with self._lock:
            self._pipe.write(encode([kind, value]) + b"\n")
            self._pipe.flush()


class _ForwardedLogs(list[dict[str, Json]]):
    """Each line goes out at once, so that the last words before a crash are kept."""

    def __init__(self, owner: _Owner) -> None:
        self._owner = owner

    def append(self, line: dict[str, Json]) -> None:
        self._owner.tell("log", line)


async def _result(request: Request, context: Context, owner: _Owner) -> msgspec.Raw:
    functions, lifespan = Functions(Path(request.folder) if request.folder else None), Lifespan()
    functions.lifespan = request.lifespan
    function = functions.find(request.action)
    around = functions.load(request.around_step) if request.around_step else None
    if request.lifespan is not None:
        await lifespan.enter(partial(functions.load, request.lifespan))
        if lifespan.failure is not None:
            raise Unavailable(lifespan.failure)
    vault = Vault(None)
    vault.load({secret: secret for secret in request.secrets})
    process.is_ours = True
    log_capture.start(vault)  # after the import, which may set up logging
    current.set(context)
    contain_exits(asyncio.get_running_loop())
    owner.tell("ready", None)
    try:
        result = await function.execute(request.params, context, around)
    finally:
        await lifespan.leave()
    try:
        data = encode_exactly(result)
    except (TypeError, ValueError, RecursionError) as error:
        raise failed("SerializationError", f"the output has no JSON form: {error}", outcome_unknown=True) from None
    if len(data) > request.payload_limit:
        raise too_large("the output", len(data), request.payload_limit)
    return msgspec.Raw(data)


def main(reports: int) -> None:
    if not (given := sys.stdin.buffer.read()):  # the attempt was given up before it began
        return
    with Path(os.devnull).open() as nothing:  # /dev/stdin cannot be opened while it is a socket
        os.dup2(nothing.fileno(), sys.stdin.fileno())
    request: Request = decoder(Request).decode(given)
    sys.path[:] = request.search_path
    owner = _Owner(reports)
    context = Context(*request.context, request.vars, request.named_secrets)
    context.logs = _ForwardedLogs(owner)
    context.on_heartbeat = lambda details: owner.tell("heartbeat", details)
    try:
        owner.tell("result", asyncio.new_event_loop().run_until_complete(_result(request, context, owner)))
    except Unavailable as error:
        owner.tell("unavailable", str(error))
    except BaseException as error:
        owner.tell("failure", Failure.of(error))
