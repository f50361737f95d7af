"""The data that an expression can read at one place, with the fields that recent runs showed."""

import asyncio
import contextlib
import re
from collections.abc import Iterator
from itertools import islice

from mendflow.api import views
from mendflow.base.errors import Failed
from mendflow.base.values import Json, encode
from mendflow.definition import tree
from mendflow.definition.builtins import USUAL_OUTPUTS
from mendflow.definition.checks.names import RESERVED, names_at
from mendflow.definition.documents import Pointer
from mendflow.definition.expressions.runtime import as_text
from mendflow.definition.layout import ways
from mendflow.engine.incidents import payload
from mendflow.explain.samples import sample
from mendflow.server.editor.drafts import Draft
from mendflow.server.editor.values import value_at, with_value

_RECENT_RUNS = 3
_LAST_STEPS = 500
_MOST_FIELDS = 150
_DEEPEST = 4
_LONGEST_EXAMPLE = 80
_CONDITIONS = ("when", "if", "until", "catch_when")


class Pill(views.View):
    path: str
    written: str  # what to insert
    example: str


class PillGroup(views.View):
    name: str
    from_run: bool  # otherwise its fields and examples are made up
    pills: list[Pill]


class Pills(views.View):
    groups: list[PillGroup]  # none where no expression may stand


def names_in_scope(draft: Draft, at: Pointer) -> list[str]:
    """The names that an expression at that place can read, nearest first.

    The place may still be empty, so an expression is put there to find out.
    """
    if draft.workflow is None or not at:
        return []
    steps = ways(draft.workflow).steps()
    aliases = [step.alias for step in steps if isinstance(step, tree.ForEach) and step.alias]
    first = ["error", *aliases, "item", "index", "previous", "message", *draft.workflow.trigger_ids, "input"]
    names = list(dict.fromkeys([*first, *(step.id for step in reversed(steps)), *sorted(RESERVED - {"now", "uuid"})]))
    try:
        in_scope = names_at(draft.compiled(with_value(draft.document, at, "{{ input.x }}")), at)
    except LookupError:
        return []
    return [name for name in names if name in in_scope]


async def pills(draft: Draft, at: Pointer) -> Pills:
    if not (names := await asyncio.to_thread(names_in_scope, draft, at)):
        return Pills([])
    assert draft.workflow is not None
    seen = await _seen(draft)
    data = _usual(draft, draft.workflow) | seen
    data["secrets"] = dict.fromkeys(await draft.served.engine.operations.secrets())
    data |= dict.fromkeys(draft.workflow.trigger_ids, data["input"])
    for step in draft.workflow.every_step():
        with contextlib.suppress(Failed, LookupError, TypeError):
            if isinstance(step, tree.ForEach) and at[: len(step.pointer)] == step.pointer:
                data["item"] = data[step.alias or "item"] = step.items.render(data)[0]
            elif isinstance(step, tree.Set) and step.id not in data:
                data[step.id] = step.value.source
    data = draft.served.vault.mask(data)
    is_bare = at[-1] in _CONDITIONS and not {"with", "set"}.intersection(at)
    groups = []
    for name in names:
        fields = islice(_fields(name, data.get(name), 0), name == "secrets", _MOST_FIELDS)
        found = [Pill(path, path if is_bare else f"{{{{ {path} }}}}", example) for path, example in fields]
        if found and (name != "vars" or data["vars"]):
            groups.append(PillGroup(name, ("input" if name in draft.workflow.trigger_ids else name) in seen, found))
    return Pills(groups)


async def _seen(draft: Draft) -> dict[str, Json]:
    engine, seen = draft.served.engine, dict[str, Json]()
    for listed in reversed(await engine.runs(workflow=draft.id, limit=_RECENT_RUNS)):
        run = await engine.show(listed.id, last_steps=_LAST_STEPS)
        outputs = {step.id: step.output for step in run.steps or ()} | {"input": run.input}
        seen |= {name: value for name, value in outputs.items() if value not in (None, {})}
    return seen


def _usual(draft: Draft, workflow: tree.Workflow) -> dict[str, Json]:
    served, error = draft.served, sample("transient", "The service cannot be reached").but(step="step", path="step")
    steps = ways(workflow).steps()
    data = {step.id: USUAL_OUTPUTS.get(step.action) for step in steps if isinstance(step, tree.Action)}
    data |= {
        "error": error.public(),
        "index": 0,
        "run": {"id": "…", "workflow": draft.id, "url": "…", "is_dev": False, "error_count": 0},
        "request": {"headers": {}, "query": {}},
        "vars": dict(served.settings.vars),
        "input": {"scheduled_at": "2030-01-01T09:00:00Z"} if workflow.schedules else {},
    }
    if workflow.error_trigger is not None:
        told = served.engine.hosting.sample_error_input(workflow, error)
        told["incident"] = {"id": "…", "kind": "failed", "group": "…", "phase": "opened", "occurrences": 1}
        told = told if workflow.error_trigger.include_data else payload.without_data(told)
        data["input"] = dict(sorted(told.items(), key=lambda pair: isinstance(pair[1], dict)))
    elif isinstance(properties := value_at(workflow.input_schema, ("properties",)), dict):
        data["input"] = dict.fromkeys(properties)
    return data


def _example(value: Json) -> str:
    if isinstance(value, dict | list):
        unit = "field" if isinstance(value, dict) else "item"
        return f"{len(value):,} {unit}{'s' * (len(value) > 1)}" if value else ""
    return "" if value is None else as_text(value)[:_LONGEST_EXAMPLE]


def _fields(path: str, value: Json, depth: int) -> Iterator[tuple[str, str]]:
    """Each path into a value, with an example. A list's first item stands for all."""
    yield path, _example(value)
    if depth < _DEEPEST and isinstance(value, dict):
        for key, each in value.items():
            part = f".{key}" if re.fullmatch(r"[A-Za-z_]\w*", key, re.ASCII) else f"[{encode(key).decode()}]"
            yield from _fields(path + part, each, depth + 1)
    elif depth < _DEEPEST and isinstance(value, list) and value:
        yield from _fields(f"{path}[0]", value[0], depth + 1)
