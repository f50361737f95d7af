"""Warnings about failures that nobody would hear of."""

from collections.abc import Iterator

from mendflow.definition import tree
from mendflow.definition.audience import Audience
from mendflow.definition.checks.references import Survey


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
        for handler in workflow.every_handler():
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
        if survey.workflows[id].body is not None:  # it may call any of them
            return set(survey.workflows)
        for step in survey.steps[id]:
            child = step.workflow.source if isinstance(step, tree.Call) and step.wait else ""
            if child in survey.workflows and child not in heard:
                heard.add(child)
                pending.append(child)
    return heard | set(_heard(survey, "incomplete"))


def _heard(survey: Survey, kind: str) -> Iterator[str]:
    audience = _audience(survey)
    yield from (id for id in survey.workflows if audience.notifications(id, kind, id))
    yield from _handled(survey, kind)


def _handled(survey: Survey, kind: str) -> Iterator[str]:
    audience = _audience(survey)
    for id, workflow in survey.workflows.items():
        # The run of an error workflow starts no other.
        only_handles = workflow.error_trigger is not None and len(workflow.source["document"]["triggers"]) == 1
        if not only_handles and audience.has_error_workflow(id, workflow.error_workflow, kind):
            yield id


def _audience(survey: Survey) -> Audience:
    return Audience(survey.name, survey.settings, survey.workflows.values())
