import click

from mendflow.api.views import Run, Slot
from mendflow.cli.arguments import LAST_MOMENT, MOMENT, NAME
from mendflow.cli.display.lines import table
from mendflow.cli.display.text import local
from mendflow.cli.following import exit_status
from mendflow.cli.session import Session, command

_SKIPPED = {
    "succeeded": "skipped: it has succeeded",
    "open": "skipped: its run has not ended",
    "incident": "skipped: redrive or dismiss its incident",
}


@command
@click.argument("workflow", type=NAME)
@click.option("--from", "since", type=MOMENT, required=True, help="The earliest slot, as a time or how long ago.")
@click.option("--to", "until", type=LAST_MOMENT, required=True, help="The latest slot. A date includes its whole day.")
@click.option("--dry-run", is_flag=True, help="Only list the slots, and say which would run.")
@click.option("--again", is_flag=True, help="Also run the slots that have succeeded.")
@click.option("--detach", is_flag=True, help="Only store the runs, for `drain` or a server to run.")
async def backfill(
    session: Session, workflow: str, since: float, until: float, dry_run: bool, again: bool, detach: bool
) -> int:
    """Run a schedule's past slots, oldest first.

    Exits with 0 if every run completed, 3 if one parked work or a slot has an open run or incident, and 1 if one
    failed or is stuck.
    """
    ended: dict[str | None, Run] = {}
    async with session.engine() as engine:
        slots = await engine.operations.backfill(workflow, since, until, dry_run=dry_run, again=again, detach=detach)
        awaited = [] if detach else [slot.run for slot in slots if slot.run and not slot.skipped]
        with session.progress("Slots ended") as show:
            for id in awaited:
                show(len(ended), len(awaited))
                ended[id] = run = await engine.omitting_over(0).wait(id, last_steps=0)
                if run.ended_at is None and id not in session.passed_on:  # later slots may wait behind it
                    session.note(f"Run {id} is stuck; `{session.spell('show')} {id}` says why. The rest stay queued.")
                    break
        if awaited:
            await engine.idle()

    def row(slot: Slot) -> list[str]:
        result = ended[slot.run].status if slot.run in ended else "would run" if dry_run else "queued"
        return [local(slot.at), slot.run or "", _SKIPPED[slot.skipped] if slot.skipped else result]

    heads = ("slot (local time)", "run", "result")
    session.show(slots, table(map(row, slots), heads=heads, if_none="That time has no slot."))
    left_some = not dry_run and any(slot.skipped in ("incident", "open") for slot in slots)
    return exit_status(ended.values(), session.passed_on) or (3 if left_some else 0)
