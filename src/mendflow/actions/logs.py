"""Keeps what an action logs with its attempt."""

import logging
import time
import traceback
from functools import cache
from weakref import WeakSet

from mendflow.actions import given_secrets
from mendflow.base.context import Context, current
from mendflow.base.values import iso
from mendflow.secrets import Vault

MOST_LINES = 1_000
_LONGEST_LINE = 4_000

_vaults: WeakSet[Vault] = WeakSet()


def keep(context: Context, level: str, masked: str) -> None:
    """Past the bound the first half stays, and the second half holds the latest lines."""
    if len(masked) > _LONGEST_LINE:
        masked = f"{masked[: _LONGEST_LINE // 2]} … {masked[-_LONGEST_LINE // 2 :]}"
    logs = context.logs
    logs.append({"at": iso(time.time()), "level": level, "message": masked.encode(errors="backslashreplace").decode()})
    if len(logs) > MOST_LINES:
        gap = MOST_LINES // 2
        logs[gap : gap + 2] = [logs[gap] | {"level": "warning", "message": "(lines were left out here)"}]


def capture(vault: Vault) -> None:
    _vaults.add(vault)
    _wrap_loggers()


@cache
def _wrap_loggers() -> None:
    """A handler on the root logger would change the level, and disable `basicConfig`, for the whole program."""
    is_enabled, call_handlers = logging.Logger.isEnabledFor, logging.Logger.callHandlers

    def enabled_in_actions(self: logging.Logger, level: int) -> bool:
        if is_enabled(self, level):
            return True
        return level >= logging.INFO and current.get(None) is not None and _has_no_level(self)

    def handle_in_actions(self: logging.Logger, record: logging.LogRecord) -> None:
        context = current.get(None)
        if context is None:
            return call_handlers(self, record)
        text = _masked(record, context)
        if record.levelno >= logging.INFO:
            keep(context, record.levelname.lower(), text)
        if is_enabled(self, record.levelno) and self.hasHandlers():
            record.msg, record.args, record.exc_info, record.exc_text = text, None, None, None
            call_handlers(self, record)
        return None

    logging.Logger.isEnabledFor = enabled_in_actions  # type: ignore[method-assign]
    logging.Logger.callHandlers = handle_in_actions  # type: ignore[method-assign]


def _has_no_level(logger: logging.Logger) -> bool:
    """A logger that someone made quieter stays so."""
    return logger.parent is None or (not logger.level and _has_no_level(logger.parent))


def _masked(record: logging.LogRecord, context: Context) -> str:
    try:
        text = record.getMessage()
    except Exception as error:  # as with any handler, a mistake in a log call does not fail the caller
        text = f"{record.msg!r} could not be formatted: {error}"
    if record.exc_info and record.exc_info[1]:
        text += "\n" + "".join(traceback.format_exception(record.exc_info[1])).rstrip()
    for vault in list(_vaults):
        text = vault.mask_text(text)
    return masker.hide_secrets(text) if (masker := given_secrets.masker(context)) else text
