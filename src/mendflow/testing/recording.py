"""Turns a stored run into a test. It reads the run as the engine shows it, so secrets are already masked."""

import io
import math
from bisect import bisect_right
from datetime import datetime, timedelta
from pathlib import Path

from mendflow.api import views
from mendflow.api.protocol import Api
from mendflow.base.errors import Refused
from mendflow.base.values import Json, LongNumber, iso
from mendflow.definition import tree
from mendflow.definition.declared import base_of
from mendflow.definition.layout import ways
from mendflow.definition.project import Project
from mendflow.explain.samples import sample
from mendflow.testing.reading import FOLDER

_SLOW = timedelta(seconds=1)
_BETWEEN_STEPS = timedelta(seconds=0.25)  # a longer pause is a wait, and not the engine's own work


async def recorded_test(engine: Api, project: Project, id: str, *, timed: bool = False) -> dict[str, Json]:
    """The keys of a test that replays the run, and expects what came of it. If `timed`, calls take their time too."""
    run = await engine.show(id)
    if run.ended_at is None:
        raise Refused(f"Run {id} is still {run.status}; a test is made from one that has ended")
    if run.status in ("cancelled", "terminated"):
        raise Refused(f"Run {id} was {run.status} from outside, which a test cannot replay")
    if run.workflow not in project.workflows:
        raise Refused(f"Run {id} is of `{run.workflow}`, which has no file in the project")
    if project.workflows[run.workflow].confidential:
        raise Refused(f"`{run.workflow}` is confidential, so the data of its runs cannot go into a test")
    related, mocks, messages = [run, *(run.handlers or ())], dict[str, list[Json]](), []
    for member in related:
        related += [await engine.show(step.child) for step in member.steps or () if step.child is not None]
    slow = timedelta.max if not timed else timedelta() if any(map(_was_a_race, related)) else _SLOW
    for member in related:
        workflow, pace = project.workflows.get(member.workflow), _Pace(member, slow)
        verified = {step.because_of for step in member.steps or () if step.role == "verify"}
        in_python = workflow is not None and workflow.body is not None
        for step in member.steps or ():
            written = None if workflow is None else ways(workflow).find(step.id)
            waits = isinstance(written, tree.WaitFor) or (in_python and base_of(step.id) == "wait_for")
            is_action = step.child is None and (in_python or isinstance(written, tree.Action))
            if is_action and (replies := _replies(step, pace, step.id in verified)):
                name = step.path if member.workflow == run.workflow else f"{member.workflow}.{step.path}"
                mocks.setdefault(name, []).extend(replies)
            elif waits and member is run and step.status == "completed":
                after = round(((step.ended_at or run.started_at) - run.started_at).total_seconds(), 3)
                name = written.message.source if isinstance(written, tree.WaitFor) else step.input
                messages.append({"name": name, "body": step.output, "after": after})
    expect: dict[str, Json] = {"status": run.status}
    expect |= {"error": {"type": run.error.type, "path": run.error.path}} if run.error else {}
    expect |= {"errors": [error.type for error in run.errors]} if run.errors else {}
    cause = run.error or next(iter(run.errors), None)
    test = {
        "name": f"{cause.type} at {cause.path or 'the output'}, as in run {id}" if cause else f"as in run {id}",
        "workflow": run.workflow,
        "now": iso(run.started_at.timestamp()),
        "input": run.input,
        "mocks": {name: _shortened(replies) for name, replies in mocks.items()},
    }
    return test | ({"messages": messages} if messages else {}) | {"expect": expect}


def _was_a_race(run: views.Run) -> bool:
    """Whether milliseconds may have decided the run. A body's `asyncio.timeout` is recorded as a `sleep`."""
    steps = run.steps or []
    errors = [run.error, *run.errors, *(step.error for step in steps)]
    errors += (attempt.error for step in steps for attempt in step.attempts)
    return any(error and error.type == "TimeoutError" for error in errors) or any(
        step.status == "cancelled" or step.id.partition("#")[0] == "sleep" for step in steps
    )


class _Pace:
    """How long a run's calls took. The engine's own time before a call counts too, as it takes none in a test."""

    def __init__(self, run: views.Run, slow: timedelta) -> None:
        self._slow = slow
        ends = (each.ended_at for each in run.steps or () if each.ended_at and each.ended_at > each.started_at)
        self._ends = sorted([run.started_at, *ends])

    def of(self, start: datetime, end: datetime | None, *, is_first: bool) -> dict[str, Json]:
        """The `takes` of a reply, if the call was slow."""
        before = self._ends[max(bisect_right(self._ends, start) - 1, 0)]
        took = (end or start) - (before if is_first and start - before < _BETWEEN_STEPS else start)
        return {"takes": math.ceil(took.total_seconds() * 1000) / 1000} if took > self._slow else {}


def _replies(step: views.Step, pace: _Pace, was_verified: bool) -> list[Json]:
    replies: list[Json] = []
    for attempt in step.attempts:
        takes, error = pace.of(attempt.started_at, attempt.ended_at, is_first=not replies), attempt.error
        if error is None:  # one that was cut off has no output, and would have gone on
            replies.append(({"error": "timeout"} if step.status == "cancelled" else {"output": step.output}) | takes)
        elif error.kind == "timeout":
            replies.append({"error": "timeout"} | ({} if _timeout_type(error) == "heartbeat" else takes))
        else:
            replies.append({"error": "crash"} if error.kind == "server" else {"error": _error(error)} | takes)
    if step.error and _timeout_type(step.error) == "schedule_to_start":  # a test has no queue to wait in
        replies.append({"error": _error(step.error)})
    elif replies and "error" in replies[-1] and step.status in ("completed", "undone") and not was_verified:
        replies[-1] = {"output": step.output}  # its thread outlived the timeout, which no mock can
    return replies


def _timeout_type(error: views.Error) -> Json:
    return error.details.get("timeout_type") if error.kind == "timeout" and isinstance(error.details, dict) else None


def _error(error: views.Error) -> Json:
    usual = sample(error.type)
    fields = {
        key: error[key] for key in ("retryable", "details", "outcome_unknown") if error[key] != getattr(usual, key)
    }
    causes, cause = [], error.cause
    while cause is not None:
        causes.append(cause.type)
        cause = cause.cause
    return {"type": error.type, "message": error.message, **fields} | ({"bases": causes} if causes else {})


def _shortened(replies: list[Json]) -> Json:
    """The last reply repeats anyway."""
    while len(replies) > 1 and replies[-1] == replies[-2]:
        replies.pop()
    return replies if len(replies) > 1 else replies[0]


def save(folder: Path, test: dict[str, Json], run: str) -> Path:
    from ruamel.yaml import YAML

    yaml, text = YAML(), io.StringIO()
    yaml.indent(sequence=4, offset=2)
    yaml.width = 120
    yaml.representer.add_representer(LongNumber, lambda to, it: to.represent_scalar("tag:yaml.org,2002:float", it.text))
    yaml.dump(test, text)
    file = folder / FOLDER / f"{test['workflow']}-{run}.yaml"
    head = "# Made from a real run. Secrets are masked; look for personal data before you commit it.\n"
    try:
        file.parent.mkdir(exist_ok=True)
        with file.open("x", encoding="utf-8") as stream:
            stream.write(head + text.getvalue())
    except FileExistsError:
        raise Refused(f"{file} is already there, and is left as it is; remove it to write it anew") from None
    except OSError as error:
        raise Refused(f"{file} cannot be written: {error.strerror}") from None
    return file
