import click

from mendflow.api.requests import read_labels
from mendflow.cli.arguments import NAME
from mendflow.cli.options import LABEL, LIMIT, WORKFLOW, most_rows
from mendflow.cli.session import Session, command


@command
@click.option("--all", is_flag=True, help="Also those that were resolved or dismissed.")
@click.option("--groups", is_flag=True, help="Count them by cause.")
@click.option("--group", type=NAME, metavar="GROUP", help="Only this group's.")
@WORKFLOW
@LABEL
@LIMIT
async def incidents(
    session: Session,
    all: bool,
    groups: bool,
    group: str | None,
    workflow: str | None,
    label: tuple[str, ...],
    limit: int | None,
) -> None:
    """List what is broken, oldest first."""
    if groups and label:
        raise click.UsageError("A group has no labels; give --groups or --label.")
    most = most_rows(limit, json=session.json)
    async with session.engine(only_reads=True) as engine:
        if groups:
            every = await engine.groups(all=all, limit=None if group or workflow else most and most + 1)
            counted = [each for each in every if group in (None, each.group) and workflow in (None, each.workflow)]
            session.reply(counted[:most], lambda screen: screen.groups(counted[:most], more=counted != counted[:most]))
        else:
            found = await engine.incidents(
                all=all, group=group, workflow=workflow, labels=read_labels(label), limit=most and most + 1
            )
            session.reply(found[:most], lambda screen: screen.incidents(found[:most], more=found != found[:most]))
