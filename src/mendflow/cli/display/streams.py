"""Keeps what steps and their subprocesses print apart from the command's own output, and masks it."""

import atexit
import contextlib
import os
import select
import sys
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, TextIO

from mendflow.base.values import encode
from mendflow.cli.display.text import printable

if TYPE_CHECKING:
    from mendflow.secrets import Vault

_CHUNK = 1 << 16
_LONGEST_LINE = 1 << 20


class Streams:
    """`out` and `err` are the real streams, whatever becomes of file descriptors 1 and 2."""

    def __init__(self) -> None:
        self.out, self.err = _copy(1), _copy(2)
        self.divert: Callable[[str], None] | None = None  # a live display takes what would be printed across it
        self._pipes: dict[int, tuple[TextIO, bytearray]] = {}
        self._lock = threading.RLock()
        self._vault: Vault | None = None

    def capture(self, vault: "Vault", *, stdout_to: TextIO) -> None:
        """Takes over file descriptors 1 and 2 until the process ends. Calling it again only changes the vault."""
        self._vault = vault
        if self._pipes:
            return
        for descriptor, target in ((1, stdout_to), (2, self.err)):
            reading, writing = os.pipe()
            os.set_blocking(reading, False)
            os.dup2(writing, descriptor)
            os.close(writing)
            self._pipes[reading] = target, bytearray()
        sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
        threading.Thread(target=self._pump, name="mendflow-output", daemon=True).start()
        atexit.register(self.settle)

    def settle(self, *, whole: bool = True) -> None:
        """Passes on all that was printed so far, so that it stands before what the command says next."""
        for stream in (sys.stdout, sys.stderr) if self._pipes else ():
            with contextlib.suppress(OSError, ValueError):
                stream.flush()
        with self._lock:
            for pipe in self._pipes:
                self._take(pipe, whole=whole)

    def write(self, stream: TextIO, text: str) -> None:
        """A reader that has left, as `head` does, is no reason to stop a run."""
        with self._lock, contextlib.suppress(BrokenPipeError):
            stream.write(text)
            stream.flush()

    def write_json(self, value: object) -> None:
        """A list goes item by item: runs that share a large input each print it."""
        with self._lock, contextlib.suppress(BrokenPipeError):
            write = self.out.buffer.write
            if isinstance(value, list) and value:
                for at, item in enumerate(value):
                    write(b"," if at else b"[")
                    write(encode(item))
                write(b"]")
            else:
                write(encode(value))
            self.write(self.out, "\n")

    def tell(self, stream: TextIO, lines: str) -> None:
        """Like `write`, but clear of a live display."""
        if self.divert is not None and stream.isatty():
            self.divert(lines)
        else:
            self.write(stream, lines)

    def mask(self, text: str) -> str:
        if self._vault is None:
            return text
        from mendflow.actions import given_secrets  # the engine has loaded it by now

        return given_secrets.hide_latest(self._vault.mask_text(text))

    def _pump(self) -> None:
        pipes = list(self._pipes)
        while pipes:
            for pipe in select.select(pipes, [], [])[0]:
                with self._lock:
                    if not self._take(pipe, whole=False):
                        pipes.remove(pipe)

    def _take(self, pipe: int, *, whole: bool) -> bool:
        """False once nothing can write to the pipe."""
        target, pending = self._pipes[pipe]
        chunk = None
        with contextlib.suppress(BlockingIOError):
            pending += (chunk := os.read(pipe, _CHUNK))
        end = len(pending) if whole else self._safe_end(pending)
        if end:
            text = self.mask(pending[:end].decode(errors="replace"))
            text = printable(text.replace("\r\n", "\n").replace("\r", "\n")).removesuffix("\n") + "\n"
            del pending[:end]
            with contextlib.suppress(OSError):  # the pipe must be emptied all the same, or the steps would hang
                self.tell(target, text)
        return chunk != b""

    def _safe_end(self, pending: bytearray) -> int:
        """How much can be passed on: whole lines, and no secret cut in two."""
        secrets = [secret.encode(errors="replace") for secret in self._vault.values()] if self._vault else []
        end = _line_start(pending, len(pending))
        if len(pending) - end > _LONGEST_LINE:
            end = len(pending) - max(map(len, secrets), default=0)
        while (
            begun := [
                at
                for secret in secrets
                if pending[end - 1 : end] in secret  # nearly always a line's end, which few secrets hold
                for at in range(max(end - len(secret) + 1, 0), end)
                if pending[at] == secret[0] and secret.startswith(pending[at : at + len(secret)])
            ]
        ):
            end = _line_start(pending, min(begun))
        return end


def _line_start(data: bytearray, at: int) -> int:
    return max(data.rfind(b"\n", 0, at), data.rfind(b"\r", 0, at)) + 1


def _copy(descriptor: int) -> TextIO:
    return os.fdopen(os.dup(descriptor), "w", encoding="utf-8", errors="backslashreplace")
