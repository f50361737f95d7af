"""The one step of `mendflow exec`: a command whose streams pass through. No workflow file can name it."""

import asyncio
import os
import select
import signal
import subprocess
from contextlib import suppress
from dataclasses import dataclass
from typing import IO

from mendflow.actions.builtin.shell import not_started, outcome
from mendflow.actions.failures import unfit
from mendflow.actions.parameters import Fields
from mendflow.actions.threads import in_thread
from mendflow.actions.toolkit import Toolkit
from mendflow.base.context import Context, callers
from mendflow.base.values import Json

_KEPT = 16_000  # characters from the end of each stream
_WINDOW = 16 * _KEPT  # bytes; the margin lets a secret be masked whole before the cut
_LOOK_EVERY = 0.05
# Reads what to kill, and kills it if its input then closes with no further line, as it does when the owner dies.
_WARDEN = ("/bin/sh", "-c", "trap '' HUP INT TERM; read target && { read _ || kill -s KILL -- $target; }")


@dataclass(slots=True)
class Caller:
    """The file descriptors that a command is given, and a way to signal it."""

    stdin: int = subprocess.DEVNULL
    stdout: int = 1
    stderr: int = 2
    target: int | None = None  # while the command runs: its process, or its group if negative

    def pass_on(self, number: int) -> bool:
        """False if no command is running."""
        if self.target is None:
            return False
        if self.target < 0 or number != signal.SIGINT:  # a terminal sends its Ctrl-C to the command too
            with suppress(ProcessLookupError, PermissionError):
                os.kill(self.target, number)
        return True


class Parameters(Fields):
    command: list[str]
    cwd: str


async def execute(params: Parameters, context: Context, toolkit: Toolkit) -> Json:
    caller, quiet = callers.get(Caller()), subprocess.DEVNULL  # a redrive has no caller
    # Only the terminal's own process group may read from it.
    group = None if caller.stdin != subprocess.DEVNULL and _has_terminal() else 0
    with subprocess.Popen(
        _WARDEN, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, env={}, process_group=0, bufsize=0
    ) as warden:
        assert warden.stdin is not None
        process = _start(params, caller.stdin, group)
        caller.target = process.pid if group is None else -process.pid
        warden.stdin.write(b"%d\n" % caller.target)
        try:
            code, stdout, stderr = await asyncio.gather(
                in_thread(process.wait),
                in_thread(_relay, process, process.stdout, caller.stdout),
                in_thread(_relay, process, process.stderr, caller.stderr),
            )
        finally:
            caller.target = None
            if process.returncode is not None:
                with suppress(BrokenPipeError):
                    warden.stdin.write(b"\n")
    mask = toolkit.services.vault.mask_text
    tails = {"stdout": mask(stdout)[-_KEPT:], "stderr": mask(stderr)[-_KEPT:]}
    return outcome(params.command[0], code, tails, toolkit)


def _start(params: Parameters, stdin: int, group: int | None) -> subprocess.Popen[bytes]:
    if not params.command:
        raise unfit("there is no command to run")
    pipe = subprocess.PIPE
    try:
        return subprocess.Popen(
            params.command, cwd=params.cwd, stdin=stdin, stdout=pipe, stderr=pipe, process_group=group, bufsize=0
        )
    except OSError as error:
        raise not_started(params.command[0], error) from None


def _relay(process: subprocess.Popen[bytes], pipe: IO[bytes], to: int) -> str:
    """Gives the end of what passed. If the reader leaves, the pipe closes, as it would with no one in between."""
    tail = bytearray()
    with pipe, suppress(OSError):
        while True:
            ended = process.returncode is not None  # what it left running may hold the pipe open
            if not select.select([pipe], [], [], 0 if ended else _LOOK_EVERY)[0]:
                if ended:
                    break
                continue
            if not (chunk := pipe.read(65_536)):
                break
            tail += chunk
            del tail[:-_WINDOW]
            while chunk:
                select.select([], [to], [])
                chunk = chunk[os.write(to, chunk) :]
    return tail.decode(errors="replace")


def _has_terminal() -> bool:
    try:
        os.close(os.open(os.ctermid(), os.O_RDONLY))
    except OSError:
        return False
    return True
