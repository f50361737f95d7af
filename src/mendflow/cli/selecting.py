"""What the commands that act on incidents share: one incident or many, and what became of them."""

from collections.abc import Callable, Sequence
from typing import Any

import click

from mendflow.api.views import Incident, Skipped
from mendflow.cli.arguments import MOMENT, NAME
from mendflow.cli.session import FAILED, Session

LEFT_SOME = 3  # the exit status of a bulk command that skipped an incident

_IN_BULK = (
    click.option("--group", type=NAME, metavar="GROUP", help="In bulk: this group's incidents."),
    click.option("--workflow", type=NAME, help="In bulk: this workflow's."),
    click.option("--since", type=MOMENT, help="In bulk: those opened since then, as `2h` or `2030-05-01T09:00Z`."),
    click.option("--all", is_flag=True, help="In bulk: every open incident."),
)


def one_or_many(function: Callable[..., Any]) -> Callable[..., Any]:
    """Gives a command the argument INCIDENT, and the options that select many in its place."""
    for option in reversed(_IN_BULK):
        function = option(function)
    return click.argument("incident", type=NAME, required=False)(function)


def take_selection(incident: str | None, options: dict[str, Any]) -> dict[str, Any]:
    """Takes the options of the bulk form out of `options`, and checks that they and INCIDENT are not both given."""
    selection = {name: options.pop(name) for name in ("group", "workflow", "since")}
    in_bulk = options.pop("all") or any(value is not None for value in selection.values())
    if in_bulk == (incident is not None):
        raise click.UsageError("Give either one INCIDENT, or --group, --workflow, --since or --all.")
    if (rate := options.pop("rate", None)) is not None and not in_bulk:
        raise click.UsageError("--rate goes with --group, --workflow, --since or --all.")
    return selection if rate is None else selection | {"rate": rate}


def note_skipped(session: Session, skipped: Sequence[Skipped]) -> None:
    """With --json, lists the skipped incidents on standard error, as the reply holds only what was acted on."""
    for each in skipped if session.json else ():
        session.note(f"Skipped {each.incident}: {each.reason}")


def report_closed(session: Session, results: Sequence[Incident | Skipped], verb: str) -> int:
    """Shows what a bulk rollback or dismissal did, and gives its exit status."""
    incidents = [each for each in results if isinstance(each, Incident)]
    skipped = [each for each in results if isinstance(each, Skipped)]
    note_skipped(session, skipped)
    session.reply(incidents, lambda screen: screen.closed(incidents, skipped, verb))
    return FAILED if any(each.closed_at is None for each in incidents) else LEFT_SOME if skipped else 0
