"""The lines that are kept with an attempt."""

import time

from mendflow.base.context import Context
from mendflow.base.values import iso

MOST_LINES = 1_000
_LONGEST_LINE = 4_000


def keep(context: Context, level: str, masked: str) -> None:
    """Adds a line. Past the bound the first half stays, and the second half holds the latest lines."""
    if len(masked) > _LONGEST_LINE:
        masked = f"{masked[: _LONGEST_LINE // 2]} … {masked[-_LONGEST_LINE // 2 :]}"
    logs = context.logs
    logs.append({"at": iso(time.time()), "level": level, "message": masked.encode(errors="backslashreplace").decode()})
    if len(logs) > MOST_LINES:
        gap = MOST_LINES // 2
        logs[gap : gap + 2] = [logs[gap] | {"level": "warning", "message": "(lines were left out here)"}]
