"""Tells what kind of file it is."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from mendflow.base.values import Json
from mendflow.definition.compile import STEP_KINDS
from mendflow.definition.spelling import kind_of
from mendflow.importers import bytechef, make
from mendflow.importers.draft import Draft, Step
from mendflow.importers.source import Source

READABLE = "`mendflow import` reads ByteChef workflows and Make or Workfront Fusion blueprints"


@dataclass(slots=True, frozen=True)
class Format:
    id: str
    title: str
    convert: Callable[[Source, Callable[[], Draft]], tuple[Step, Draft]]


BYTECHEF = Format("bytechef", "a ByteChef workflow", bytechef.convert)
MAKE = Format("make", "a Make or Workfront Fusion blueprint", make.convert)

# The top-level keys that give each away.
_OTHERS = (
    ("an n8n export", {"nodes", "connections"}),
    ("a Zapier export", {"zaps"}),
    ("a Node-RED export", {"type", "wires"}),
    ("a Node-RED export", {"type", "id", "label", "disabled"}),
    ("an AWS Step Functions state machine", {"StartAt", "States"}),
    ("a GitHub Actions workflow", {"on", "jobs"}),
    ("a Logic Apps or Power Automate definition", {"triggers", "actions"}),
    ("a Kestra flow", {"id", "namespace", "tasks"}),
    ("an Ansible playbook", {"hosts", "tasks"}),
    ("a Kubernetes resource, such as an Argo workflow", {"apiVersion", "kind"}),
    ("an OpenAPI description", {"openapi"}),
)


def detect(value: Json) -> Format | str:
    """The format, or else what the file is."""
    first = value[0] if isinstance(value, list) and value else value
    if not isinstance(first, dict):
        return "this file is empty" if value is None else f"this file holds {kind_of(value)}, not a workflow"
    if other := next((title for title, keys in _OTHERS if keys <= first.keys()), None):
        return f"this is {other}"
    if found := MAKE if make.is_blueprint(first) else BYTECHEF if _is_bytechef(first) else None:
        return found if first is value else "this is a list of workflows; save each in a file of its own"
    steps = first.get("steps")
    if isinstance(steps, list) and any(isinstance(step, dict) and step.keys() & STEP_KINDS for step in steps):
        return "this is a Mendflow workflow already; copy it into workflows/"
    return "this file has neither ByteChef's `tasks` nor a blueprint's `flow`"


def _is_bytechef(value: dict[str, Json]) -> bool:
    tasks = value.get("tasks")
    if not isinstance(tasks, list):
        return False
    return not tasks or any(
        isinstance(task, dict) and re.match(r"[\w-]+(/|$)", str(task.get("type", ""))) for task in tasks
    )
