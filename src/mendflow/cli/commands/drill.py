import click

from mendflow.base.values import Json
from mendflow.cli.arguments import JSON, NAME, given
from mendflow.cli.session import FAILED, Session, command


@command
@click.argument("workflow", type=NAME)
@click.option("--test", default="", metavar="TEXT", help="Start from the passing tests with this in their name.")
@click.option("--from-run", type=NAME, metavar="RUN", help="Start from this run's input and outputs.")
@click.option("--input", type=JSON, metavar="JSON|@FILE|-", help="Start from this input, and make up the outputs.")
@click.option("--strict", is_flag=True, help="Exit with 1 if a fault reaches nobody or a handler itself breaks.")
def drill(session: Session, workflow: str, test: str, from_run: str | None, input: Json, strict: bool) -> int:
    """Inject every kind of fault at every action, and show what comes of each.

    It starts from the workflow's passing tests, or from made-up data if there are none. No action is called, and
    the store is left alone.
    """
    from mendflow.cli.display import error_paths
    from mendflow.cli.recorded import recorded_case
    from mendflow.testing.drill import drill

    if sum(map(bool, (test, from_run, input))) > 1:
        raise click.UsageError("Give only one of --test, --from-run and --input.")
    loaded = session.load(workflow)
    case = recorded_case(session, loaded, from_run, workflow) if from_run else None
    with session.progress("Drilling") as tick:
        result = drill(loaded, workflow, test=test, case=case, input=given(input), on_progress=tick)
    session.show(result, error_paths.drill_report(result))
    return FAILED if strict and not result.passed else 0
