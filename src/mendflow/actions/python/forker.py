"""The program that forks a process for each isolated attempt. It has one thread, and sees no user's code or data.

Its input is a socket. A request is a process group's id with three files: a leash, the child's input and the pipe for
its reports. The child's exit code is written to the leash, and a leash that is let go kills the child.
"""

import gc
import os
import selectors
import signal
import socket
import traceback
from contextlib import suppress
from typing import NoReturn

from mendflow.actions.python import child


class _Forker:
    def __init__(self) -> None:
        self._control = socket.socket(fileno=0)
        self._leashes: dict[int, int] = {}  # by the id of each child that is not reaped yet
        self._wakeup, self._bell = os.pipe()
        os.set_blocking(self._bell, False)
        signal.set_wakeup_fd(self._bell, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        self._watched = selectors.PollSelector()
        self._watched.register(self._control, selectors.EVENT_READ)
        self._watched.register(self._wakeup, selectors.EVENT_READ)

    def serve(self) -> None:
        while self._leashes or self._control in self._watched.get_map():
            key, _ = self._watched.select()[0]
            if key.fileobj is self._control:
                self._take_request()
            elif key.fd == self._wakeup:
                self._reap()
            else:
                self._watched.unregister(key.fd)
                os.kill(key.data, signal.SIGKILL)  # in case it left its group

    def _take_request(self) -> None:
        files: list[int] = []
        with suppress(ConnectionError):
            group, files, _, _ = socket.recv_fds(self._control, 4, 3)
        if not files:
            self._watched.unregister(self._control)
            return
        leash, feed, reports = files
        if not (pid := os.fork()):
            self._become_child(leash, feed, reports)
        os.close(feed)
        os.close(reports)
        self._leashes[pid] = leash
        self._watched.register(leash, selectors.EVENT_READ, pid)
        try:
            os.setpgid(pid, int.from_bytes(group))
        except OSError:  # the attempt was given up, and its group is gone
            os.kill(pid, signal.SIGKILL)
        with suppress(ConnectionError):
            self._control.send(b".")

    def _become_child(self, leash: int, feed: int, reports: int) -> NoReturn:
        try:
            signal.set_wakeup_fd(-1)
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            os.dup2(feed, self._control.detach())
            for file in (feed, leash, self._wakeup, self._bell, *self._leashes.values()):
                os.close(file)
            child.main(reports)
            os._exit(0)  # threads that the function left behind must not keep the step open
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(1)

    def _reap(self) -> None:
        os.read(self._wakeup, 4096)
        while self._leashes and (ended := os.waitpid(-1, os.WNOHANG))[0]:
            leash = self._leashes.pop(ended[0])
            with suppress(KeyError, ConnectionError):  # it was let go
                self._watched.unregister(leash)
                os.write(leash, b"%d" % os.waitstatus_to_exitcode(ended[1]))
            os.close(leash)


if __name__ == "__main__":
    gc.freeze()  # or a child's first collection would copy every page
    _Forker().serve()
    os._exit(0)
