"""Compares what came of a case with what it expects."""

import difflib
from collections.abc import Callable, Iterator

import msgspec

from mendflow.api.views import Run, View
from mendflow.base.values import Json, encode, encode_sorted
from mendflow.testing.cases import Case
from mendflow.testing.stage import Performance, started_handlers

_MOST_LINES = 60
_SHORT = 70
_LONGEST_COMPARED = 5000  # lines; finding a diff is quadratic


class Mismatch(View):
    key: str
    line: int | None
    expected: Json
    actual: Json
    diff: list[str]  # `-` is expected, `+` is what came


def mismatches(case: Case, played: Performance) -> Iterator[Mismatch]:
    for key, expected in {"status": "failed" if "error" in case.expect else "completed", **case.expect}.items():
        actual = _ACTUAL[key](played, expected)
        if key in ("handlers", "told", "in_doubt"):
            expected, actual = sorted(expected), sorted(actual)
        if not _same(expected, actual):
            line = case.lines.get((key,)) or case.lines.get(())
            yield Mismatch(key, line, expected, actual, _diff(expected, actual))


def undone(played: Performance) -> list[str]:
    """Latest first, and those of other workflows with that one's id in front."""
    by_id = {run.id: run for run in played.runs}

    def of(run: Run) -> Iterator[str]:
        for step in reversed(run.steps or []):
            if step.child in by_id:
                yield from of(by_id[step.child])
            if step.status == "undone":
                yield step.path if run.workflow == played.run.workflow else f"{run.workflow}.{step.path}"

    return list(dict.fromkeys(name for run in reversed(played.runs) if not run.parent for name in of(run)))


def _part(actual: Json, expected: Json) -> Json:
    """Of each map, only the keys that are expected."""
    if isinstance(actual, dict) and isinstance(expected, dict):
        return {key: _part(actual[key], value) for key, value in expected.items() if key in actual}
    if isinstance(actual, list) and isinstance(expected, list) and expected:
        return [_part(item, expected[min(index, len(expected) - 1)]) for index, item in enumerate(actual)]
    return actual


def _error(error: View | None, expected: Json) -> Json:
    return error and (_part(error.to_json(), expected) if isinstance(expected, dict) else error["type"])


def _errors(played: Performance, expected: list[Json]) -> Json:
    wanted = [*expected, *[""] * len(played.run.errors)]
    return [_error(error, like) for error, like in zip(played.run.errors, wanted, strict=False)]


def _steps(played: Performance, expected: dict[str, str]) -> Json:
    steps = played.run.steps or []
    statuses = {step.id: step.status for step in steps} | {step.path: step.status for step in steps}
    return {path: statuses.get(path, "not-reached") for path in expected}


def _calls(played: Performance, expected: Json) -> Json:
    if isinstance(expected, list):
        return [call.name for call in played.calls]
    return {name: sum(name in call.names for call in played.calls) for name in expected}


def _params(played: Performance, expected: dict[str, Json]) -> Json:
    last = {name: call.params for call in played.calls for name in call.names}
    return {name: _part(last.get(name, "(never called)"), params) for name, params in expected.items()}


def _incidents(played: Performance, expected: Json) -> Json:
    if isinstance(expected, int):
        return len(played.incidents)
    return _part([each.to_json() for each in played.incidents], expected or [{"kind": "", "step": ""}])


_ACTUAL: dict[str, Callable[[Performance, Json], Json]] = {
    "status": lambda played, _: played.run.status,
    "output": lambda played, _: played.run.output,
    "error": lambda played, expected: _error(played.run.error, expected),
    "labels": lambda played, _: played.run.labels,
    "errors": _errors,
    "steps": _steps,
    "calls": _calls,
    "with": _params,
    "undone": lambda played, _: undone(played),
    "in_doubt": lambda played, _: [path for each in played.incidents if each.state == "open" for path in each.in_doubt],
    "handlers": lambda played, _: [run.workflow for run in started_handlers(played.runs)],
    "told": lambda played, _: played.told,
    "incidents": _incidents,
}


def _same(expected: Json, actual: Json) -> bool:
    """As JSON: `true` is not 1, though 1 is 1.0."""
    if isinstance(expected, dict) and isinstance(actual, dict):
        return expected.keys() == actual.keys() and all(_same(value, actual[key]) for key, value in expected.items())
    if isinstance(expected, list) and isinstance(actual, list):
        return len(expected) == len(actual) and all(map(_same, expected, actual))
    return bool(expected == actual) and isinstance(expected, bool) == isinstance(actual, bool)


def _diff(expected: Json, actual: Json) -> list[str]:
    def written(value: Json, indent: int) -> list[str]:
        text = msgspec.json.format(encode_sorted(value), indent=indent).decode()
        return [line.removesuffix(",") for line in text.split("\n")[:_LONGEST_COMPARED]]

    indent = 2 if max(len(encode(expected)), len(encode(actual))) > _SHORT else 0
    found = list(difflib.unified_diff(written(expected, indent), written(actual, indent), lineterm="", n=3))[3:]
    lines = ["  …" if line.startswith("@@") else f"{line[0]} {line[1:]}" for line in found]
    return lines if len(lines) <= _MOST_LINES else [*lines[:_MOST_LINES], "  …"]
