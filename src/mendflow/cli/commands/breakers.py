import click

from mendflow.api.views import Breaker
from mendflow.cli.arguments import NAME
from mendflow.cli.display.lines import table
from mendflow.cli.display.text import local
from mendflow.cli.session import Session, command

_HEADS = ("host", "state", "failures in a row", "next probe (local time)")
_OUTCOMES = {"closed": "The breaker is closed", "open": "The breaker stays open", "probing": "The probe is under way"}


@command
@click.option("--probe", type=NAME, metavar="HOST", help="Find out now whether this open breaker's host is back.")
async def breakers(session: Session, probe: str | None) -> int:
    """List circuit breakers, or probe one.

    With --probe it exits with 1 if the breaker stays open.
    """
    async with session.engine() as engine:
        if probe is not None:
            result = await engine.operations.probe(probe)
            session.say(result, f"{result.answer}. {_OUTCOMES[result.outcome]}.")
            return int(result.outcome == "open")
        found = await engine.operations.breakers()
    session.show(found, table(map(_row, found), heads=_HEADS, if_none="No host has a breaker."))
    return 0


def _row(breaker: Breaker) -> list[str]:
    later = local(breaker.probe_at) if breaker.probe_at else ""
    probe = {"under_way": "under way", "next_call": "the next call"}.get(breaker.probe or "", later)
    return [breaker.host, breaker.state, str(breaker.failures), probe]
