"""Writes the keys of a function's `@step` into the steps of a file that name it as their `action`."""

import copy
from collections.abc import Callable
from functools import reduce
from operator import getitem

from mendflow.base.values import Json, encode
from mendflow.definition import tree
from mendflow.definition.compile import compile_workflow, short_name
from mendflow.definition.layout import ways

_MARK = "has_step_defaults"


def with_step_defaults(
    workflow: tree.Workflow, steps: list[tree.Step], keys_of: Callable[[str], dict[str, Json] | None]
) -> tree.Workflow:
    """They are a part of its version, so a run keeps them. What a step says itself comes first."""
    found = [(step, keys) for step in steps if isinstance(step, tree.Action) and (keys := keys_of(step.action))]
    if not found:
        return workflow
    document = copy.deepcopy(workflow.source["document"])
    ids, undoable = {*ways(workflow), *workflow.trigger_ids}, set(tree.descend(workflow.steps))
    for step, keys in found:
        holder, place = reduce(getitem, step.pointer[:-1], document), step.pointer[-1]
        written = {"action": step.action} if isinstance(holder[place], str) else holder[place]
        added = {key: value for key, value in keys.items() if key not in written}
        if step not in undoable:
            added.pop("undo", None)
        for key in sorted(added.keys() & {"undo", "verify"}):
            added[key] = _companion(added[key], written.get("with", {}), ids)
        holder[place] = written | added
    return compile_workflow(workflow.source | {"document": document | {_MARK: True}})


def _companion(declared: dict[str, Json], params: Json, ids: set[str]) -> Json:
    name = declared.get("id") or short_name(declared["action"])
    ids.add(id := next(each for n in range(1, len(ids) + 2) if (each := f"{name}_{n}" if n > 1 else name) not in ids))
    if isinstance(params, dict):
        secret: Json = {key: value for key, value in params.items() if b"secrets" in encode(value)}
    else:
        secret = params if b"secrets" in encode(params) else {}
    steps = [{key: value for key, value in declared.items() if key != "after"} | {"id": id, "with": secret}]
    return {"steps": steps, "after": declared["after"]} if "after" in declared else steps


def needs_python(workflow: tree.Workflow) -> bool:
    """Whether a file alone would not give this workflow: it is a function, or has its functions' keys."""
    return workflow.body is not None or _MARK in workflow.source["document"]
