"""What one file says of another: calls, assigned handlers, watch lists, and addresses that must be unique."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from mendflow.definition import tree
from mendflow.definition.checks.findings import Findings
from mendflow.definition.compile import is_computed
from mendflow.definition.documents import Pointer
from mendflow.definition.settings import Settings
from mendflow.definition.spelling import quoted, suggest


@dataclass(slots=True)
class Survey:
    """A project as far as it could be read."""

    name: str
    settings: Settings
    settings_findings: Findings
    workflows: Mapping[str, tree.Workflow]
    findings: Mapping[str, Findings]  # by workflow id; also of those that could not be read
    steps: Mapping[str, list[tree.Step]]  # by workflow id, asides included
    is_whole: bool = True  # false while Python that may define workflows is not imported
    presumed: set[str] = field(default_factory=set)  # the ids that are named, and may be in that Python

    def local(self, watched: str) -> str | None:
        """The id that a `watch` entry names, unless it is a pattern or of another project."""
        project, _, id = watched.rpartition("/")
        return id if not project or (project == self.name and id != "*") else None

    def unknown(self, id: str, findings: Findings, at: Pointer, key: str) -> bool:
        if id not in self.findings and not self.is_whole:
            self.presumed.add(id)
        elif id not in self.findings:
            advice = suggest(id, self.findings, "it has") or f"; add workflows/{id}.yaml"
            findings.error(at, f"`{key}` names {quoted(id)}, but the project has no such workflow{advice}")
        return id not in self.findings


def check_references(survey: Survey) -> None:
    if survey.settings.error_workflow:
        _check_assigned(survey, survey.settings.error_workflow, survey.settings_findings)
    for index, notification in enumerate(survey.settings.notifications):
        for id in sorted(notification.workflows or ()):
            survey.unknown(id, survey.settings_findings, ("notifications", index, "workflows"), "workflows")
    taken: dict[str, str] = {}
    for id, workflow in survey.workflows.items():
        findings = survey.findings[id]
        if workflow.error_workflow == id and id not in tree.UNASSIGNED:
            findings.error(
                ("error_workflow",),
                f"`{id}` cannot be its own `error_workflow`: a workflow never handles itself; name another",
            )
        elif workflow.error_workflow not in tree.UNASSIGNED:
            _check_assigned(survey, workflow.error_workflow, findings)
        if workflow.error_trigger:
            _check_watch(survey, id, workflow.error_trigger)
        for step in survey.steps[id]:
            if isinstance(step, tree.Call) and not is_computed(step.workflow.source):
                survey.unknown(step.workflow.source, findings, (*step.pointer, "call"), "call")
        addresses = [(f"the webhook path `{hook.path}`", hook.pointer) for hook in workflow.webhooks]
        addresses += [(f"the Nexus operation `{each.operation}`", each.pointer) for each in workflow.nexus_triggers]
        for address, at in addresses if workflow.enabled else ():
            if address in taken:
                findings.error(at, f"{address} is already used in {taken[address]}; choose another")
            taken.setdefault(address, findings.file)


def _check_assigned(survey: Survey, id: str, findings: Findings) -> None:
    at = ("error_workflow",)
    if survey.unknown(id, findings, at, "error_workflow") or id not in survey.workflows:
        return
    theirs = survey.findings[id]
    # In a file with errors, one of those may be why the trigger is missing.
    if survey.workflows[id].error_trigger is None and not theirs.errors:
        written = 'triggers=[{"error": {}}]' if survey.workflows[id].body else "triggers: [{error: {}}]"
        findings.error(at, f"the error workflow `{id}` lacks the `error` trigger; add `{written}` to {theirs.file}")


def _check_watch(survey: Survey, watcher: str, trigger: tree.ErrorTrigger) -> None:
    findings = survey.findings[watcher]
    for index, entry in enumerate(trigger.watch if isinstance(trigger.watch, tuple) else ()):
        id, at = survey.local(entry), (*trigger.pointer, "watch", index)
        if entry in ("all", "*") and entry not in survey.findings:
            findings.error(at, f"`watch` names `{entry}` as a workflow; write `watch: all`, without a list")
        elif id is None or survey.unknown(id, findings, at, "watch"):
            continue
        elif id == watcher:
            findings.error(at, f"`{id}` cannot watch itself: a workflow never handles its own failure; remove it here")
        elif id in survey.workflows and survey.workflows[id].error_workflow == "disabled":
            findings.error(
                at, f"`{id}` has `error_workflow: disabled`, so it cannot be watched; remove one or the other"
            )
