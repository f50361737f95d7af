"""Which incidents have the same cause."""

import hashlib
import re
from functools import lru_cache

from mendflow.base.errors import Failure

_LONGEST = 2000
_DEV = "dev"  # begins the id of a group of development runs; no hash does, as `v` is no hex digit
_QUOTED = re.compile(r"""(?<!\w)(?:'[^']*'|"[^"]*"|`[^`]*`|“[^”]*”|\u2018[^\u2019]*\u2019)(?!\w)""")
_WORD = re.compile(r"[\w@+-]+(?:\.[\w@+-]+)*")
_VARYING = re.compile(
    r"\d|@|^[a-fA-F-]{12,}$|^[a-z]+_(?=.*[a-z])(?=.*[A-Z])[A-Za-z]{6,}$"  # a number, an address or an id
    r"|^(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun|Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec|AM|PM)$"
)
_SEVERAL = re.compile(r"#(?:[\s,.:/]{0,2}#)+")


def gist(message: str) -> str:
    """The message with `#` for each id, number, time and quoted value."""
    text = _QUOTED.sub("#", message[:_LONGEST])
    return _SEVERAL.sub("#", _WORD.sub(lambda word: "#" if _VARYING.search(word[0]) else word[0], text))


def group_of(workflow: str, error: Failure, *, is_dev: bool = False) -> str:
    """The id of the group. Development runs have their own, so that a trial hides no real failure."""
    return (_DEV * is_dev + _digest(workflow, error.step or "", error.type, error.message[:_LONGEST]))[:12]


@lru_cache(maxsize=256)  # in an outage, thousands of runs fail with one message
def _digest(workflow: str, step: str, type: str, message: str) -> str:
    return hashlib.sha256("\0".join((workflow, step, type, gist(message))).encode()).hexdigest()


def is_dev(group: str) -> bool:
    """Whether the group is one of development runs."""
    return group.startswith(_DEV)
