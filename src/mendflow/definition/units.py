"""Durations, sizes, rates, percentages and time zones, as people write them."""

import re
from datetime import tzinfo

from mendflow.definition.spelling import kind_of, nearest, quoted

_NUMBER = r"(\d{1,20}(?:\.\d{1,20})?|\.\d{1,20})"
_DAY = 86_400
_LONGEST = 100 * 366 * _DAY
_SECONDS = {
    name: seconds
    for names, seconds in (
        ("ms msec msecs millisecond milliseconds", 0.001),
        ("s sec secs second seconds", 1),
        ("m min mins minute minutes", 60),
        ("h hr hrs hour hours", 3600),
        ("d day days", _DAY),
        ("w week weeks", 7 * _DAY),
    )
    for name in names.split()
}
_BYTES = {"": 1, "b": 1, "kb": 10**3, "mb": 10**6, "gb": 10**9, "tb": 10**12}
_PART = rf"{_NUMBER}\s*([a-z]+)"
_ISO = rf"p(?:{_NUMBER}w)?(?:{_NUMBER}d)?(?:t(?=.)(?:{_NUMBER}h)?(?:{_NUMBER}m)?(?:{_NUMBER}s)?)?"


def duration(value: object) -> float:
    """Seconds."""
    seconds = value if kind_of(value) == "a number" else _seconds(_text(value))
    if not isinstance(seconds, int | float) or not seconds >= 0:
        raise _refusal(value, "a duration", "`250ms`, `30s`, `1h30m`, `2d` or a number of seconds")
    if seconds > _LONGEST:
        raise ValueError(f"{quoted(str(value))} is longer than the longest duration, 100 years")
    return float(seconds)


def size(value: object) -> int:
    """Bytes."""
    found = re.fullmatch(rf"{_NUMBER}\s*([a-z]*)", _text(value))
    if not found or found[2] not in _BYTES:
        raise _refusal(value, "a size", "`500KB`, `32MB` or a number of bytes")
    return round(float(found[1]) * _BYTES[found[2]])


def rate(value: object) -> float:
    """Events per second."""
    found = re.fullmatch(rf"{_NUMBER}(?:\s*/\s*(.+))?", _text(value))
    period = found and (_SECONDS.get(found[2] or "s") or _seconds(found[2]))
    if not found or not period or not float(found[1]):
        raise _refusal(value, "a rate above zero", "`10/s`, `600/min` or `100/15m`")
    return float(found[1]) / period


def percentage(value: object) -> float:
    """From 0 to 100."""
    found = re.fullmatch(rf"{_NUMBER}\s*%", _text(value))
    if not found or float(found[1]) > 100:
        raise _refusal(value, "a percentage", "one from `0%` to `100%`")
    return float(found[1])


def time_zone(name: object) -> tzinfo:
    from zoneinfo import ZoneInfo, available_timezones

    try:
        return ZoneInfo(str(name))
    except (KeyError, ValueError, TypeError, OSError):
        example = nearest(str(name), sorted(available_timezones())) or "Europe/Berlin"
        raise _refusal(name, "a time zone", f"a name such as `{example}`") from None


def _text(value: object) -> str:
    text = str(value).strip().lower() if kind_of(value) in ("text", "a number") else ""
    return text if len(text) <= 100 else ""


def _seconds(text: str) -> float | None:
    if re.fullmatch(_NUMBER, text):
        return float(text)
    if (iso := re.fullmatch(_ISO, text)) and any(iso.groups()):
        parts = [(count, unit) for count, unit in zip(iso.groups(), "wdhms", strict=True) if count]
    elif re.fullmatch(rf"(?:{_PART}(?:[\s,]|and\b)*)+", text):
        parts = re.findall(_PART, text)
    else:
        return None
    if any(unit not in _SECONDS for _, unit in parts):
        return None
    return round(sum(float(count) * _SECONDS[unit] for count, unit in parts), 9)


def _refusal(value: object, wanted: str, examples: str) -> ValueError:
    shown = quoted(str(value)) if kind_of(value) in ("text", "a number") else kind_of(value)
    return ValueError(f"{shown} is not {wanted}; write {examples}")
