"""Cron schedules as people write them, respelt for cronsim."""

import re

from mendflow.definition.spelling import quoted

_SHORTHANDS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_NAMES = {
    3: ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC"),
    4: ("SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT"),
}
_CYCLES = (range(60), range(24), range(1, 32), range(1, 13), range(7))
_DAY, _WEEKDAY = 2, 4
_LONGEST = 1000


def cron(text: str) -> str:
    """The schedule without shorthands such as `@daily`, without `?`, and without ranges that wrap, like `FRI-MON`."""
    if len(text) > _LONGEST:
        raise ValueError(f"{quoted(text, 40)} is over the limit of {_LONGEST:,} characters; write it with ranges")
    written = text.split()
    if len(written) not in (5, 6):
        return _SHORTHANDS.get(text.strip().lower(), text)
    seconds, fields = written[:-5], written[-5:]
    if seconds and fields[_DAY] == "?" and re.search(r"(?<![#/])[0-9]", fields[_WEEKDAY]):
        raise ValueError(
            f"in {quoted(text)}, day 1 is Sunday to Quartz but Monday to cron; write the days' names, such as `MON-FRI`"
        )
    fields = [_field(field, place) for place, field in enumerate(fields)]
    return text if seconds + fields == written else " ".join(seconds + fields)


def _field(field: str, place: int) -> str:
    if field == "?" and place in (_DAY, _WEEKDAY):
        return "*"
    return ",".join(_unwrapped(term, place) for term in field.split(","))


def _unwrapped(term: str, place: int) -> str:
    """A range that runs past the field's end becomes a list."""
    found = re.fullmatch(r"(\w+)-(\w+)(?:/([1-9][0-9]?))?", term.upper())
    cycle = _CYCLES[place]
    numbers = {spelling: number for number in cycle for spelling in (str(number), f"{number:02}")}
    numbers |= dict(zip(_NAMES.get(place, ()), cycle, strict=False))
    if place == _WEEKDAY:
        numbers["7"] = 7
    if not found or found[1] not in numbers or found[2] not in numbers or numbers[found[1]] <= numbers[found[2]]:
        return term
    values = [*range(numbers[found[1]], cycle.stop), *range(cycle.start, numbers[found[2]] + 1)]
    return ",".join(map(str, values[:: int(found[3] or 1)]))
