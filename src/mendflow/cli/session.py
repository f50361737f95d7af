"""What every command shares: `--project` and `--json`, the engine, its one reply, and what a signal does."""

import contextlib
import functools
import inspect
import os
import signal
from collections.abc import AsyncIterator, Callable, Coroutine, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
import msgspec

from mendflow.base.errors import Finding, Refused
from mendflow.cli.display.streams import Streams
from mendflow.cli.display.text import printable, spell

if TYPE_CHECKING:
    import asyncio

    from mendflow.api.protocol import Api
    from mendflow.cli.display.lines import Line
    from mendflow.cli.display.screen import Screen
    from mendflow.client import Client
    from mendflow.definition.project import Checked
    from mendflow.engine import Engine
    from mendflow.explain.loading import Loaded
    from mendflow.secrets import Vault

FAILED, REFUSED = 1, 2
_GRACE = 5  # seconds for attempts in flight, once the command is told to stop


class Session:
    def __init__(self, project: Path, *, json: bool) -> None:
        self.project = project
        self.json = json
        self.url = os.environ.get("MENDFLOW_URL", "").strip()
        self.store = f"the store of the server at {self.url}"  # where the open engine's writes go, to follow `in`
        self.streams = Streams()
        self.keeps_stdout = json  # nothing that steps print may go there
        self._start_no_step: Callable[[], None] = lambda: None
        self.passed_on: set[str] = set()  # the runs that are left in the queue, as their code is not here
        self.takes_signal: Callable[[int], bool] = lambda _: False  # if it does, the first signal stops nothing
        self.after_interruption: Callable[[], Coroutine[Any, Any, int]] | None = None

    @functools.cached_property
    def screen(self) -> "Screen":
        """The output for people. With `--json` nothing touches it, so that it is never imported."""
        from mendflow.cli.display.screen import Screen

        return Screen(self.streams, self.project, on_stderr=self.keeps_stdout)

    @contextlib.asynccontextmanager
    async def engine(self, *, only_reads: bool = False) -> AsyncIterator["Api"]:
        """Opens an engine that advances only the runs that the command asks for, or with MENDFLOW_URL a client."""
        async with self.client() if self.url else self.local_engine(only_reads=only_reads) as engine:
            yield engine

    @contextlib.asynccontextmanager
    async def local_engine(self, *, needs_project: bool = True, only_reads: bool = False) -> AsyncIterator["Engine"]:
        """Opens the engine in this process, for what a client cannot stand in for.

        A command that `only_reads` runs, or does not touch them, imports none of the user's code.
        """
        from mendflow.engine import Engine

        if needs_project:
            self.require_project()
        async with Engine(self.project, background=False, grace=_GRACE, actor=self.user).deferring_python() as engine:
            self.capture(engine.hosting.vault)
            self.store = engine.hosting.store_name
            self._start_no_step = engine.hosting.wind_down
            engine.hosting.pass_on_runs(self._note_passed_on)
            if not only_reads:
                await engine.hosting.catalog.find_python()
            yield engine.acting_as(self.user)

    def check(self) -> "Checked":
        """Checks the project without its store. This imports the user's code."""
        from mendflow.engine.definitions.checking import check_project
        from mendflow.secrets import Vault

        self.capture(vault := Vault(None))
        return check_project(self.project.resolve(), vault)

    def load(self, only: str | None = None) -> "Loaded":
        """Loads the project without its store, to explain or to test it. This imports the user's code."""
        from mendflow.explain.loading import load
        from mendflow.secrets import Vault

        self.capture(Vault(None))
        return load(self.project, only)

    def _note_passed_on(self, run: str, missing: frozenset[str]) -> None:
        if run not in self.passed_on:
            self.passed_on.add(run)
            self.note(
                f"Run {run} is queued for a process that has its code. This one lacks {', '.join(sorted(missing))}."
            )

    def require_project(self) -> None:
        """Refuses a folder that holds no project. Its new, empty store would look as if all were well."""
        marks = ("workflows", "mendflow.yaml", ".mendflow/store.db")
        if self.project.is_dir() and not any((self.project / mark).exists() for mark in marks):
            raise Refused(
                f"{self.project.resolve()} holds no project; give --project, or make one with `mendflow init`",
                code="NOT_FOUND",
            )

    def require_own_store(self) -> None:
        """Refuses to go through a server, for a command that works on the store with no engine open."""
        if self.url:
            raise Refused("This works on the store itself; unset MENDFLOW_URL", code="FAILED_PRECONDITION")

    def stop_event(self) -> "asyncio.Event":
        """An event that the first signal sets, in place of cancelling the command."""
        import asyncio

        stop = asyncio.Event()

        def on_signal(_: int) -> bool:
            stop.set()
            return True

        self.takes_signal = on_signal
        return stop

    def for_reply(self, engine: "Api") -> "Api":
        """The engine to read the reply's runs with. It leaves large values unread unless the reply is JSON."""
        return engine if self.json else engine.omitting_over(0)

    def client(self) -> "Client":
        from mendflow.cli.remote import Remote

        return Remote(self.url, self.project, self.note)

    @property
    def user(self) -> str:
        import pwd

        try:
            return pwd.getpwuid(os.getuid()).pw_name
        except KeyError:  # as in a container that runs under an id of its own
            return f"uid {os.getuid()}"

    def spell(self, words: str) -> str:
        return spell(self.project, words)

    def capture(self, vault: "Vault") -> None:
        """Masks all that is printed from now on. Call it before any of the user's code runs."""
        self.streams.capture(vault, stdout_to=self.streams.err if self.keeps_stdout else self.streams.out)

    def progress(self, title: str) -> contextlib.AbstractContextManager[Callable[[int, int | None], None]]:
        return contextlib.nullcontext(lambda done, total: None) if self.json else self.screen.progress(title)

    def reply(self, value: object, for_people: "Callable[[Screen], None]") -> None:
        self.streams.settle()
        if self.json:
            self.streams.write_json(value)
        else:
            for_people(self.screen)

    def show(self, value: object, lines: "Iterable[Line]") -> None:
        """A reply that people get as these styled lines."""
        self.reply(value, lambda screen: screen.show(lines))

    def say(self, value: object, *lines: str) -> None:
        """A reply that people get as these lines."""
        self.reply(value, lambda screen: screen.say(*lines))

    def note(self, text: str) -> None:
        """A line on standard error, also with `--json`."""
        self.streams.settle(whole=False)  # a step may be in the middle of a secret
        self.streams.tell(self.streams.err, printable(text) + "\n")

    def harmless(self, findings: Sequence[Finding]) -> list[Finding]:
        """A message may quote a secret, or an argument that is not UTF-8 and so has no JSON form."""
        return [msgspec.structs.replace(each, message=printable(self.streams.mask(each.message))) for each in findings]

    def refuse(self, errors: Sequence[Finding], code: str, hint: str | None = None) -> int:
        errors = self.harmless(errors)
        self.reply({"errors": errors, "code": code}, lambda screen: screen.refusal(errors, hint))
        return REFUSED

    def report_interruption(self) -> int:
        message = f"Interrupted. Work that had begun is stored, and `{self.spell('drain')}` carries it on."
        self.refuse([Finding(message)], "INTERRUPTED")
        return FAILED

    async def until_signalled(self, work: Coroutine[Any, Any, int | None]) -> int | None:
        import asyncio

        loop, task = asyncio.get_running_loop(), asyncio.ensure_future(work)

        def stop(number: int) -> None:
            if not self.takes_signal(number):
                self._start_no_step()
                self.note(f"Stopping. Attempts in flight have {_GRACE} seconds; Ctrl-C again quits at once.")
                task.cancel()

        def first(number: int, _: object) -> None:
            _handle_signals(second)
            loop.call_soon_threadsafe(stop, number)

        def second(number: int, _: object) -> None:
            cursor = "\x1b[?25h" if self.streams.err.isatty() else ""
            with contextlib.suppress(OSError):
                os.write(self.streams.err.fileno(), f"{cursor}\nQuit. `mendflow drain` carries the work on.\n".encode())
            os._exit(FAILED)

        _handle_signals(first)
        try:
            return await task
        except asyncio.CancelledError:
            return await self.after_interruption() if self.after_interruption else self.report_interruption()
        finally:
            _handle_signals(signal.SIG_DFL)


def shared_options() -> list[click.Parameter]:
    def keep(context: click.Context, option: click.Parameter, value: object) -> None:
        if value:
            setattr(context.obj, str(option.name), value)

    shared: dict[str, Any] = {"callback": keep, "expose_value": False}
    folder = click.Path(file_okay=False, path_type=Path)
    return [
        click.Option(["--project"], type=folder, metavar="DIR", help="The project's folder. [default: .]", **shared),
        click.Option(["--json"], is_flag=True, help="Print one JSON value, and nothing else.", **shared),
    ]


def command(function: Callable[..., Any]) -> click.Command:
    """The function, plain or async, gets the session and its arguments, and returns the exit status if that isn't 0."""

    @functools.wraps(function)
    def call(session: Session, /, **arguments: Any) -> object:
        session.keeps_stdout = session.json
        if not inspect.iscoroutinefunction(function):
            return function(session, **arguments)
        import logging

        import uvloop

        # A command shows incidents in its own way. This keeps `logging` from printing them for want of a handler.
        logging.getLogger("mendflow.incidents").addHandler(logging.NullHandler())
        return uvloop.run(session.until_signalled(function(session, **arguments)))

    made = click.command(function.__name__.rstrip("_"))(click.pass_obj(call))
    made.params += shared_options()
    return made


def _handle_signals(handler: Any) -> None:
    import mendflow.base.forking  # noqa: F401 (it resets these handlers in a forked child)

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, handler)
