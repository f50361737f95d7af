"""Child processes that cannot outlive their step or their owner."""

import asyncio
import os
import signal
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Self

from mendflow.actions.threads import in_thread
from mendflow.base.forking import keep_from_children

# Leads the process group, and kills it when its input closes, which the system does however the owner dies.
_WARDEN = ("/bin/sh", "-c", "trap '' HUP INT TERM; read _; kill -s KILL 0")
GRACE = 2  # seconds for what a finished process left running to close its output


class Group:
    """A process group. Leaving the `with` kills all who have joined it."""

    def __init__(self) -> None:
        quiet = subprocess.DEVNULL
        self._warden = subprocess.Popen(
            _WARDEN, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, env={}, process_group=0
        )
        self.id = self._warden.pid
        assert self._warden.stdin is not None
        keep_from_children(self._warden.stdin)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()
        in_thread(self._warden.communicate)

    def kill(self) -> None:
        if self._warden.returncode is None:  # until it is reaped, the group's id cannot be another's
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.id, signal.SIGKILL)

    async def drain(self, *readers: asyncio.Future[Any]) -> None:
        """Gives the readers of a finished process's output their time."""
        for _ in range(2):
            await asyncio.wait(readers, timeout=GRACE)
            self.kill()


class Child(Group):
    """A program and all that it starts. They inherit no file, and so no lock."""

    def __init__(self, command: Sequence[str], stdin: bytes, **options: Any) -> None:
        super().__init__()
        try:
            self.process = subprocess.Popen(command, stdin=subprocess.PIPE, process_group=self.id, **options)
        except BaseException:
            self._warden.kill()
            self._warden.communicate()
            raise
        self._ended = in_thread(self._feed_and_wait, stdin)

    def kill(self) -> None:
        super().kill()
        self.process.kill()  # in case it left the group

    async def wait(self, *readers: asyncio.Future[Any]) -> int:
        """The exit code, negative for a signal."""
        code = await asyncio.shield(self._ended)
        await self.drain(*readers)
        return code

    def _feed_and_wait(self, data: bytes) -> int:
        assert self.process.stdin is not None
        with suppress(BrokenPipeError), self.process.stdin as stdin:
            rest = memoryview(data)
            while rest:
                rest = rest[stdin.write(rest) :]
        return self.process.wait()


def ending(code: int) -> str:
    if code >= 0:
        return f"exited with code {code}"
    return f"was killed by signal {-code} ({signal.strsignal(-code)})"
