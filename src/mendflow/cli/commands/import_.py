from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click

from mendflow.cli.session import Session, command

if TYPE_CHECKING:
    from mendflow.importers import Report

_HEADINGS = {"placeholder": "Placeholders to fill in", "dropped": "Not converted", "differs": "Behaves differently"}
_MOST_SOURCES = 4


@command
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@click.option("--as", "workflow", metavar="ID", help="The workflow's id. [default: the file's stem]")
@click.option("--force", is_flag=True, help="Replace the workflow if it exists.")
def import_(session: Session, file: Path, workflow: str | None, force: bool) -> None:
    """Convert a ByteChef workflow, or a Make or Fusion blueprint.

    It writes one file in workflows/, and lists what was not converted or behaves differently.
    """
    from mendflow.cli.display.text import printable
    from mendflow.importers import import_file

    report = import_file(file, session.project, workflow=workflow, force=force)
    session.reply(report, lambda _: session.streams.write(session.streams.out, printable("".join(_lines(report)))))


def _lines(report: "Report") -> Iterator[str]:
    import shlex

    from mendflow.cli.display.text import count

    yield f"Wrote {report.file} from {count(len(report.parts), 'module' if report.format == 'make' else 'task')}.\n"
    for kind, heading in _HEADINGS.items():
        notes = [note for note in report.notes if note.kind == kind]
        yield f"\n{heading}:\n" * bool(notes)
        for note in notes:
            more = len(note.sources) - _MOST_SOURCES
            sources = ", ".join(note.sources[:_MOST_SOURCES]) + f" and {more} more" * (more > 0)
            yield f"  - {sources}{': ' * bool(sources)}{note.message}\n"
    yield "\nSecrets to set, with `mendflow secrets set NAME`:\n" * bool(report.secrets)
    yield from (f"  - {secret.name}: {secret.source}\n" for secret in report.secrets)
    unset = [each for each in report.todo if each.message.startswith("`vars`")]
    yield "\nIt cannot run until these are in mendflow.yaml:\n" * bool(unset)
    yield from (f"  - {each.message}\n" for each in unset)
    if report.runnable:
        yield f"\nRun it with `mendflow run {shlex.quote(report.workflow)}`.\n"
    elif steps := len(report.todo) - len(unset):
        yield f"\nIt cannot run yet: `mendflow check` lists {count(steps, 'step')} to see to.\n"
    if any(each.message.startswith("`call`") for each in report.todo):
        yield "It calls a file that lies beside it. Import that now: until then, the whole project fails `check`.\n"
