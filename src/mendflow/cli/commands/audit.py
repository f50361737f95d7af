import click

from mendflow.cli.arguments import NAME
from mendflow.cli.display.lines import table
from mendflow.cli.display.text import brief, local
from mendflow.cli.session import Session, command


@command
@click.argument("subject", type=NAME, required=False)
@click.option(
    "--limit", type=click.IntRange(1, 10**9), default=100, show_default=True, metavar="N", help="At most so many."
)
async def audit(session: Session, subject: str | None, limit: int) -> None:
    """List who did what, newest first.

    SUBJECT narrows it to one run, incident, workflow or secret.
    """
    async with session.engine(only_reads=True) as engine:
        found = await engine.audit(subject=subject, limit=limit)
    rows = [[local(e.at), e.actor, e.action, e.subject, brief(e.details) if e.details else ""] for e in found]
    session.show(found, table(rows, heads=("when", "who", "did", "to", "details"), if_none="Nothing is recorded."))
