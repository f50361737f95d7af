import click

from mendflow.api.views import Run
from mendflow.base.errors import Refused
from mendflow.cli.arguments import NAME
from mendflow.cli.following import leave, report, settle
from mendflow.cli.session import FAILED, Session, command

_SIGNALLED = 128  # a shell adds the number of the signal that killed a command


@command
@click.argument("name", type=NAME)
@click.argument("words", nargs=-1, required=True, type=click.UNPROCESSED, metavar="-- COMMAND...")
async def exec_(session: Session, name: str, words: tuple[str, ...]) -> int:
    """Record a command as a run, so that its failure is an incident.

    Its input, output and exit status pass through. All that follows `--` belongs to the command.
    """
    from mendflow.actions.builtin.exec import Caller

    session.keeps_stdout = True  # it is the command's
    if session.url:
        raise Refused("`exec` runs its command on this machine, so it needs the store itself; unset MENDFLOW_URL")
    streams = session.streams
    caller = Caller(0, 2, 2) if session.json else Caller(0, streams.out.fileno(), streams.err.fileno())
    session.takes_signal = caller.pass_on
    async with session.local_engine(needs_project=False) as engine:
        started = await engine.exec(name, words, caller=caller, wait=False)
        session.after_interruption = lambda: leave(session, started.id)
        run = await settle(engine, started.id)
        if session.json or run.status != "completed":  # a cron line that succeeds stays silent
            await report(session, engine, run.id)
    return _status_of_command(run)


def _status_of_command(run: Run) -> int:
    if run.error is None or run.error.type != "CommandError":
        return 0 if run.status == "completed" else FAILED
    code: int = run.error.details["code"]
    return code if code >= 0 else _SIGNALLED - code
