"""Stands for everything outside the process: what was asked of the model and the tools is a line in world.log."""

import os
import signal
from pathlib import Path

LOG = Path(__file__).with_name("world.log")


def happen(event: str) -> None:
    """Notes the event. If `KILL_AFTER` names it, the process dies before the step can report back."""
    with LOG.open("a") as log:
        print(event, file=log)
    if os.environ.get("KILL_AFTER") == event:
        os.kill(os.getpid(), signal.SIGKILL)


def events() -> list[str]:
    """All that has happened, oldest first."""
    return LOG.read_text().splitlines() if LOG.exists() else []
