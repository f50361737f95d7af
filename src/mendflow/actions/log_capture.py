"""Keeps what an action writes to Python's `logging` with its attempt, which a context variable names.

From an engine's first Python action until the last such engine closes, three things are added to the program's logging:

- A handler on the root logger, and on each logger that does not propagate, keeps the lines.
- The root logger's level is lowered to INFO, or those lines would never be made.
- A filter on the program's own handlers drops what only the lowered level let through, and masks what actions log.
"""

import logging
import os
import threading
import traceback
from collections.abc import Callable, Iterator

from mendflow.actions import given_secrets, logs
from mendflow.base.context import Context, current
from mendflow.secrets import Vault

_lock = threading.Lock()  # engines may run in several threads
_vaults: set[Vault] = set()  # one for each engine that captures
_stand_ins: dict[Vault, Callable[[str], str | None]] = {}


def _unlock_in_child() -> None:
    global _lock
    _lock = threading.Lock()


os.register_at_fork(after_in_child=_unlock_in_child)


class _LoweredLevel(int):
    """INFO, in a form that can be told from an INFO that the program sets."""

    original: int


class _Keeper(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if (context := current.get(None)) is not None:
            if record.levelno >= logging.INFO:
                _conceal(record, context)
                text = "\n".join(filter(None, [_message(record), record.exc_text]))
                logs.keep(context, record.levelname.lower(), text)
        elif all(handler is self for logger in _path(record) for handler in logger.handlers):
            # `logging` has a last resort for a record that meets no handler, and this one must not count as one.
            fallback = logging.lastResort
            if fallback is not None and record.levelno >= fallback.level and _is_wanted(record):
                fallback.handle(record)


_keeper = _Keeper()


def start(vault: Vault) -> None:
    """Captures for the engine that has this vault. Call it before each attempt, to meet any new handlers."""
    root = logging.root
    with _lock:
        _vaults.add(vault)
        for logger in _loggers():
            if (logger is root or not logger.propagate) and _keeper not in logger.handlers:
                logger.addHandler(_keeper)
            for handler in logger.handlers:
                if handler is not _keeper:
                    handler.addFilter(_filter)
        if root.level > logging.INFO:
            lowered = _LoweredLevel(logging.INFO)
            lowered.original = root.level
            root.setLevel(lowered)


def withhold(vault: Vault, stand_in: Callable[[str], str | None]) -> None:
    """Starts to capture, and replaces all that a run logs with the text, if any, that `stand_in` gives for its id."""
    _stand_ins[vault] = stand_in
    start(vault)


def stop(vault: Vault) -> None:
    """Ends one engine's capture. After the last, the program's logging is as it was."""
    with _lock:
        if vault not in _vaults:
            return
        _vaults.remove(vault)
        _stand_ins.pop(vault, None)
        if _vaults:
            return
        if isinstance(level := logging.root.level, _LoweredLevel):
            logging.root.setLevel(level.original)
        for logger in _loggers():
            logger.removeHandler(_keeper)
            for handler in logger.handlers:
                handler.removeFilter(_filter)


def _loggers() -> list[logging.Logger]:
    named = list(logging.root.manager.loggerDict.values())
    return [logging.root, *[logger for logger in named if isinstance(logger, logging.Logger)]]


def _path(record: logging.LogRecord) -> Iterator[logging.Logger]:
    """The loggers whose handlers a record is offered to."""
    logger: logging.Logger | None = logging.getLogger(record.name)
    while logger is not None:
        yield logger
        logger = logger.parent if logger.propagate else None


def _is_wanted(record: logging.LogRecord) -> bool:
    """Whether the program's own levels let this record through."""
    level = logging.getLogger(record.name).getEffectiveLevel()
    return not isinstance(level, _LoweredLevel) or record.levelno >= level.original


def _filter(record: logging.LogRecord) -> bool:
    if not _is_wanted(record):
        return False
    if (context := current.get(None)) is not None:
        _conceal(record, context)
    return True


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
