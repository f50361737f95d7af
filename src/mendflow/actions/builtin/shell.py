"""Runs a program, without a shell."""

import os
import subprocess
from typing import IO, Annotated

from mendflow.actions.failures import failed, too_large, unfit
from mendflow.actions.parameters import Fields, about, as_text
from mendflow.actions.processes import Child, ending
from mendflow.actions.threads import in_thread
from mendflow.actions.toolkit import Toolkit
from mendflow.base.context import Context
from mendflow.base.files import file_bytes, is_file, to_file
from mendflow.base.values import Json
from mendflow.secrets.ambient import PREFIX, credentials
from mendflow.secrets.vault import OWN_CREDENTIALS

_KEPT_IN_ERRORS = 64_000  # characters from the end of each stream

USED_AS_TEXT = ("command",)


class Parameters(Fields):
    command: Annotated[list[str | int | float | bool], about("The program, then its arguments.")]
    stdin: Annotated[Json, about("The program's input; anything but text or a file is written as JSON.")] = None
    env: Annotated[dict[str, Json] | None, about("More environment variables; null removes one.")] = None
    cwd: Annotated[str, about("The working folder, from the project's.")] = "."


async def execute(params: Parameters, context: Context, toolkit: Toolkit) -> Json:
    limit = toolkit.services.payload_limit
    stdout, stderr = bytearray(), bytearray()

    def collect(pipe: IO[bytes], into: bytearray) -> None:
        with pipe:
            while chunk := pipe.read(65_536):
                into += chunk
                if len(stdout) + len(stderr) > limit:
                    return child.kill()
        return None

    with _start(params, toolkit) as child:
        code = await child.wait(
            in_thread(collect, child.process.stdout, stdout), in_thread(collect, child.process.stderr, stderr)
        )
    program = params.command[0]
    if len(stdout) + len(stderr) > limit:
        raise too_large(f"the output of {program}", len(stdout) + len(stderr), limit)
    streams = {"stdout": stdout.decode(errors="replace"), "stderr": stderr.decode(errors="replace")}
    if code == 0 and streams["stdout"].encode() != stdout:  # later steps work with it, so no byte may be replaced
        return streams | {"stdout": to_file(stdout), "code": code}
    return outcome(str(program), code, streams, toolkit)


def outcome(program: str, code: int, streams: dict[str, str], toolkit: Toolkit) -> Json:
    if code == 0:
        return streams | {"code": code}
    # Masked first, as a cut could leave part of a secret that nothing would recognise.
    mask = toolkit.services.vault.for_showing([value for _, value in credentials(os.environ)]).mask_text
    tails = {name: mask(text)[-_KEPT_IN_ERRORS:] for name, text in streams.items()}
    last_words = tails["stderr"].strip().rpartition("\n")[2][:500]
    message = f"{program} {ending(code)}{last_words and ': '}{last_words}"
    raise failed("CommandError", message, retryable=True, details=tails | {"code": code}, outcome_unknown=code < 0)


def _start(params: Parameters, toolkit: Toolkit) -> Child:
    if not params.command:
        raise unfit("shell needs a command: a list of the program and its arguments")
    inherited = {name: text for name, text in os.environ.items() if not name.startswith(PREFIX)}
    given = inherited | dict.fromkeys(OWN_CREDENTIALS) | (params.env or {})
    try:
        return Child(
            [as_text(argument) for argument in params.command],
            _input(params.stdin),
            env={name: as_text(value) for name, value in given.items() if value is not None},
            cwd=toolkit.folder / params.cwd,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            bufsize=0,
        )
    except ValueError as error:
        raise unfit(f"{params.command[0]} cannot be given these arguments or variables: {error}") from None
    except OSError as error:
        raise not_started(str(params.command[0]), error) from None


def _input(stdin: Json) -> bytes:
    if not is_file(stdin):
        return b"" if stdin is None else as_text(stdin).encode()
    try:
        return file_bytes(stdin)
    except ValueError as error:
        raise unfit(f"`stdin`: {error}") from None


def not_started(program: str, error: OSError) -> Exception:
    missing = isinstance(error, FileNotFoundError)
    return failed(
        "CommandError",
        f"{program} could not be started: {error}",
        retryable=not (missing or isinstance(error, PermissionError | NotADirectoryError)),
        details={"stdout": "", "stderr": str(error), "code": 127 if missing else 126},
    )
