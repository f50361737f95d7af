"""What `explain`, `test` and `drill` print."""

import textwrap
from collections.abc import Iterator
from itertools import groupby
from typing import TYPE_CHECKING

from mendflow.cli.display.lines import Line, Node, line, marked, status, table
from mendflow.cli.display.text import brief, count, one_line, span
from mendflow.explain import wording
from mendflow.explain.views import UNLIMITED_ATTEMPTS, ErrorPath, Explanation, StepPaths, Taker
from mendflow.explain.wording import some

if TYPE_CHECKING:
    from mendflow.testing.drill import Drill, Finding, Row
    from mendflow.testing.running import Report, Result
    from mendflow.testing.verdicts import Kind

_NOTHING = line("-", "dim")
_NOBODY = ("nobody", "bold red")
_DIFF = {"-": "red", "+": "green"}
_MOST_LISTED = 20
_CELL, _FAULTS = 16, 25  # the widths of columns


def explanation(shown: Explanation) -> Iterator[Line]:
    root = Node([(shown.workflow, "bold"), (f"  {shown.name}" * (shown.name != shown.workflow), "dim")])
    nodes = {None: root} | {step.id: Node(_heading(step), _paths(step)) for step in shown.steps}
    for step in shown.steps:
        nodes[step.parent].children.append(nodes[step.id])
    yield from root.lines()
    yield line()
    yield from map(line, shown.notes)
    yield [
        ("When it fails, ", ""),
        *([(f"told: {', '.join(shown.told)}", "")] if shown.told else [_NOBODY, (" is told", "")]),
        (".", ""),
    ]
    if shown.timeout is not None:
        yield line(
            f"After {_span(shown.timeout)} the run times out; no handler is asked, and it ends by {shown.on_failure}."
        )
    yield from map(line, shown.holds)
    if shown.labels:
        yield line(f"Its runs, incidents and alerts are labelled with {some(shown.labels)}.")
    if shown.callers:
        yield line(f"As a child of {some(shown.callers)} it tells nobody: its failure is the calling step's error.")


def _span(seconds: float) -> str:
    """A duration as text, without the parts that are zero."""
    text = span(seconds)
    for zero, unit in (("m00s", "m"), ("h00m", "h"), ("d0h", "d"), (".0s", "s")):
        text = text.replace(zero, unit)
    return text


def _heading(step: StepPaths) -> Line:
    what = f"call {step.action}" if step.kind == "call" else step.action or step.kind
    facts = [what] * (what not in (step.id, step.id.rpartition("_")[0]))
    if step.action is not None:
        facts += [count(step.attempts, "attempt") if step.attempts < UNLIMITED_ATTEMPTS else "attempts without limit"]
        facts += ["idempotent"] * step.idempotent
    if step.longest != 0 and step.kind not in ("for_each", "repeat"):
        facts.append("no time limit" if step.longest is None else f"at most {_span(step.longest)}")
    role = f"{step.role}: " * (step.role != "step")
    return [(role, "magenta"), (step.id, "bold"), (f"  {' · '.join(facts)}", "dim")]


def _paths(step: StepPaths) -> list[Line]:
    lines: list[Line] = []
    for takers, alike in wording.by_takers(step.paths):
        is_any = len(alike) == len(step.paths) and step.attempts == 1 and step.action is not None
        errors = "any error" if is_any else _errors(alike)
        for taker in takers:
            first, *rest = _taker(taker, is_fallback=taker is not takers[0])
            lines += [[(errors, "cyan"), (": ", "dim"), *first] if taker is takers[0] else [("  ", ""), *first]]
            lines += [[("    ", ""), *each] for each in rest]
    return lines


def _errors(paths: list[ErrorPath]) -> str:
    return ", ".join(
        f"{error} ×{path.attempts:,}" if 1 < path.attempts < UNLIMITED_ATTEMPTS else error  # noqa: RUF001
        for path in paths
        for error in path.errors
    )


def _taker(taker: Taker, is_fallback: bool) -> list[Line]:
    condition = f"if {one_line(taker.when, 60)}, " if taker.when else ""
    first = line(f"{'else ' * is_fallback}{condition}{wording.who(taker)}")
    if taker.status is None and not wording.effects(taker):
        return [first]
    parts = [*([status(taker.status)] if taker.status else []), *map(line, wording.effects(taker))]
    if wording.needs_telling(taker):
        parts.append([("tells ", ""), (some(taker.told), "") if taker.told else _NOBODY])
    return [first, [piece for part in parts for piece in (*part, (" · ", "dim"))][:-1]]


def tests(report: "Report", *, coverage: bool) -> Iterator[Line]:
    for file, results in groupby(report.tests, lambda result: result.file):
        yield line(file or "", "bold")
        for result in results:
            yield from _result(result)
    if coverage and report.unreached:
        yield from (line(), line("No test reaches:"))
        listed = report.unreached[:_MOST_LISTED]
        yield from table([line(f"  {_place(each.file, each.line)}", "dim"), each.what] for each in listed)
        if more := len(report.unreached) - len(listed):
            yield line(f"  and {more:,} more, which --json lists", "dim")
    reached = f"{report.error_paths - len(report.unreached):,} of {count(report.error_paths, 'error path')} reached"
    tally = f"{report.failed:,} failed, " * bool(report.failed) + f"{report.passed:,} passed"
    yield line()
    yield [
        *marked("failed" if report.failed else "completed", tally),
        (f"; {reached}" * (coverage and report.error_paths > 0), ""),
    ]


def _result(result: "Result") -> Iterator[Line]:
    sign = marked("completed" if result.passed else "failed", "")[0]
    waited = f"  ({_span(result.virtual_seconds)} of virtual time)" * (result.virtual_seconds >= 60)
    yield [("  ", ""), sign, (one_line(result.name), ""), (waited, "dim")]
    yield from (line(f"      {problem}", "red") for problem in result.problems)
    for each in result.mismatches:
        yield [(f"      {each.key}", "bold"), (f"  {_place(result.file or '', each.line)}  (- expected, + got)", "dim")]
        yield from (line(f"        {text[:400]}", _DIFF.get(text[0], "dim")) for text in each.diff)
    yield from (line(f"      {one_line(note, 300)}", "dim") for note in result.notes)


def _place(file: str, number: int | None) -> str:
    return f"{file}:{number}" if number else file


def drill_report(drill: "Drill") -> Iterator[Line]:
    yield from _drill_table(drill)
    yield from _drill_findings(drill)


def _drill_table(drill: "Drill") -> Iterator[Line]:
    first, second = [row for row in drill.rows if not row.after], [row for row in drill.rows if row.after]
    basis = ", ".join(f'"{name}"' for name in drill.based_on) or (
        "made-up data" if "input" in drill.assumed else "its input"
    )
    yield [(f"Drill of {drill.workflow}", "bold"), (f", starting from {basis}", "")]
    yield from (
        line(f"  assumed {name}: {brief(value, 90)}", "dim")
        for name, value in list(drill.assumed.items())[:_MOST_LISTED]
    )
    if len(drill.assumed) > _MOST_LISTED:
        yield line(f"  and {len(drill.assumed) - _MOST_LISTED:,} more, which --json lists", "dim")
    if not drill.rows:
        return
    numbers = {(each.kind, each.workflow, each.step): (number, each) for number, each in enumerate(drill.findings, 1)}
    rows = []
    for step, group in groupby(first, lambda row: row.step):
        for index, (faults, row) in enumerate(_alike(list(group))):
            rows.append([line("" if index else step, "bold"), line(faults[0]), *_outcome(row, numbers)])
            rows += [[[], line(more), *[list[tuple[str, str]]()] * 6] for more in faults[1:]]
    rows += [
        [line(row.step, "bold"), line(f"after {(row.after or '').rpartition(' ')[0]}"), *_outcome(row, numbers)]
        for row in second
    ]
    heads = ["STEP", "FAULT", "RUN", "HANDLED BY", "UNDONE", "LEFT STANDING", "TOLD", ""]
    used = [
        index
        for index in range(len(heads))
        if heads[index] == "TOLD" or any(row[index] not in (_NOTHING, []) for row in rows)
    ]
    lines = table(([row[index] for index in used] for row in rows), heads=[heads[index] for index in used])
    split = len(lines) - len(second)
    yield from (line(), *lines[:split])
    if second:
        yield from (line(), line("Second faults, in what the first set off:", "dim"), *lines[split:])


def _alike(rows: "list[Row]") -> "Iterator[tuple[list[str], Row]]":
    """Faults with the same outcome share a row. Their names may take several lines."""
    for row in rows:
        same = [each for each in rows if each.outcome == row.outcome]
        if same[0] is row:
            faults = ["any"] if len(same) == len(rows) else [each.fault for each in same]
            yield textwrap.wrap(", ".join(faults), _FAULTS, break_long_words=False, break_on_hyphens=False), row


def _outcome(row: "Row", numbers: "dict[tuple[Kind, str, str | None], tuple[int, Finding]]") -> list[Line]:
    outcome = row.outcome
    found = sorted((numbers[flaw.kind, flaw.workflow, flaw.step] for flaw in outcome.flaws), key=lambda pair: pair[0])
    unheard = outcome.status == "failed" or any(flaw.kind in ("unheard", "last-resort") for flaw in outcome.flaws)
    standing = [*(f"{name}?" for name in outcome.in_doubt), *reversed(outcome.left_standing)]
    return [
        status(outcome.status),
        line(", ".join(outcome.handled_by)) if outcome.handled_by else _NOTHING,
        _few(outcome.undone),
        _few(standing, "yellow" * bool(outcome.in_doubt)),
        _few(outcome.told) if outcome.told or not unheard else [_NOBODY],
        [(f"[{number}]", "bold red" if finding.serious else "yellow") for number, finding in found],
    ]


def _few(names: list[str], style: str = "") -> Line:
    """As many of the names as fit a narrow column, and the number of the rest."""
    shown = max((most for most in range(len(names[:5]) + 1) if len(", ".join(names[:most])) <= _CELL), default=0) or 1
    return (
        [(", ".join(names[:shown]), style), (f" +{len(names) - shown}" * (len(names) > shown), "dim")]
        if names
        else _NOTHING
    )


def _drill_findings(drill: "Drill") -> Iterator[Line]:
    if any(row.outcome.in_doubt for row in drill.rows):
        yield line()
        yield line("? In doubt: it may have taken effect, so a person decides what happens next.", "dim")
    for number, each in enumerate(drill.findings, 1):
        style = "bold red" if each.serious else "yellow"
        yield line()
        yield [(f"[{number}] {'problem' if each.serious else 'caution'}: ", style), (one_line(each.message, 300), "")]
        yield [(f"    {_place(each.file, each.line)}: ", "dim"), (each.remedy, "")]
    yield line()
    yield from (line(one_line(note, 300), "yellow") for note in drill.notes)
    if drill.unreached:
        yield line(
            f"Never reached, so not drilled: {some(drill.unreached, 8)}. A test that reaches them adds them.", "yellow"
        )
    problems = sum(each.serious for each in drill.findings)
    tally = f"{count(problems, 'problem')}, {count(len(drill.findings) - problems, 'caution')}"
    yield marked("failed" if problems else "completed", f"{count(len(drill.rows), 'fault')}: {tally}")
