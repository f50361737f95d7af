"""Filters for dates. Between filters a moment is ISO 8601 text, since only JSON passes through expressions."""

import re
from collections.abc import Callable
from datetime import UTC, datetime, timedelta, tzinfo

from mendflow.base.values import Json
from mendflow.definition.expressions.date_formats import read_date, write_date
from mendflow.definition.expressions.runtime import expect
from mendflow.definition.spelling import kind_of, quoted
from mendflow.definition.units import duration, time_zone


def _moment(value: Json, tz: str | None = None, pattern: str | None = None) -> datetime:
    """The moment in the zone `tz`. One without an offset is taken to be in that zone, or else in UTC."""
    zone: tzinfo | None = time_zone(tz) if tz is not None else None
    if pattern is not None:
        moment = read_date(expect(value, "text"), pattern)
    elif kind_of(value) == "a number":
        moment = _since_1970(value)
    else:
        moment = _parse(expect(value, "text").strip())
    if moment.tzinfo is None:
        return moment.replace(tzinfo=zone or UTC)
    return moment.astimezone(zone) if zone else moment


def _since_1970(number: float) -> datetime:
    """Thirteen digits are milliseconds; as seconds they would lie beyond the year 9999."""
    passed = timedelta(milliseconds=number) if 10**12 <= abs(number) < 10**13 else timedelta(seconds=number)
    return datetime.fromtimestamp(0, UTC) + passed


def _parse(text: str) -> datetime:
    if re.fullmatch(r"(?:[0-9]{10}|[0-9]{13})(?:\.[0-9]+)?", text):
        return _since_1970(float(text))
    if re.fullmatch(r"[0-9]{9,}(?:\.[0-9]+)?", text):  # Python would take the ninth digit for the `T`
        raise ValueError(
            f"{quoted(text)} has neither the 10 digits of seconds nor the 13 of milliseconds; "
            "read it with `| number` or with `parse_date('%Y%m%d%H%M')`"
        )
    try:
        if re.match(r"[A-Za-z]{3}, ", text):
            from email.utils import parsedate_to_datetime

            if (moment := parsedate_to_datetime(text)).tzinfo is None and text[-1].isalpha():
                raise ValueError  # it has ignored a zone that it does not know, such as CET
            return moment
        return datetime.fromisoformat(text.upper())
    except ValueError:
        raise ValueError(f"{quoted(text)} is not an ISO 8601 date; read it with `parse_date('%d/%m/%Y')`") from None


def _iso(moment: datetime) -> str:
    precision = "microseconds" if moment.microsecond % 1000 else "milliseconds" if moment.microsecond else "seconds"
    # Through UTC, so that a time which the clocks skip becomes one that exists.
    return moment.astimezone(UTC).astimezone(moment.tzinfo).isoformat(timespec=precision).replace("+00:00", "Z")


def _shift(
    value: Json,
    by: Json = 0,
    *,
    years: int = 0,
    months: int = 0,
    weeks: float = 0,
    days: float = 0,
    hours: float = 0,
    minutes: float = 0,
    seconds: float = 0,
    tz: str | None = None,
) -> str:
    """Days and longer follow the calendar of the zone; `by`, hours and shorter are time that passes."""
    from calendar import monthrange

    moment = _moment(value, tz)
    if years or months or weeks or days:
        year, month = divmod((moment.year + years) * 12 + moment.month - 1 + months, 12)
        moment = moment.replace(year, month + 1, min(moment.day, monthrange(year, month + 1)[1]))
        moment += timedelta(weeks=weeks, days=days)
    if isinstance(by, str):
        by = -duration(by[1:]) if by.startswith("-") else duration(by.removeprefix("+"))
    passing = timedelta(hours=hours, minutes=minutes, seconds=seconds + by)
    return _iso((moment.astimezone(UTC) + passing).astimezone(moment.tzinfo))


def _start_of(value: Json, unit: str, tz: str | None = None) -> str:
    units = ("minute", "hour", "day", "week", "month", "year")
    if unit not in units:
        raise ValueError(f"the unit is one of {', '.join(units)}")
    moment, rank = _moment(value, tz), units.index(unit)
    if unit == "week":
        moment -= timedelta(days=moment.weekday())
    month, day = (1 if rank > 4 else moment.month), (1 if rank > 3 else moment.day)
    hour, minute = (0 if rank > 1 else moment.hour), (0 if rank > 0 else moment.minute)
    return _iso(moment.replace(moment.year, month, day, hour, minute, 0, 0))


def _format(value: Json, format: str = "%Y-%m-%d", tz: str | None = None) -> str:
    return write_date(_moment(value, tz), format)


def _whole(seconds: float) -> float:
    return int(seconds) if seconds.is_integer() else seconds


FILTERS: dict[str, Callable[..., Json]] = {
    "parse_date": lambda value, format=None, tz=None: _iso(_moment(value, tz, format)),
    "format_date": _format,
    "shift_date": _shift,
    "in_timezone": lambda value, tz: _iso(_moment(value).astimezone(time_zone(tz))),
    "start_of": _start_of,
    "timestamp": lambda value, tz=None: _whole(_moment(value, tz).timestamp()),
    "seconds_since": lambda value, other: _whole((_moment(value) - _moment(other)).total_seconds()),
    "duration": lambda value: _whole(duration(value)),
}
