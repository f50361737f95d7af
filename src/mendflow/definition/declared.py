"""The steps of a workflow that is a Python function. Its calls declare them as they are made.

A declaration is a step as a file would have it, but that its parameters are the call's arguments, and that `loop` names
the `each` around it. A run stores its declarations, so that its calls can be undone and verified without its body.
"""

import dataclasses
from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import lru_cache

from mendflow.base.values import Json, decode, encode
from mendflow.definition import tree
from mendflow.definition.companions import taken
from mendflow.definition.compile import compile_step
from mendflow.definition.layout import ARGUMENTS

Declaration = dict[str, Json]

# What a call that a run has not declared is: a function with no undo and no verify, outside any loop.
PLAIN: Declaration = {"action": "python:function"}
EACH = "each"
REMINDER_TIMER = "until_reminder"  # the id of the sleep before each reminder of a `wait_for`


@dataclasses.dataclass(slots=True, frozen=True)
class _Parameters:
    """The parameters of a step, or of its `undo` or `verify`, from the arguments and the result of its call."""

    source: Json  # null for the arguments as they are; else `result`, `arguments` and `error` say what to pass on
    names: frozenset[str] = frozenset({ARGUMENTS})

    def render(self, names: Mapping[str, Json]) -> Json:
        given, wanted = names[ARGUMENTS], self.source
        return given if wanted is None else taken(wanted, given, names)


@dataclasses.dataclass(slots=True, frozen=True)
class _Constant:
    source: Json
    names: frozenset[str] = frozenset()

    def render(self, names: Mapping[str, Json]) -> Json:
        return self.source


def numbered(base: str, number: int) -> str:
    """The id of a step's call with this number: `charge`, then `charge#2`."""
    return base if number == 1 else f"{base}#{number}"


def base_of(id: str) -> str:
    """The id without the number that a later call of the same step has: `charge#2` gives `charge`."""
    return id.partition("#")[0]


def number_of(id: str) -> int:
    """Which call of its step this is: `charge` gives 1, and `charge#2` gives 2."""
    return int(id.partition("#")[2] or 1)


def declaration_of(declared: Mapping[str, Declaration], id: str) -> Declaration:
    """A later call has a declaration of its own only if it differs from the first."""
    return declared.get(id) or declared.get(base_of(id)) or PLAIN


def loops_around(declared: Mapping[str, Declaration], id: str) -> list[str]:
    """The loops that this call lies in, from the innermost."""
    loop = declaration_of(declared, id).get("loop")
    return [loop, *loops_around(declared, loop)] if loop else []


def as_written(declaration: Declaration) -> Json:
    """The step as a file would have it, without parameters. An `undo` or a `verify` is one action."""
    written = {key: value for key, value in declaration.items() if key != "loop"}
    for key in written.keys() & {"undo", "verify"}:
        steps = [{name: value for name, value in written[key].items() if name not in ("takes", "after")}]
        written[key] = {"steps": steps, "after": written[key]["after"]} if "after" in written[key] else steps
    return written


@lru_cache(maxsize=4096)
def step_of(workflow: tree.Workflow, encoded: bytes) -> tree.Step:
    """The step that an encoded declaration stands for, with the workflow's defaults. Copy it to give it an id."""
    written = decode(encoded)
    step = compile_step(workflow, as_written(written))
    if isinstance(step, tree.Effect):
        step.params = _Parameters(None)
        found = {
            "undo": step.undo,
            "verify": step.verify.steps if isinstance(step, tree.Action) and step.verify else (),
        }
        for key, steps in found.items():
            for inner in steps:
                assert isinstance(inner, tree.Effect)
                inner.params = _Parameters(written[key]["takes"])
    if isinstance(step, tree.Call):
        step.workflow = _Constant(written["call"])
    elif isinstance(step, tree.WaitFor):
        step.message = _Parameters(None)
    return step


def with_calls(workflow: tree.Workflow, declared: Mapping[str, Declaration], ids: Iterable[str]) -> tree.Workflow:
    """The workflow with a step for each of these calls of one run, so that it can be read like one from a file."""
    declared = workflow.source.get("declared") or declared
    inside: dict[str | None, list[tree.Step]] = defaultdict(list)
    for id in dict.fromkeys(ids):
        declaration = declaration_of(declared, id)
        inside[declaration.get("loop")].append(dataclasses.replace(step_of(workflow, encode(declaration)), id=id))
    for step in (step for steps in list(inside.values()) for step in steps):
        if isinstance(step, tree.ForEach):
            step.steps = tuple(inside[step.id])
    return dataclasses.replace(workflow, steps=tuple(inside[None]))


def takes_result(undo: tree.Steps) -> bool:
    """Whether this is the `undo` of a body's call, and gets that call's result."""
    params = [step.params for step in undo if isinstance(step, tree.Effect)]
    return any(isinstance(each, _Parameters) and "result" in each.source for each in params)
