import os
from pathlib import Path

import click

from mendflow.base.errors import Refused
from mendflow.cli.arguments import NAME
from mendflow.cli.session import FAILED, Session, command


@command
@click.argument("files", type=click.Path(dir_okay=False, path_type=Path), nargs=-1, metavar="[FILE]...")
@click.option("-k", "matching", default="", metavar="TEXT", help="Only the tests with this in their name or file.")
@click.option("--junit", type=click.Path(dir_okay=False, path_type=Path), metavar="FILE", help="Also write JUnit XML.")
@click.option("--from-run", type=NAME, metavar="RUN", help="Write a test that replays this run, and run it.")
def test(session: Session, files: tuple[Path, ...], matching: str, junit: Path | None, from_run: str | None) -> int:
    """Run the project's tests/*.yaml, with mocks and on a virtual clock.

    No action is called, and the store is left alone. Exits with 1 if a test fails.
    """
    from mendflow.cli.display import error_paths
    from mendflow.cli.recorded import recorded
    from mendflow.testing import recording
    from mendflow.testing.running import run_tests

    loaded = session.load()
    chosen = [file if file.exists() else session.project / file for file in files]
    if from_run is not None:
        keys = recorded(session, loaded.project, from_run, timed=True)
        chosen.append(recording.save(session.project, keys, from_run))
        session.note(f"Wrote {os.path.normpath(chosen[-1])}")
    report = run_tests(loaded, chosen, matching=matching)
    if junit is not None:
        from mendflow.testing.junit import junit as as_xml

        try:
            junit.parent.mkdir(parents=True, exist_ok=True)
            junit.write_bytes(as_xml(report))
        except OSError as error:
            raise Refused(f"{junit} cannot be written: {error.strerror}") from None
    session.show(report, error_paths.tests(report, coverage=not (chosen or matching)))
    return FAILED if report.failed else 0
