"""The server's log, on standard error: a JSON object a line, or plain lines on a terminal. Secrets are masked."""

import logging
from collections.abc import Callable
from typing import TextIO

from mendflow.base.values import encode, iso

log = logging.getLogger("mendflow.server")

_FIELDS = ("project", "run", "workflow", "actor")


class _Formatter(logging.Formatter):
    def __init__(self, mask: Callable[[str], str], as_json: bool) -> None:
        super().__init__()
        self._mask = mask
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        text = (
            super().format(record) if record.exc_info or record.exc_text or record.stack_info else record.getMessage()
        )
        message = self._mask(text).encode(errors="backslashreplace").decode()
        fields = {name: str(value) for name in _FIELDS if (value := getattr(record, name, None))}
        at, level = iso(record.created), record.levelname.lower()
        if self._as_json:
            return encode({"at": at, "level": level, "logger": record.name, "message": message} | fields).decode()
        line = " ".join([at, level, message, *(f"{name}={value}" for name, value in fields.items())])
        return "".join(each if each.isprintable() or each == "\n" else repr(each)[1:-1] for each in line)


def configure(stream: TextIO, mask: Callable[[str], str], level: str) -> None:
    handler = logging.StreamHandler(stream)
    handler.setFormatter(_Formatter(mask, as_json=not stream.isatty()))
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger("mendflow").setLevel(level.upper())
