"""Turns a stored run into a test. It reads the run as the engine shows it, so secrets are already masked."""

import io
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


async def recorded_test(engine: Api, project: Project, id: str) -> dict[str, Json]:
    """The keys of a test that replays the run, and expects what came of it."""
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
        workflow = project.workflows.get(member.workflow)
        in_python = workflow is not None and workflow.body is not None
        for step in member.steps or ():
            written = None if workflow is None else ways(workflow).find(step.id)
            waits = isinstance(written, tree.WaitFor) or (in_python and base_of(step.id) == "wait_for")
            if step.child is not None:
                related.append(await engine.show(step.child))
            elif (in_python or isinstance(written, tree.Action)) and (replies := _replies(step)):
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


def _replies(step: views.Step) -> list[Json]:
    ended = (attempt for attempt in step.attempts if attempt.ended_at is not None)
    return [{"error": _error(attempt.error)} if attempt.error else {"output": step.output} for attempt in ended]


def _error(error: views.Error) -> Json:
    if error.kind in ("timeout", "server"):
        return "timeout" if error.kind == "timeout" else "crash"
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
