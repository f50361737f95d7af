"""Runs a function in a child process. The child reports on a pipe, in lines of `[kind, value]`."""

import sys
from pathlib import Path
from typing import IO

import msgspec

from mendflow.actions import given_secrets, logs
from mendflow.actions.processes import ending
from mendflow.actions.python.forks import Forks
from mendflow.actions.services import Executor, Services
from mendflow.base.context import Context
from mendflow.base.errors import Failed, Failure, Unavailable
from mendflow.base.values import Json, decode, encode
from mendflow.definition.settings import Settings


class Request(msgspec.Struct):
    action: str
    folder: str | None
    search_path: list[str]
    params: Json
    context: tuple[str, str, int, str, Json]
    vars: Json
    named_secrets: dict[str, str]
    secrets: list[str]
    payload_limit: int
    lifespan: str | None
    around_step: str | None


def isolated(action: str, folder: Path | None, services: Services, forks: Forks, settings: Settings) -> Executor:
    async def execute(params: Json, context: Context) -> object:
        context.starting_up = True
        request = Request(
            action,
            None if folder is None else str(folder),
            [str(entry) for entry in sys.path],
            params,
            (context.run_id, context.path, context.attempt, context._identity, context.last_heartbeat),
            context.vars,
            services.vault.named(),
            list(services.vault.values()),
            services.payload_limit,
            settings.lifespan,
            settings.around_step,
        )
        outcome: dict[str, Json] = {}
        given_secrets.note_marked(context, params)
        code = await forks.run(encode(request), lambda pipe: _listen(pipe, context, outcome))
        if "result" in outcome:
            given_secrets.guard(context._secrets, context._vault, outcome["result"])
            return outcome["result"]
        if "unavailable" in outcome:
            raise Unavailable(outcome["unavailable"])
        if "failure" in outcome:
            raise Failed(msgspec.convert(outcome["failure"], Failure))
        message = f"the process of {action} {'ended' if code is None else ending(code)} before it gave a result"
        raise Failed(Failure("CrashError", message, "server", True, {"code": code}, outcome_unknown=True))

    return execute


def _listen(pipe: IO[bytes], context: Context, outcome: dict[str, Json]) -> None:
    with pipe:
        for line in pipe:
            if not line.endswith(b"\n"):  # the child died while writing it
                return
            kind, value = decode(line)
            if kind == "ready":
                context.starting_up = False
            elif kind == "heartbeat":
                context.heartbeat(value)
            elif kind == "log":
                logs.keep(context, value["level"], value["message"])
            else:
                outcome[kind] = value
                return
