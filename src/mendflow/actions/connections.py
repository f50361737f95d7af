"""Queues for connections. An attempt waits in one before it is marked as started, so a stop leaves it in no doubt."""

import asyncio
import resource
from weakref import WeakValueDictionary

from mendflow.base.semaphore import Semaphore
from mendflow.base.values import Json
from mendflow.definition.builtins import BUILTINS

_TO_ONE_POSTGRES = 10  # the server's default allows 100 in all
_TO_ONE_SQLITE = 1
_FILES_FOR_EACH = 3  # so that idle connections, the store and callers have files left
_MOST = 10_000
_CONNECTING = frozenset(name for name, traits in BUILTINS.items() if traits.opens_socket)

_queues: WeakValueDictionary[tuple[asyncio.AbstractEventLoop, str], Semaphore] = WeakValueDictionary()


def queue_for(action: str, params: Json) -> Semaphore | None:
    """The connections that an attempt of this action needs one of. All projects of a process share them."""
    if action in _CONNECTING:
        return _queue("", None)
    if action == "sql" and isinstance(params, dict):
        url = str(params.get("url")).strip()
        return _queue(f"sql {url}", _TO_ONE_SQLITE if url.startswith("sqlite:") else _TO_ONE_POSTGRES)
    return None


def _queue(name: str, size: int | None) -> Semaphore:
    key = asyncio.get_running_loop(), name
    if (queue := _queues.get(key)) is None:
        files = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
        sockets = _MOST if files == resource.RLIM_INFINITY else min(files // _FILES_FOR_EACH, _MOST)
        queue = _queues[key] = Semaphore(size or sockets)
    return queue
