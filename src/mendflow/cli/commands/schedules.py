from mendflow.api.views import Schedule
from mendflow.cli.display.lines import table
from mendflow.cli.display.text import local, span
from mendflow.cli.session import Session, command

_HEADS = ("workflow", "schedule", "next (local time)", "last", "missed", "skipped")


@command
async def schedules(session: Session) -> None:
    """List schedules: next times, missed and skipped slots.

    A slot counts as missed until it is run or dismissed. Only `mendflow serve` and `mendflow worker` fire them.
    """
    async with session.engine() as engine:
        found = await engine.operations.schedules()
    session.show(found, table(map(_row, found), heads=_HEADS, if_none="No workflow has a schedule."))


def _row(schedule: Schedule) -> list[str]:
    return [
        schedule.workflow,
        f"every {span(schedule.every)}" if schedule.every else f"{schedule.cron} ({schedule.timezone})",
        local(schedule.next[0]) if schedule.next else "disabled",
        local(schedule.last_at) if schedule.last_at else "never",
        str(schedule.still_missed),
        str(schedule.skipped),
    ]
