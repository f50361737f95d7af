"""A date's format, written with `%` as for `strftime`, or with letters as in `YYYY-MM-DD`."""

import re
from datetime import datetime

from mendflow.base.values import Json
from mendflow.definition.expressions.runtime import expect
from mendflow.definition.spelling import quoted

_FIELDS = {
    letters: directive
    for spellings, directive in (
        ("YYYY yyyy", "%Y"),
        ("YY yy", "%y"),
        ("MMMM", "%B"),
        ("MMM", "%b"),
        ("MM", "%m"),
        ("M", "%-m"),
        ("DD dd", "%d"),
        ("D d", "%-d"),
        ("dddd EEEE", "%A"),
        ("ddd EEE", "%a"),
        ("HH", "%H"),
        ("H", "%-H"),
        ("hh", "%I"),
        ("h", "%-I"),
        ("mm", "%M"),
        ("ss", "%S"),
        ("SSS", "%L"),
        ("A a", "%p"),
        ("Z", "%:z"),
        ("T", "T"),
    )
    for letters in spellings.split()
}
_FOR_READING = {"%L": "%f", "%:z": "%z", "%-": "%", "%%": "%%"}


def write_date(moment: datetime, format: Json) -> str:
    """The moment as text."""
    # The C library lacks two of these, and works out `%s` in the machine's own zone.
    offset = moment.strftime("%z")
    own = {
        "%s": str(int(moment.timestamp())),
        "%L": f"{moment.microsecond // 1000:03}",
        "%:z": f"{offset[:3]}:{offset[3:5]}",
    }
    return moment.strftime(re.sub("%(?:[%sL]|:z)", lambda found: own.get(found[0], "%%"), _directives(format)))


def read_date(text: str, format: Json) -> datetime:
    """The moment that the text spells."""
    directives = re.sub("%(?:[%L-]|:z)", lambda found: _FOR_READING[found[0]], _directives(format))
    try:
        return datetime.strptime(text, directives)
    except re.error:
        raise ValueError(f"the format {quoted(format)} has a field twice") from None


def _directives(format: Json) -> str:
    if len(expect(format, "text")) > 200 or re.search(r"%[-_^#]*\d{3}", format):
        raise ValueError("the date's format is too long")
    if "%" in format:
        return str(format)

    def translate(token: re.Match[str]) -> str:
        if token[0][0] in "['":
            return token[0][1:-1]
        if token[0] not in _FIELDS:
            raise ValueError(
                f"{quoted(token[0])} in {quoted(format)} is no field of a date; write a format such as "
                "`YYYY-MM-DD HH:mm:ss` or `%Y-%m-%d`, with other words in square brackets"
            )
        return _FIELDS[token[0]]

    directives = re.sub(r"\[[^\]]*\]|'[^']*'|([A-Za-z])\1*", translate, format)
    if re.search(r"[HI]:%m|%[Yyd][-/.]?%M|%M[-/.]%[Yyd]", directives):
        raise ValueError(f"{quoted(format)} mixes up `MM`, the month, and `mm`, the minute")
    return directives
