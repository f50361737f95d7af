"""Everything that the commands say to people. Only a terminal gets colour, live parts, and lines cut to its width."""

import contextlib
import functools
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from mendflow.api.views import Group, Incident, Preview, Reply, Run, Skipped
from mendflow.base.errors import Finding
from mendflow.base.values import encode
from mendflow.cli.display import lists
from mendflow.cli.display.lines import Line, line, marked
from mendflow.cli.display.outcome import failure, outcome, recovery
from mendflow.cli.display.streams import Streams
from mendflow.cli.display.text import count, printable, spell
from mendflow.cli.display.tree import Relatives, run_tree

if TYPE_CHECKING:
    from rich.console import Console

    from mendflow.api.protocol import Api
    from mendflow.definition.project import Checked

_MOST_LISTED = 20
_MORE = line("There are more; --limit shows them.", "dim")


class Screen:
    def __init__(self, streams: Streams, project: Path, *, on_stderr: bool = False) -> None:
        self._streams = streams
        self._project = project
        self._file = streams.err if on_stderr else streams.out
        self._is_terminal = self._file.isatty()
        self.spell = functools.partial(spell, project)

    @functools.cached_property
    def _console(self) -> "Console":
        from rich.console import Console

        return Console(file=self._file, highlight=False, markup=False, emoji=False)

    def show(self, lines: Iterable[Line], *, cut: bool = False) -> None:
        """Lines that are not cut are left to the terminal to wrap, so that they can be copied whole."""
        if not self._is_terminal:
            plain = ("".join(text for text, _ in pieces).rstrip() + "\n" for pieces in lines)
            return self._streams.write(self._file, printable("".join(plain)))
        from mendflow.cli.display.live import styled

        return self._console.print(styled(lines, self._console.width if cut else None), crop=False)

    def say(self, *texts: str) -> None:
        self.show(map(line, texts))

    # While it works

    def live(self, engine: "Api", run: str) -> contextlib.AbstractAsyncContextManager[None]:
        if not self._is_terminal:
            return contextlib.nullcontext()
        from mendflow.cli.display import live

        return live.tree(self._console, self._streams, engine, run)

    def progress(self, title: str) -> contextlib.AbstractContextManager[Callable[[int, int | None], None]]:
        """Gives a function that takes how much is done, and of how much."""
        if not self._is_terminal:
            return contextlib.nullcontext(lambda done, total: None)
        from mendflow.cli.display import live

        return live.progress(self._console, self._streams, title)

    # Results

    def refusal(self, errors: Sequence[Finding], hint: str | None) -> None:
        screen = Screen(self._streams, self._project, on_stderr=True)
        screen.show([*lists.findings(errors, "error", self._source), *([line(hint, "dim")] if hint else [])])

    def checked(self, checked: "Checked") -> None:
        self.show(lists.findings(checked.errors, "error", self._source))
        self.show(lists.findings(checked.warnings, "warning", self._source))
        tally = f"{count(len(checked.errors), 'error')}, {count(len(checked.warnings), 'warning')}"
        if checked.project is None:
            return self.show([marked("failed", tally)])
        workflows = count(len(checked.project.workflows), "workflow")
        self.show([marked("warning" if checked.warnings else "completed", f"{workflows}: {tally}")])
        return None if checked.project.workflows else self.say("`mendflow init` writes a project to start from.")

    def run(self, run: Run, relatives: Relatives) -> None:
        self.show(run_tree(run, relatives).lines(), cut=not relatives.in_full)
        self.show(outcome(run, relatives, self.spell))

    def detached(self, run: Run) -> None:
        then = f" A server, or `{self.spell('drain')}`, runs it." if run.status == "queued" else ""
        self.say(f"Run {run.id} is stored, and is {run.status}.{then}")

    def runs(self, runs: Sequence[Run], *, more: bool) -> None:
        self.show([*lists.runs(runs), *[_MORE] * more] if runs else [line("No runs.")], cut=True)

    def drained(self, runs: Sequence[Run]) -> None:
        self._ended(runs, "Ended", if_none="No run ended.")

    def incidents(self, incidents: Sequence[Incident], *, more: bool) -> None:
        self.show([*lists.incidents(incidents), *[_MORE] * more] if incidents else [line("No incidents.")], cut=True)
        if incidents:
            self.show([line(), line(f"`{self.spell('show INCIDENT')}` says what broke and how to recover.", "dim")])

    def groups(self, groups: Sequence[Group], *, more: bool) -> None:
        self.show([*lists.groups(groups), *[_MORE] * more] if groups else [line("No incidents.")], cut=True)
        if groups:
            self.show([line(), line(f"`{self.spell('redrive --group GROUP')}` runs a group again.", "dim")])

    def incident(self, incident: Incident) -> None:
        """Shows an incident that has no run."""
        self.show([*lists.incidents([incident]), line(), *failure(incident.error)])

    def previews(self, previews: Sequence[Preview]) -> None:
        self.show(lists.previews(previews))
        self.show([line("This was a dry run: nothing was done.", "dim")])

    def bulk(self, runs: Sequence[Run], previews: Sequence[Preview], skipped: Sequence[Skipped]) -> None:
        if previews:
            self.previews(previews)
        elif runs or not skipped:
            self._ended(runs, "Redrove", if_none="No open incident matches.")
        self._skipped(skipped)

    def closed(self, incidents: Sequence[Incident], skipped: Sequence[Skipped], verb: str) -> None:
        """What a bulk rollback or dismissal did."""
        still_open = [each for each in incidents if each.closed_at is None]
        if incidents or not skipped:
            done = count(len(incidents) - len(still_open), "incident")
            self.say(f"{verb} {done}." if incidents else "No open incident matches.")
        self.show([(f"Still open {each.id}: ", "red"), (each.error.message, "")] for each in still_open)
        self._skipped(skipped)

    def _skipped(self, skipped: Sequence[Skipped]) -> None:
        self.show([(f"Skipped {each.incident}: ", "yellow"), (each.reason, "")] for each in skipped)

    def settled(self, incident: Incident, path: str, assume: str) -> None:
        self.say(f"{path} is taken {'to have' if assume == 'applied' else 'not to have'} happened. Nothing was run.")
        self.show([line(), *recovery(incident, self.spell, owes_undo=True)])

    def rolled_back(self, incident: Incident, run: Run | None, relatives: Relatives) -> None:
        if run is not None:
            self.show([*run_tree(run, relatives).lines(), line()], cut=True)
        if incident.state == "dismissed":
            return self.show([marked("completed", f"Nothing is left to undo. Incident {incident.id} is dismissed.")])
        return self.show([*failure(incident.error), line(), *recovery(incident, self.spell, owes_undo=True)])

    def answer(self, answer: Reply) -> None:
        if answer.error:
            return self.show(failure(answer.error))
        return self.say(*msgspec.json.format(encode(answer.output)).decode().split("\n"))

    def _source(self, file: str) -> tuple[Path, list[str]]:
        from mendflow.definition.documents import MOST_BYTES

        path = self._project / file
        try:
            with path.open(encoding="utf-8-sig") as stream:
                return path, [self._streams.mask(text) for text in stream.read(MOST_BYTES).split("\n")]
        except (OSError, ValueError):
            return path, []

    def _ended(self, runs: Sequence[Run], verb: str, *, if_none: str) -> None:
        if not runs:
            return self.say(if_none)
        listed = runs if len(runs) <= _MOST_LISTED else [run for run in runs if run.status != "completed"]
        if listed:
            self.show([*lists.runs(listed[:_MOST_LISTED]), line()], cut=True)
        return self.say(f"{verb} {count(len(runs), 'run')}: {lists.by_status(run.status for run in runs)}.")
