"""The `mendflow` command. To add one, write a file in `commands/` that is named after it."""

import gc
import sys
from importlib import import_module
from pathlib import Path
from typing import NoReturn

import click

from mendflow.base import process
from mendflow.base.errors import Finding, Refused, Unavailable
from mendflow.cli.session import Session, shared_options

# Each command, and the file in `commands/` that has a function of its name. Only the one that is called is imported.
COMMANDS = {
    "init": "init",
    "check": "check",
    "schema": "schema",
    "run": "run",
    "exec": "exec",
    "drain": "drain",
    "runs": "runs",
    "show": "runs",
    "incidents": "incidents",
    "redrive": "redrive",
    "settle": "settle",
    "rollback": "rollback",
    "dismiss": "dismiss",
    "take": "triage",
    "note": "triage",
    "mute": "triage",
    "unmute": "triage",
    "signal": "messages",
    "update": "messages",
    "cancel": "stop",
    "terminate": "stop",
    "pause": "pause",
    "unpause": "pause",
}
_FILES = sorted(file.stem for file in Path(__file__).with_name("commands").glob("[!_]*.py"))
COMMANDS |= {file.rstrip("_"): file for file in _FILES if file not in COMMANDS.values()}
_YOUNG_OBJECTS = 50_000  # as an open engine has it; a project or an input that is being read leaves little garbage


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, name: str) -> click.Command | None:
        if name not in COMMANDS:
            import difflib

            near = difflib.get_close_matches(name, COMMANDS, 1)
            ctx.fail(f"There is no command {name!r}" + (f"; did you mean {near[0]!r}?" if near else ""))
        module = import_module(f"{__name__}.commands.{COMMANDS[name]}")
        return next(each for each in vars(module).values() if isinstance(each, click.Command) and each.name == name)


@click.group(cls=_Commands, params=shared_options(), context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="mendflow", message="%(package)s %(version)s")
def mendflow() -> None:
    """Runs workflows durably, and helps you recover when they fail."""


def main() -> NoReturn:
    gc.set_threshold(_YOUNG_OBJECTS)
    process.is_ours = True
    words = sys.argv[1:]
    own_words = words[: words.index("--")] if "--" in words else words
    # Known before parsing, so that a usage error is JSON too.
    session = Session(Path(), json="--json" in own_words)
    status = _carry_out(session, words)
    gc.freeze()  # spares the last collection, which would only delay the exit
    sys.exit(status)


def _carry_out(session: Session, words: list[str]) -> int:
    try:
        return int(mendflow.main(words, "mendflow", standalone_mode=False, obj=session) or 0)
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        return error.exit_code
    except click.UsageError as error:
        hint = f"`{error.ctx.command_path} --help` shows the usage." if error.ctx else None
        return session.refuse([Finding(error.format_message())], "USAGE", hint)
    except Refused as refusal:
        return session.refuse(refusal.errors, refusal.code)
    except click.Abort:
        return session.report_interruption()
    except Unavailable as error:
        return session.refuse([Finding(str(error))], "UNAVAILABLE")
