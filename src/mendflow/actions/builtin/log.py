"""Writes a line to the run's log."""

from typing import Annotated

from mendflow.actions import logs
from mendflow.actions.failures import unfit
from mendflow.actions.parameters import Fields, about, as_text
from mendflow.actions.toolkit import Toolkit
from mendflow.base.context import Context
from mendflow.base.values import Json

_LEVELS = ("debug", "info", "warning", "error", "critical")


class Parameters(Fields):
    message: Annotated[Json, about("What to write; anything but text is written as JSON.")]
    level: Annotated[str, about("debug, info, warning, error or critical.")] = "info"


async def execute(params: Parameters, context: Context, toolkit: Toolkit) -> None:
    level = "warning" if params.level.lower() == "warn" else params.level.lower()
    if level not in _LEVELS:
        raise unfit(f"{params.level!r} is not a log level; use one of {', '.join(_LEVELS)}")
    logs.keep(context, level, as_text(toolkit.services.vault.mask(params.message)))
