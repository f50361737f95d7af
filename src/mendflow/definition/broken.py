"""What can still run when some workflow files have errors: all but those workflows, and the ones that call them."""

from collections.abc import Mapping
from itertools import filterfalse

from mendflow.base.errors import Finding
from mendflow.base.values import Json
from mendflow.definition import tree
from mendflow.definition.compile import compile_workflow, is_computed, workflow_source
from mendflow.definition.settings import Settings

_STAND_IN = "stand_in"
_KEPT_IN_A_STAND_IN = (
    "name",
    "triggers",
    "enabled",
    "confidential",
    "sequential",
    "concurrency",
    "debounce",
    "error_workflow",
)


def with_callers(
    broken: Mapping[str, list[Finding]], workflows: Mapping[str, tree.Workflow], files: Mapping[str, str]
) -> dict[str, list[Finding]]:
    """Why each workflow may not start: its own errors, or those of one that it calls."""
    blocked = dict(broken)
    callers: dict[str, list[str]] = {}
    for id, workflow in workflows.items():
        for called in filterfalse(is_computed, workflow.called()):
            callers.setdefault(called, []).append(id)
    waiting = list(blocked)
    for called in waiting:
        for id in callers.get(called, ()):
            if id not in blocked:
                reason = f"`{id}` calls `{called}`, which cannot run until it is mended"
                blocked[id] = [Finding(reason, files[id]), *blocked[called]]
                waiting.append(id)
    return blocked


def is_stand_in(workflow: tree.Workflow) -> bool:
    """Whether it only holds the place of a workflow that has errors. Its runs wait for the mended definition."""
    return _STAND_IN in workflow.source["document"]


def stand_in(id: str, versions: list[tree.Workflow], settings: Settings, *, is_assigned: bool) -> tree.Workflow:
    """A workflow with no steps, and with the triggers and limits that the given versions of a broken one show."""
    known = next((each for each in versions if each.error_trigger), versions[0] if versions else None)
    written = known.source["document"] if known else {}
    document = {key: written[key] for key in _KEPT_IN_A_STAND_IN if key in written}
    triggers = document["triggers"] = [dict(each) for each in document.get("triggers", ())]
    if known and known.error_trigger:
        for each in (each for each in triggers if "error" in each):  # the default kinds depend on the steps
            each["error"] = (each["error"] or {}) | {"kinds": sorted(known.error_trigger.kinds)}
    elif is_assigned:
        triggers.append({"error": {}})
    return with_settings(id, document | {"steps": [], _STAND_IN: True}, settings)


def last_good_versions(
    wanted: list[str], good: Mapping[str, tree.Workflow], present: Mapping[str, object], settings: Settings
) -> dict[str, tree.Workflow]:
    """The `good` versions of the wanted workflows, and of those that they need and that are no longer `present`."""
    kept = {}
    waiting = [id for id in wanted if id in good]
    for id in waiting:
        document = good[id].source["document"]
        if id not in wanted and good[id].error_trigger is None:
            document = document | {"enabled": False}  # after a rename, its triggers fire under the new name
        kept[id] = with_settings(id, document, settings)
        needed = {*filterfalse(is_computed, good[id].called()), good[id].error_workflow}
        waiting += [other for other in needed if other in good and other not in present and other not in waiting]
    return kept


def with_settings(id: str, document: Json, settings: Settings) -> tree.Workflow:
    """Compiles a document, which may be an earlier version's, under the project's present settings."""
    return compile_workflow(workflow_source(id, document, settings))
