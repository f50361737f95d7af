"""Warnings about trouble that nobody would hear of."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import chain

from mendflow.definition import tree
from mendflow.definition.checks.references import Survey
from mendflow.definition.settings import Notification, Settings

_OF_THE_RUN = {"failed": "JOB_FAILED", "incomplete": "JOB_WARNING"}  # by the kind of its incident


def notified(settings: Settings, workflow: str, kind: str, top: str) -> list[Notification]:
    """The entries that a single incident sets off. Work that a child parked ends the run of `top` as a warning."""
    rules = [
        entry
        for entry in settings.notifications
        if kind == "failed" and entry.rule and entry.rule.consecutive_failures == 1 and entry.covers(top)
    ]
    return [*settings.hearing(_OF_THE_RUN[kind], top), *settings.hearing("GROUP_OPENED", workflow), *rules]


def unheard_failures(survey: Survey) -> None:
    """Only of workflows that start by themselves: whoever starts a run by hand sees it fail."""
    if survey.settings.watchers:  # another project may be listening
        return
    heard = set(_heard(survey, "failed"))
    for id, workflow in survey.workflows.items():
        unattended = [hook.pointer for hook in workflow.webhooks] + [each.pointer for each in workflow.schedules]
        if unattended and workflow.enabled and id not in heard and workflow.error_workflow != "disabled":
            survey.findings[id].warn(
                "unheard-failure",
                unattended[0],
                f"`{id}` starts by itself, but nobody is told when it fails; "
                "give it or the project an `error_workflow`, or add a notification for `JOB_FAILED`",
            )


def unheard_breaks(survey: Survey) -> None:
    heard = None
    for id, workflow in survey.workflows.items():
        for handler in (*workflow.on_error, *(handler for step in survey.steps[id] for handler in step.on_error)):
            if handler.then == "break" and id not in (heard := _heard_when_parking(survey) if heard is None else heard):
                survey.findings[id].warn(
                    "unheard-break",
                    (*handler.pointer, "then"),
                    "nobody is told when this `break` parks work; add `incomplete` to the `kinds` of an error "
                    "workflow that hears of this one, or a notification for `JOB_WARNING`",
                )


def _heard_when_parking(survey: Survey) -> set[str]:
    """A child's parked work is its top-level run's, so whoever hears of a caller hears of the child too."""
    warned = (id for id in survey.workflows if survey.settings.hearing("JOB_WARNING", id))
    pending = list({*warned, *_handled(survey, "incomplete")})
    heard = set(pending)
    for id in pending:
        for step in survey.steps[id]:
            child = step.workflow.source if isinstance(step, tree.Call) and step.wait else ""
            if child in survey.workflows and child not in heard:
                heard.add(child)
                pending.append(child)
    return heard | set(_heard(survey, "incomplete"))


def _heard(survey: Survey, kind: str) -> Iterator[str]:
    yield from (id for id in survey.workflows if notified(survey.settings, id, kind, id))
    yield from _handled(survey, kind)


def _handled(survey: Survey, kind: str) -> Iterator[str]:
    watchers: dict[str | None, set[str]] = defaultdict(set)
    listening, of_everything = set[str](), set[str]()
    for handler in survey.workflows.values():
        trigger = handler.error_trigger
        if trigger is None or not handler.enabled or kind not in trigger.kinds:
            continue
        listening.add(handler.id)
        for entry in ("*/*",) if trigger.watch == "all" else trigger.watch or ():
            (of_everything if entry in ("*/*", f"{survey.name}/*") else watchers[survey.local(entry)]).add(handler.id)
    for id, workflow in survey.workflows.items():
        assigned = survey.settings.error_workflow if workflow.error_workflow == "inherit" else workflow.error_workflow
        handlers = chain(of_everything, watchers[id], listening & {assigned})
        # The run of an error workflow starts no other.
        only_handles = workflow.error_trigger is not None and len(workflow.source["document"]["triggers"]) == 1
        if assigned != "disabled" and not only_handles and any(handler != id for handler in handlers):
            yield id
