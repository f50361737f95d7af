"""What is allowed but probably not meant. To add a warning, name it in `findings` and list its function below."""

from collections.abc import Callable
from typing import get_args

from mendflow.base.errors import Finding
from mendflow.base.values import Json
from mendflow.definition import tree
from mendflow.definition.checks import audience, handlers, retries
from mendflow.definition.checks.findings import Findings, WarningName
from mendflow.definition.checks.references import Survey
from mendflow.definition.compile import is_computed
from mendflow.definition.documents import Pointer
from mendflow.definition.expressions.template import texts
from mendflow.definition.spelling import quoted, suggest


def _undo_without_on_failure(workflow: tree.Workflow, findings: Findings) -> None:
    undone = (step for step in tree.descend(workflow.steps) if isinstance(step, tree.Effect) and step.undo)
    if "on_failure" not in workflow.source["document"] and (step := next(undone, None)):
        findings.warn(
            "undo-never-runs",
            (*step.pointer, "undo"),
            f"`{step.id}` has an `undo`, but `on_failure` is not set, so an unhandled error undoes nothing; "
            "set `on_failure: rollback`, or `on_failure: stop` to leave the choice to a person",
        )


def _loop_over_no_list(workflow: tree.Workflow, findings: Findings) -> None:
    for step in workflow.every_step():
        if (
            isinstance(step, tree.ForEach)
            and not isinstance(step.items.source, list)
            and not is_computed(step.items.source)
        ):
            findings.warn(
                "loop-without-list",
                (*step.pointer, "for_each"),
                '`for_each` is not given a list, so it will fail; an expression needs its braces: "{{ input.items }}"',
            )


def _expression_in_key(workflow: tree.Workflow, findings: Findings) -> None:
    pending: list[tuple[Pointer, Json]] = [((), workflow.source["document"])]
    for at, value in pending:
        if at and "{{" in str(at[-1]):
            findings.warn(
                "expression-stays-text",
                at,
                "a key stays as it is written; to compute one, write the whole map as an expression",
            )
        if isinstance(value, dict | list):
            parts = value.items() if isinstance(value, dict) else enumerate(value)
            pending += (((*at, key), part) for key, part in parts)


def _expression_in_vars(survey: Survey) -> None:
    for at, text in texts(dict(survey.settings.vars), ("vars",)):
        if "{{" in text:
            message = "`vars` are data, so this expression stays text; write it in the step that needs it"
            survey.settings_findings.warn("expression-stays-text", at, message)


def _idle_handlers(survey: Survey) -> None:
    assigned = {survey.settings.error_workflow, *(workflow.error_workflow for workflow in survey.workflows.values())}
    for id, workflow in survey.workflows.items():
        if (trigger := workflow.error_trigger) is None:
            continue
        if trigger.watch is None and id not in assigned:
            survey.findings[id].warn(
                "unused-error-workflow",
                trigger.pointer,
                f"nothing uses the handler `{id}`; name it as an `error_workflow`, or give its trigger a `watch`",
            )
        elif id in assigned and not workflow.enabled:
            survey.findings[id].warn(
                "unused-error-workflow",
                ("enabled",),
                f"`{id}` is assigned as an error workflow but will not start; enable it, or assign another",
            )


def _unknown_allowances(survey: Survey) -> None:
    names = get_args(WarningName)
    for findings in (survey.settings_findings, *survey.findings.values()):
        for line, allowed in findings.document.allowed.items() if findings.document else ():
            for name in (name for name in allowed if name not in names):
                message = f"a comment allows {quoted(name)}, but there is no such warning{suggest(name, names)}"
                findings.warnings.append(Finding(message, findings.file, line))


# These are cached with their file, so they may not depend on the settings or on another workflow.
OF_A_WORKFLOW: tuple[Callable[[tree.Workflow, Findings], None], ...] = (
    _undo_without_on_failure,
    _loop_over_no_list,
    _expression_in_key,
    handlers.ignore_skips_rest,
)
OF_THE_PROJECT: tuple[Callable[[Survey], None], ...] = (
    _expression_in_vars,
    _idle_handlers,
    _unknown_allowances,
    audience.unheard_breaks,
    audience.unheard_failures,
    handlers.never_matching,
    handlers.calls_instead_of_redrives,
    retries.defeated,
)
