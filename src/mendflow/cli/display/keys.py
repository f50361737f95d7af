"""What the command says of a run's keys."""

from mendflow.api.views import Run
from mendflow.cli.display.text import between, one_line

_WAITS = {"key": "waits for its key", "parked_work": "waits for its key's parked work"}


def remarks(run: Run) -> list[str]:
    """The run's keys, how many starts it stands for, and why it waits."""
    found = [f"key {one_line(key)}" for key in dict.fromkeys((run.concurrency_key, run.debounce_key)) if key]
    found += [f"stands for {run.starts:,} starts"] * (run.starts > 1)
    if run.waits_for == "quiet":
        found.append(f"begins after {between(None, run.begins_at)} more of quiet")
    elif run.waits_for is not None:
        found.append(_WAITS[run.waits_for])
    return found
