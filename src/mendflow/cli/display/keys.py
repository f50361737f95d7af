"""What the command says of a run's keys, and of what it waits for."""

from mendflow.api.views import Run, WaitsFor
from mendflow.cli.display.text import between, count, one_line

_WAITS: dict[WaitsFor, str] = {
    "key": "its key",
    "unpause": "its workflow to be unpaused",
    "release": "the restored store to be released",
    "cost_cap": "room under limits.monthly_cost",
    "earlier_run": "an earlier run of its workflow to end",
    "workflow_permit": "room under its workflow's concurrency",
    "permit": "room under limits.concurrency",
    "start_time": "its time to start",
    "process": "a process to take it",
    "repair": "a fault to be mended",
    "message": "a message",
    "child": "a child run",
    "operation": "a Nexus operation",
    "retry": "its next attempt",
    "host": "a host's rate limit or breaker",
    "timer": "the end of a sleep",
}


def remarks(run: Run) -> list[str]:
    """The run's keys, how many starts it stands for, and why it waits."""
    found = [f"key {one_line(key)}" for key in dict.fromkeys((run.concurrency_key, run.debounce_key)) if key]
    found += [f"stands for {run.starts:,} starts"] * (run.starts > 1)
    if run.waits_for == "quiet":
        found.append(f"begins after {between(None, run.begins_at)} more of quiet")
    elif run.waits_for == "parked_work":
        found.append("waits for its key's parked work" if run.concurrency_key else "waits for parked work")
    elif run.waits_for == "message" and run.awaited_messages:
        found.append(f"waits for the message {one_line(' or '.join(run.awaited_messages))}")
    elif run.waits_for is not None:
        found.append(f"waits for {_WAITS[run.waits_for]}")
    found += [f"{count(run.waiting_with, 'other run')} waiting with it"] if run.waiting_with else []
    found += [run.stopping] if run.stopping else []
    return found
