"""A short secret turns up by chance inside other words and numbers, so it counts only where it stands alone."""

import re

_SHORT = 8
_LETTER = re.compile(r"[^\W\u0e00-\U0010ffff]")  # many scripts from Thai on put no space between words
# An escape or a terminal's colour code ends in a letter or digit, but is no part of the word after it.
_ESCAPE = re.compile(r"(?:\\[bfnrt]|\\u\w{4}|\\x\w\w|%(?:25)?[0-9A-Fa-f]{2}|\[[\d;]*m)\Z")
_LOOK_BACK = 24


def is_short(secret: str) -> bool:
    """Whether it is masked only as a whole word."""
    return len(secret.strip()) < _SHORT


def stands_alone(data: bytes, start: int, end: int) -> bool:
    """Whether that span of UTF-8 text is neither the rest of a word nor the start of a longer one."""
    word = data[start:end].decode(errors="ignore")
    if _LETTER.match(word[-1:]) and _LETTER.match(data[end : end + 4].decode(errors="ignore")):
        return False
    before = data[max(start - _LOOK_BACK, 0) : start].decode(errors="ignore")
    return not (_LETTER.match(word) and _LETTER.match(before[-1:])) or _ESCAPE.search(before) is not None
