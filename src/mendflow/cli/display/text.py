"""Values as short, harmless text."""

import re
import shlex
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

from mendflow.base.values import Json, encode

if TYPE_CHECKING:
    from mendflow.api.views import Error, Group

# Control characters, which a terminal would obey, and those that reorder the text around them.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    return _UNSAFE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def spell(project: Path, words: str) -> str:
    """A command as it must be typed, to reach this project from the current folder."""
    return f"mendflow {words}" + (f" --project {shlex.quote(str(project))}" if project != Path() else "")


def one_line(text: str, most: int = 200) -> str:
    line = " ".join(text[: most * 2].split())
    return line if len(line) <= most and len(text) <= most * 2 else line[: most - 1] + "…"


def labelled(labels: dict[str, str], most: int = 200) -> str:
    """Labels as `--label` takes them."""
    return one_line(" ".join(f"{name}={value}" for name, value in labels.items()), most)


def brief(value: Json, most: int = 200) -> str:
    text = encode(value)[: most * 4 + 4].decode(errors="ignore")
    return text if len(text) <= most else text[: most - 1] + "…"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def span(seconds: float) -> str:
    if seconds < 0.9995:
        return f"{max(seconds, 0) * 1000:.0f}ms"
    if seconds < 59.95:
        return f"{seconds:.1f}s"
    minutes, rest = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    return f"{days}d{hours}h" if days else f"{hours}h{minutes:02}m" if hours else f"{minutes}m{rest:02}s"


def between(start: datetime | None, end: datetime | None) -> str:
    """The time from `start` to `end`, as text. None stands for now."""
    now = datetime.now(UTC)
    return span(((end or now) - (start or now)).total_seconds())


def local(moment: datetime) -> str:
    return f"{moment.astimezone():%Y-%m-%d %H:%M:%S}"


def cause(error: "Error | Group", most: int = 200) -> str:
    return one_line(f"{error.type}: {error.message}", most)
