import click

from mendflow.cli.arguments import NAME
from mendflow.cli.session import Session, command


@command
@click.argument("workflow", type=NAME)
@click.option("--mermaid", is_flag=True, help="Print a Mermaid diagram; with --json, under `mermaid`.")
@click.option(
    "--from-run", type=NAME, metavar="RUN", help="For a workflow in Python: show the steps that this run called."
)
def explain(session: Session, workflow: str, mermaid: bool, from_run: str | None) -> None:
    """Show what would become of each step's errors.

    For each step: its attempts, its longest time, who takes each kind of error, what that skips or undoes, and who
    is told. No action is called. A workflow in Python is shown with the steps that its tests reach.
    """
    from mendflow.cli.display import error_paths
    from mendflow.cli.recorded import recorded_case
    from mendflow.explain.mermaid import diagram
    from mendflow.testing.tracing import explained

    loaded = session.load(workflow)
    case = recorded_case(session, loaded, from_run, workflow) if from_run else None
    explanation = explained(loaded, workflow, case)
    if mermaid:
        text = diagram(explanation)
        session.say({"mermaid": text}, *text.splitlines())
    else:
        session.show(explanation, error_paths.explanation(explanation))
