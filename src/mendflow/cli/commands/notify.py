import click

from mendflow.api.views import Delivery
from mendflow.cli.display.lines import Line, marked
from mendflow.cli.session import FAILED, Session, command


@command
@click.option("--test", is_flag=True, help="Send a message that is marked as a test.")
@click.option("--entry", type=click.IntRange(1), metavar="N", help="Only to the Nth entry under `notifications`.")
async def notify(session: Session, test: bool, entry: int | None) -> int:
    """Send a test message to each notification channel.

    Reports each answer, and exits with 1 if any channel did not accept it.
    """
    if not test:
        raise click.UsageError("Give --test, which sends a test message to every channel.")
    async with session.engine() as engine:
        answers = await engine.operations.test_notifications(entry)
    session.show(answers, map(_line, answers))
    return 0 if all(each.ok for each in answers) else FAILED


def _line(each: Delivery) -> Line:
    name = f"notification {each.entry}, {each.channel}"
    return [*marked("completed" if each.ok else "failed", name), (f"  {each.answer}", "")]
