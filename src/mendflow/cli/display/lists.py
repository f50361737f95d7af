"""Runs, incidents, dry runs and findings, as tables and lists."""

import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from mendflow.api.views import Group, Incident, Preview, Run, Triage
from mendflow.base.errors import Finding
from mendflow.cli.display import keys
from mendflow.cli.display.lines import Line, Rows, line, status, table
from mendflow.cli.display.text import between, cause, count, labelled, local, one_line
from mendflow.journal.address import without_indexes

_MOST_PATHS = 8
_WIDEST_LABELS = 40


def runs(shown: Sequence[Run]) -> list[Line]:
    def remark(run: Run) -> str:
        return cause(run.error) if run.error else f"went on after {count(len(run.errors), 'error')}" * bool(run.errors)

    has_keys = any(map(keys.remarks, shown))
    has_labels = any(run.labels for run in shown)
    rows: Rows = (
        [
            run.id,
            run.workflow,
            *[labelled(run.labels, _WIDEST_LABELS)] * has_labels,
            status(run.status),
            local(run.started_at),
            between(run.started_at, run.ended_at),
            *[", ".join(keys.remarks(run))] * has_keys,
            remark(run),
        ]
        for run in shown
    )
    return table(
        rows,
        heads=["RUN", "WORKFLOW", *["LABELS"] * has_labels, "STATUS", "STARTED", "TOOK", *["KEY"] * has_keys, "ERROR"],
    )


def incidents(shown: Sequence[Incident]) -> list[Line]:
    def state(each: Incident) -> Line:
        remarks = [each.kind] * (each.kind != "failed") + ["in doubt"] * bool(each.in_doubt)
        return [*status(each.state), ("".join(f", {remark}" for remark in remarks), "yellow")]

    has_labels = any(each.labels for each in shown)
    rows: Rows = (
        [
            each.id,
            state(each),
            _place(each.workflow, each.path),
            *[labelled(each.labels, _WIDEST_LABELS)] * has_labels,
            between(each.created_at, None),
            cause(each.error),
        ]
        for each in shown
    )
    return table(rows, heads=["INCIDENT", "STATE", "WHERE", *["LABELS"] * has_labels, "AGE", "ERROR"])


def groups(shown: Sequence[Group]) -> list[Line]:
    has_triage = any(_triage(each.triage) for each in shown)
    rows = (
        [
            each.group,
            f"{each.count:,}",
            _place(each.workflow, each.step),
            f"{between(each.last_at, None)} ago",
            *[_triage(each.triage)] * has_triage,
            cause(each),
        ]
        for each in shown
    )
    listed = table(rows, heads=["GROUP", "COUNT", "WHERE", "LATEST", *["TRIAGE"] * has_triage, "ERROR"])
    notes = [
        line(f"Note by {each.triage.noted_by} on {each.group}: {one_line(each.triage.note)}")
        for each in shown
        if each.triage.note
    ]
    return [*listed, *[line()] * bool(notes), *notes]


def _triage(triage: Triage) -> str:
    taken = [f"taken by {triage.taken_by}"] if triage.taken_by else []
    return ", ".join([*taken, f"muted until {local(triage.muted_until)}"] if triage.muted_until else taken)


def _place(workflow: str, step: str | None) -> str:
    return f"{workflow}/{step}" if step else workflow


def by_status(statuses: Iterable[str]) -> str:
    return ", ".join(f"{number:,} {word}" for word, number in Counter(statuses).most_common())


def previews(plans: Sequence[Preview]) -> Iterator[Line]:
    """The lines of a dry run. Previews that are alike are shown once."""
    alike: dict[object, list[Preview]] = {}
    for plan in plans:
        lists = plan.kept, plan.run, plan.repeated, plan.passed_over, plan.notes
        alike.setdefault((plan.workflow, *map(tuple, lists)), []).append(plan)
    for first, *others in alike.values():
        more = f" and of {len(others):,} like it" if others else ""
        yield line(f"A redrive of incident {first.incident} ({first.workflow}){more} would", "bold")
        yield from _preview(first)
        if first.to_verify:
            yield line(f"  First it runs the verify of {_paths(first.to_verify)}, and keeps what has happened.")
        if first.in_doubt:
            yield line(f"  It is refused until a person settles {_paths(first.in_doubt)}.", "yellow")
        if first.passed_over:
            yield line(
                f"  {_paths(first.passed_over)} ran after the error, so it needs --from or --pass-over.", "yellow"
            )
        yield from (line(f"  {note}.", "yellow") for note in first.notes)
        if first.id is not None and len(plans) == 1:
            yield line(f"  With --preview {first.id}, it is refused if anything has changed since.", "dim")
        yield line()


def _preview(plan: Preview) -> list[Line]:
    return table(
        [
            [line("  keep", "green"), _paths(plan.kept)],
            [line("  run", "cyan"), _paths(plan.run)],
            [
                line("  REPEAT", "bold yellow") if plan.repeated else line("  repeat", "dim"),
                _paths(plan.repeated, None),
            ],
        ]
    )


def _paths(paths: Sequence[str], most: int | None = _MOST_PATHS * 4) -> str:
    """Lists paths. A step with many items is shown as its first, its last and their number."""
    steps: dict[str, list[str]] = {}
    for path in paths:
        steps.setdefault(without_indexes(path), []).append(path)
    names = [
        ", ".join(items) if len(items) <= _MOST_PATHS else f"{items[0]} … {items[-1]} ({len(items):,} items)"
        for items in steps.values()
    ]
    rest = f", and {count(len(names) - most, 'more step')}" if most and len(names) > most else ""
    return ", ".join(names[:most]) + rest or "nothing"


def findings(found: Sequence[Finding], word: str, read: Callable[[str], tuple[Path, list[str]]]) -> Iterator[Line]:
    """Lists errors or warnings, each with the line of the file that it is about."""
    for file, group in itertools.groupby(found, lambda finding: finding.file):
        path, source = read(file) if file else (None, [])
        for finding in group:
            place = ":".join(str(part) for part in (path, finding.line) if part)
            style = "bold red" if word == "error" else "bold yellow"
            yield [(place and f"{place}: ", "bold"), (f"{word}: ", style), (finding.message, "")]
            if finding.line and finding.line <= len(source) and (text := source[finding.line - 1].rstrip()):
                indent = " " * (len(text) - len(text.lstrip()))
                yield [(f"{finding.line:>5} │ ", "dim"), (indent[:40] + one_line(text), "")]
