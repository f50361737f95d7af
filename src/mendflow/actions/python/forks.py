"""Fresh processes at the price of a fork. `forker.py` is the program at the other end.

The standard library's forkserver would import the user's `__main__` in each child, keep the environment that it began
with, and let children outlive their owner.
"""

import asyncio
import os
import re
import resource
import socket
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import IO

from mendflow.actions.processes import GRACE, Group
from mendflow.actions.threads import in_thread
from mendflow.base.errors import Unavailable
from mendflow.base.forking import keep_from_children

_STDERR = 2
_LIMITS = [number for name, number in vars(resource).items() if name.startswith("RLIMIT_")]


def _surroundings() -> object:
    """What a new process would inherit. Some of it, such as `TZ` or `PYTHONPATH`, is read only as Python starts."""
    stats = [os.fstat(_STDERR)]
    with suppress(OSError):  # a working folder need not be readable
        stats.append(Path().stat())
    umask = [re.findall(r"Umask:.*", file.read_text(errors="replace")) for file in Path("/proc/self").glob("status")]
    limits = [*map(resource.getrlimit, _LIMITS), umask, os.getpriority(os.PRIO_PROCESS, os.getpid())]
    return dict(os.environ), [(stat.st_dev, stat.st_ino) for stat in stats], os.geteuid(), os.getegid(), limits


class _Forker:
    def __init__(self, surroundings: object) -> None:
        self.surroundings = surroundings
        # -P keeps the working folder, where a module may be named like a standard one, off sys.path.
        command = [sys.executable, "-P", "-u", "-m", f"{__package__}.forker"]
        self.control, theirs = socket.socketpair()
        keep_from_children(self.control)
        with theirs:
            process = subprocess.Popen(command, stdin=theirs.fileno(), stdout=_STDERR, process_group=0)
        self.reaper = threading.Thread(target=process.wait, name="mendflow-forker", daemon=True)
        self.reaper.start()

    def dismiss(self, patience: float = 0) -> None:
        """It ends once its children have."""
        with self.control, suppress(OSError):
            self.control.shutdown(socket.SHUT_RDWR)
        self.reaper.join(patience)


class Forks:
    def __init__(self) -> None:
        self._forker: _Forker | None = None
        self._lock = threading.Lock()
        self._forking: set[asyncio.Future[None]] = set()

    async def run(self, stdin: bytes, listen: Callable[[IO[bytes]], None]) -> int | None:
        """Gives the exit code, or None if the forker did not live to tell it. Cancelling kills the process."""
        loop = asyncio.get_running_loop()
        with Group() as group, ExitStack() as ours, ExitStack() as theirs:
            leash, far_leash = _pair(ours, theirs)
            feed, far_feed = _pair(ours, theirs)
            reading, writing = os.pipe()
            theirs.callback(os.close, writing)
            listening = in_thread(listen, os.fdopen(reading, "rb"))
            forked = in_thread(self._fork, group.id, [far_leash, far_feed, writing], theirs.pop_all())
            self._forking.add(forked)
            forked.add_done_callback(self._forking.discard)
            await asyncio.shield(forked)
            with feed, suppress(OSError):  # it may be dead already
                await loop.sock_sendall(feed, stdin)  # only now that it is in the group can it begin
                feed.shutdown(socket.SHUT_WR)
            if not (code := await loop.sock_recv(leash, 16)):
                await asyncio.shield(listening)  # the process does not need the forker to finish
                return None
            await group.drain(listening)
            return int(code)

    async def close(self) -> None:
        if self._forking:  # for attempts that were given up; one may be starting a forker
            await asyncio.wait(self._forking, timeout=GRACE)
        if (forker := self._forker) is not None:
            self._forker = None
            await in_thread(forker.dismiss, GRACE)

    def _fork(self, group: int, files: list[int], holder: ExitStack) -> None:
        with holder, self._lock:  # macOS can lose a file that is closed while it is on its way
            forker, surroundings = self._forker, _surroundings()
            if forker is not None and not (forker.reaper.is_alive() and forker.surroundings == surroundings):
                forker.dismiss()
                forker = None
            self._forker = forker = forker or _Forker(surroundings)
            with suppress(OSError):
                socket.send_fds(forker.control, [group.to_bytes(4)], files)
                if forker.control.recv(1):
                    return
            self._forker = None
            forker.dismiss()
        raise Unavailable("the process that starts isolated actions ended; nothing was run")


def _pair(ours: ExitStack, theirs: ExitStack) -> tuple[socket.socket, int]:
    near, far = socket.socketpair()
    ours.enter_context(keep_from_children(near)).setblocking(False)
    return near, theirs.enter_context(far).fileno()
