"""Keeps what an action writes to Python's `logging` with its attempt, which a context variable names.

From an engine's first Python action until the last such engine closes, `logging`'s record factory is wrapped. That sees
each record before any handler does, whenever the handler was added, and it changes no logger.
"""

import logging
import os
import threading
import traceback
from collections.abc import Callable
from typing import Any

from mendflow.actions import given_secrets, logs
from mendflow.base import process
from mendflow.base.context import Context, current
from mendflow.secrets import Vault

_lock = threading.Lock()  # engines may run in several threads
_vaults: set[Vault] = set()  # one for each engine that captures
_stand_ins: dict[Vault, Callable[[str], str | None]] = {}


def _unlock_in_child() -> None:
    global _lock
    _lock = threading.Lock()


os.register_at_fork(after_in_child=_unlock_in_child)


class _Keeper:
    """A record factory around the program's own. Only the newest acts, as the program may have wrapped an older one."""

    newest: "_Keeper | None" = None

    def __init__(self) -> None:
        self.inner = logging.getLogRecordFactory()

    def __call__(self, *args: Any, **named: Any) -> logging.LogRecord:
        record = self.inner(*args, **named)
        # `logging.makeLogRecord` asks for an empty record, which has no level.
        if (context := current.get(None)) is not None and self is _Keeper.newest and record.levelno is not None:
            _conceal(record, context)
            if record.levelno >= logging.INFO:
                text = "\n".join(filter(None, [_message(record), record.exc_text]))
                logs.keep(context, record.levelname.lower(), text)
        return record


def start(vault: Vault) -> None:
    """Captures for the engine with this vault. Call it before each attempt: the program may replace the factory."""
    if vault in _vaults and logging.getLogRecordFactory() is _Keeper.newest:
        return
    with _lock:
        _vaults.add(vault)
        if logging.getLogRecordFactory() is not _Keeper.newest:
            _Keeper.newest = _Keeper()
            logging.setLogRecordFactory(_Keeper.newest)
        if process.is_ours and logging.root.level > logging.INFO:
            _ask_for_info()


def withhold(vault: Vault, stand_in: Callable[[str], str | None]) -> None:
    """Starts to capture, and replaces all that a run logs with the text, if any, that `stand_in` gives for its id."""
    _stand_ins[vault] = stand_in
    start(vault)


def stop(vault: Vault) -> None:
    """Ends one engine's capture. After the last, the program has its own record factory back."""
    with _lock:
        _vaults.discard(vault)
        _stand_ins.pop(vault, None)
        if not _vaults and (keeper := _Keeper.newest) is not None:
            _Keeper.newest = None
            if logging.getLogRecordFactory() is keeper:
                logging.setLogRecordFactory(keeper.inner)


def _ask_for_info() -> None:
    """Has INFO lines made, so that they can be kept. The root logger's handlers get no more than before."""
    root, least = logging.root, logging.root.level

    def is_wanted(record: logging.LogRecord) -> bool:
        if record.levelno >= least:
            return True
        logger = logging.getLogger(record.name)
        while not logger.level and logger.parent is not None:
            logger = logger.parent
        return logger is not root

    if not root.handlers:
        root.addHandler(shown := logging.StreamHandler())
        shown.addFilter(lambda record: current.get(None) is None and record.name != "mendflow.incidents")
    for handler in root.handlers:
        handler.addFilter(is_wanted)
    root.setLevel(logging.INFO)


def _conceal(record: logging.LogRecord, context: Context) -> None:
    """Takes secrets, and a confidential run's data, out of a record."""
    for stand_in in list(_stand_ins.values()):
        if (text := stand_in(context.run_id)) is not None:
            record.msg, record.args, record.exc_info, record.exc_text = text, None, None, None
            return
    if (masked := _masked(message := _message(record), context)) != message:
        record.msg, record.args = masked, None
    if record.exc_info and (error := record.exc_info[1]):
        # A formatter prints `exc_text` when there is one, so `exc_info` can stay for error reporters.
        record.exc_text = _masked(record.exc_text or "".join(traceback.format_exception(error)).rstrip(), context)


def _message(record: logging.LogRecord) -> str:
    try:
        return record.getMessage()
    except Exception as error:  # a handler would print the arguments unmasked when it reports the mistake
        record.msg, record.args = f"{record.msg!r} could not be formatted: {error}", None
        return record.msg


def _masked(text: str, context: Context) -> str:
    for vault in list(_vaults):
        text = vault.mask_text(text)
    return masker.hide_secrets(text) if (masker := given_secrets.masker(context)) else text
