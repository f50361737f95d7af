from collections import Counter
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Unpack

import click
from msgspec import UNSET
from msgspec.structs import replace

from mendflow.api.requests import Redrive, RedriveAllOptions
from mendflow.api.views import Preview, Run, Skipped
from mendflow.base.errors import Refused
from mendflow.cli.following import exit_status, follow
from mendflow.cli.options import BULK_RATE
from mendflow.cli.request_options import options_of
from mendflow.cli.selecting import LEFT_SOME, note_skipped, one_or_many, take_selection
from mendflow.cli.session import Session, command

if TYPE_CHECKING:
    from mendflow.api.protocol import Api


@command
@options_of(Redrive)
@click.option("--dry-run", is_flag=True, help="List what would be kept, run and repeated, and do nothing.")
@one_or_many
@BULK_RATE
@click.option("--detach", is_flag=True, help="In bulk: store it for a server, which stops if the first ten all fail.")
async def redrive(session: Session, incident: str | None, dry_run: bool, detach: bool, **options: Any) -> int:
    """Run failed work again, from the failed step on.

    Exits with 0 if the new run completed, 3 if it parked some work, and 1 otherwise. In bulk it exits as the worst
    did, and with 3 if it skipped any.
    """
    selection = take_selection(incident, options)
    if detach and (dry_run or incident is not None):
        raise click.UsageError("--detach goes with --group, --workflow, --since or --all, and not with --dry-run.")
    async with session.engine() as engine:
        if not dry_run and (options["patch"] is not UNSET or options["input"] is not UNSET):
            await _tell_notes(session, engine, incident, selection, options)
        if detach:
            bulk = await engine.operations.start_bulk_redrive(**selection, **options)
            said = (
                f"Bulk redrive {bulk.id} is stored, and a server carries it out. `mendflow redrives` shows its counts."
            )
            session.say(bulk, said)
            return 0
        if incident is None:
            return await _in_bulk(session, engine, dry_run=dry_run, **selection, **options)
        if dry_run:
            preview = await engine.preview(incident, **options)
            session.reply(preview, lambda screen: screen.previews([preview]))
            return 0
        started = await engine.omitting_over(0).redrive(incident, wait=False, **options)
        return await follow(session, engine, started.id)


async def _tell_notes(
    session: Session, engine: "Api", incident: str | None, selection: dict[str, Any], options: dict[str, Any]
) -> None:
    """Prints what a dry run would note, such as that an edit changes nothing."""
    unpaced: dict[str, Any] = selection | {"rate": None}
    with suppress(Refused):  # the redrive itself says why it is refused, unless a `verify` lets it go on
        results = (
            await engine.redrive_all(dry_run=True, **unpaced, **options)
            if incident is None
            else [await engine.preview(incident, **options)]
        )
        notes = Counter(note for each in results if isinstance(each, Preview) for note in each.notes)
        for note, count in notes.items():
            session.note(f"{note} ({count} incidents)." if count > 1 else f"{note}.")


async def _in_bulk(session: Session, engine: "Api", **options: Unpack[RedriveAllOptions]) -> int:
    with session.progress("Redriving") as on_progress:
        options["on_progress"] = on_progress
        results = await session.for_reply(engine).redrive_all(**options)
        await engine.idle()
    runs = [each for each in results if isinstance(each, Run)]
    previews = [each for each in results if isinstance(each, Preview)]
    skipped = [each for each in results if isinstance(each, Skipped)]
    if session.json:
        # With their steps and handlers. The parked items of one run go on sharing its input, which may be large.
        runs = [replace(await engine.show(run.id), input=run.input) for run in runs]
    note_skipped(session, skipped)
    session.reply(runs or previews, lambda screen: screen.bulk(runs, previews, skipped))
    return exit_status(runs, session.passed_on) or LEFT_SOME * bool(skipped)
