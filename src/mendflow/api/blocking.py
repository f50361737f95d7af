"""For scripts that have no event loop: the same methods, called without `await`."""

import asyncio
import inspect
import threading
from collections.abc import AsyncIterator, Coroutine
from contextlib import AbstractAsyncContextManager
from typing import Any

import uvloop


class Blocking:
    """Opens an asynchronous object on an event loop in a thread of its own."""

    def __init__(self, target: AbstractAsyncContextManager[Any]) -> None:
        self._target = target
        self._loop = uvloop.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="mendflow", daemon=True)
        self._thread.start()
        try:
            self._wait(target.__aenter__())
        except BaseException:
            self._stop()
            raise

    def __getattr__(self, name: str) -> Any:
        return self._unawaited(getattr(self._target, name))

    @property
    def operations(self) -> Any:
        return _Part(self, self.__getattr__("operations"))

    def _unawaited(self, member: Any) -> Any:
        if not callable(member):
            return member

        def call(*args: Any, **options: Any) -> Any:
            result = member(*args, **options)
            if isinstance(result, AsyncIterator):
                return iter(lambda: self._wait(_next_of(result)), None)
            return self._wait(result) if inspect.iscoroutine(result) else result

        return call

    def close(self) -> None:
        try:
            self._wait(self._target.__aexit__(None, None, None))
        finally:
            self._stop()

    def _wait(self, work: Coroutine[Any, Any, Any]) -> Any:
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()

    def _stop(self) -> None:
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()


class _Part:
    def __init__(self, whole: Blocking, target: object) -> None:
        self._whole, self._target = whole, target

    def __getattr__(self, name: str) -> Any:
        return self._whole._unawaited(getattr(self._target, name))


async def _next_of(items: AsyncIterator[Any]) -> Any:
    return await anext(items, None)
