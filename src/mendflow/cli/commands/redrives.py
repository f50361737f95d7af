from typing import TYPE_CHECKING

import click

from mendflow.cli.arguments import NAME
from mendflow.cli.display.lines import Line, line, table
from mendflow.cli.display.text import local
from mendflow.cli.session import Session, command

if TYPE_CHECKING:
    from mendflow.api.views import BulkRedrive


@command
@click.argument("id", type=NAME, required=False)
@click.option("--stop", is_flag=True, help="Let that one start no more runs.")
async def redrives(session: Session, id: str | None, stop: bool) -> None:
    """Show the stored bulk redrives, or stop one.

    Those are the console's, and those of `redrive --detach`.
    """
    if stop and id is None:
        raise click.UsageError("Give the ID of the bulk redrive to stop.")
    async with session.engine(only_reads=not stop) as engine:
        if id is None:
            found = await engine.operations.bulk_redrives(all=True)
            session.show(found, _table(found))
            return
        if stop:
            await engine.operations.stop_bulk_redrive(id)
        bulk = await engine.operations.bulk_redrive(id, results=False)
    session.show(bulk, [*_table([bulk]), *_details(bulk)])


def _table(shown: "list[BulkRedrive]") -> list[Line]:
    def counts(bulk: "BulkRedrive") -> str:
        return ", ".join(f"{number:,} {name}" for name, number in bulk.counts.to_json().items() if number)

    rows = ([each.id, each.actor, local(each.started_at), each.state, counts(each)] for each in shown)
    return table(rows, heads=["BULK REDRIVE", "BY", "STARTED", "STATE", "INCIDENTS"], if_none="No bulk redrives.")


def _details(bulk: "BulkRedrive") -> list[Line]:
    stopped = bulk.reason or (bulk.stopped_by and f"It was stopped by {bulk.stopped_by}.")
    rows = ([each.incident, each.outcome, each.reason or ""] for each in bulk.unmended)
    unmended = [line(), *table(rows, heads=["INCIDENT", "OUTCOME", "WHY"])] if bulk.unmended else []
    return [*([line(), line(stopped)] if stopped else []), *unmended]
