"""An explanation's parts in words, for the terminal and for diagrams."""

from collections.abc import Iterator, Sequence
from typing import Literal

from mendflow.definition.tree import Workflow
from mendflow.explain.views import ErrorPath, Taker

_ESCAPES = {
    "handler_route": "it takes the place of the error that was being handled, and climbs on",
    "verify": "nothing is known, so the error of {owner} climbs on, unverified",
    "undo": "the other undo steps still run; the run fails with InconsistencyError",
    "finalize": "it is recorded behind an earlier error; with none, it counts as {owner}'s own",
    "remind": "{owner} fails with ReminderError",
    "message": "the message is rejected, and {owner} keeps waiting",
}


def some(names: Sequence[str], most: int = 4, unlisted: int = 0) -> str:
    if len(names) + unlisted <= most + 1:
        return ", ".join(names)
    return f"{', '.join(names[:most])} and {len(names) + unlisted - most:,} more"


def by_takers(paths: list[ErrorPath]) -> Iterator[tuple[list[Taker], list[ErrorPath]]]:
    """A step's paths, grouped so that errors which differ only in their attempts share an entry."""
    for path in paths:
        alike = [each for each in paths if each.takers == path.takers]
        if alike[0] is path:
            yield path.takers, alike


def who(taker: Taker) -> str:
    owner = taker.owner or "the workflow"
    if taker.directive == "escape":
        return _ESCAPES[taker.by].format(owner=owner)
    if taker.by == "on_failure":
        return f"no handler → on_failure: {taker.directive}"
    if taker.by == "continue_on_error":
        return f"continue_on_error of {owner}"
    if taker.by == "catch" and taker.owner is None:
        return "the run goes on"
    route = f" runs {some(taker.runs)}" if taker.runs else ""
    if taker.by == "verify":
        return f"verify of {owner}{route} → the step is completed"
    return f"catch of {owner}{route}" if taker.by == "catch" else f"on_error of {owner}{route} → {taker.directive}"


def effects(taker: Taker) -> list[str]:
    parks = taker.directive == "break"
    scope = {"item": "this item", "branch": "this branch", "route": "this route"}.get(taker.scope or "")

    def listed(name: Literal["skips", "undoes", "leaves"]) -> str:
        return some(getattr(taker, name), unlisted=taker.more.get(name, 0))

    said = [
        "in doubt until a person decides" * taker.in_doubt,
        f"parks {scope or 'the rest'}" * parks,
        f"redrives up to {taker.redrives:,} time{'s' * (taker.redrives != 1)}" * bool(taker.redrives),
        f"skips {listed('skips')}{f' in {scope}' if scope and not parks else ''}" * bool(taker.skips),
        f"undoes {listed('undoes')}" * bool(taker.undoes),
        f"does not undo {listed('leaves')}" * bool(taker.leaves),
    ]
    return list(filter(None, said))


def needs_telling(taker: Taker) -> bool:
    return taker.status in ("failed", "warning")


def holds_of(workflow: Workflow) -> Iterator[str]:
    """One sentence for each of `debounce`, `sequential` and `concurrency` that the workflow has."""
    if (debounce := workflow.debounce) is not None:
        latest = f", or {debounce.max:g}s after the first" if debounce.max else ""
        yield (
            f"Starts with the same {debounce.key.source} are one run with the latest input;"
            f" it begins after {debounce.period:g}s of quiet{latest}."
        )
    if (rule := workflow.key_limit) is not None and rule.sequential:
        yield f"Runs with the same {rule.key.source} go one at a time; parked work holds back that key and no other."
    elif rule is not None:
        yield f"Of the runs with the same {rule.key.source}, at most {rule.limit:,} run at once."
    if workflow.sequential:
        yield "Its runs go one at a time; parked work holds back all of them."
    elif workflow.concurrency:
        yield f"At most {workflow.concurrency:,} of its runs run at once."
