"""Warnings about handlers that will not do what they seem to."""

import re
from collections.abc import Iterator
from functools import lru_cache

from mendflow.base.values import Json
from mendflow.definition import tree
from mendflow.definition.checks import error_types
from mendflow.definition.checks.findings import Findings
from mendflow.definition.checks.references import Survey
from mendflow.definition.compile import is_computed
from mendflow.definition.documents import Pointer
from mendflow.definition.layout import ASIDE, Way, ways
from mendflow.definition.spelling import listed, nearest, quoted

_FAILED_WORKFLOW = re.compile(r"\b(failed_workflow_(id|name)|(projectW|w)orkflowId)\b")
_FAILED_INPUT = re.compile(r"\w\.input\b")


def never_matching(survey: Survey) -> None:
    raised = {
        error_types.failed_with(step) for each in survey.steps.values() for step in each if isinstance(step, tree.Fail)
    }
    known = error_types.OWN.union(error_types.OF_PYTHON, filter(None, raised))
    for id, workflow in survey.workflows.items():
        findings = survey.findings[id]
        _check_list(findings, known, workflow.on_error, "this workflow", workflow.steps)
        for step in survey.steps[id]:
            if step.on_error:
                _check_list(findings, known, step.on_error, quoted(step.id), (step,))
            if isinstance(step, tree.Effect) and "retry" in written(workflow, step.pointer):
                _misspelt(findings, known, step.retry.errors, (*step.pointer, "retry", "errors"))
                _misspelt(findings, known, step.retry.excepted, (*step.pointer, "retry", "except"))


def written(workflow: tree.Workflow, at: Pointer) -> dict[str, Json]:
    """The keys that were written there; none for a short form."""
    part = workflow.source["document"]
    for key in at:
        part = part[key]
    return part if isinstance(part, dict) else {}


def _check_list(
    findings: Findings, known: frozenset[str], handlers: tuple[tree.Handler, ...], owner: str, over: tree.Steps
) -> None:
    taken: set[str] = set()
    takes_all = False
    raised = set(map(error_types.raised_by, _reaching_handlers(over))) if handlers else set()
    for handler in handlers:
        at = (*handler.pointer, "errors")
        if takes_all or (handler.errors and handler.errors <= taken):
            what = "every error" if takes_all else listed(sorted(handler.errors or ()))
            message = f"this handler can never match, as one before it takes {what}; move it up, or remove it"
            findings.warn("unreachable-handler", handler.pointer, message)
        elif handler.errors and not _misspelt(findings, known, handler.errors, at) and not _can_arise(handler, raised):
            message = (
                f"this handler can never match, as {owner} never raises {listed(sorted(handler.errors))}; "
                "name a type that it does raise, or move the handler to the step that is meant"
            )
            findings.warn("unreachable-handler", at, message)
        if handler.when is None:
            takes_all |= handler.errors is None
            taken |= handler.errors or set()


def _reaching_handlers(over: tree.Steps) -> set[tree.Step]:
    """The steps whose errors may climb out of these. Those of a `verify` never do: its action stays in doubt."""
    steps = set(tree.descend(over, asides=True))
    verifying = (step.verify.steps for step in steps if isinstance(step, tree.Action) and step.verify)
    return steps.difference(tree.descend(*verifying, asides=True))


def _can_arise(handler: tree.Handler, raised: set[frozenset[str] | None]) -> bool:
    return any(types is None or not types.isdisjoint(handler.errors or ()) for types in raised)


def _misspelt(findings: Findings, known: frozenset[str], types: frozenset[str] | None, at: Pointer) -> bool:
    """Python code can raise any type, so only a near miss counts."""
    found = False
    for type in sorted((types or frozenset()) - known):
        if meant := _meant(type, known):
            message = f"the error type {quoted(type)} looks misspelt, and would match nothing; did you mean `{meant}`?"
            findings.warn("misspelt-error", at, message)
            found = True
    return found


@lru_cache(maxsize=1024)
def _meant(type: str, known: frozenset[str]) -> str | None:
    stems = {_stem(each): each for each in sorted(known)}
    return nearest(type, known, 0.9) or stems.get(nearest(_stem(type), stems, 0.85) or "")


def _stem(type: str) -> str:
    return type.lower().removesuffix("error").removesuffix("exception") or type


def ignore_skips_rest(workflow: tree.Workflow, findings: Findings) -> None:
    for step, handler in _silent_ignores(workflow):
        way = ways(workflow)[step.id]
        if following := _next_in_workflow(workflow, way):
            message = (
                f"after an error in `{step.id}`, `ignore` skips the rest of the workflow, from `{following.id}` on, "
                "and the run counts as completed; use `resume` to go on, or `break` to keep the rest for a redrive"
            )
            findings.warn("ignore-skips-rest", handler.pointer, message)


def _silent_ignores(workflow: tree.Workflow) -> Iterator[tuple[tree.Step, tree.Handler]]:
    """One with a route of its own is silent only if the directive was left to the default."""
    leaves = [step for step in tree.descend(workflow.steps) if not any(step.bodies())]
    pairs = [(step, handler) for step in leaves for handler in step.on_error]
    first = next((step for step in leaves if isinstance(step, tree.Effect) and not step.on_error), None)
    for step, handler in pairs + [(first, handler) for handler in workflow.on_error if first]:
        if handler.then == "ignore" and not (handler.steps and "then" in written(workflow, handler.pointer)):
            yield step, handler


def _next_in_workflow(workflow: tree.Workflow, way: Way) -> tree.Step | None:
    """The step after this one, unless an item, a branch or a route bounds what is skipped."""
    following, steps = None, workflow.steps
    for step, body in way:
        place = int(step.pointer[-1])
        rest = steps[place : place + 2]
        if isinstance(step, tree.ForEach | tree.Parallel | tree.Router) or body == ASIDE or step not in rest:
            return None
        following = next(iter(rest[1:]), following)
        steps = () if body is None else step.bodies()[body]
    return following


def calls_instead_of_redrives(survey: Survey) -> None:
    for id, workflow in survey.workflows.items():
        in_routes = set(tree.descend(*(handler.steps for handler in workflow.every_handler())))
        for step in (step for step in survey.steps[id] if isinstance(step, tree.Call)):
            if step in in_routes and step.workflow.source == id:
                remedy = "use `then: break` with `redrive`"
            elif workflow.error_trigger and _calls_the_failed(survey, workflow, step):
                remedy = 'use the action `redrive` with `incident: "{{ input.incident.id }}"`'
            else:
                continue
            message = (
                "this starts the failed workflow from the top, which repeats its finished steps; "
                f"to go on from the failed step, {remedy}"
            )
            survey.findings[id].warn("call-instead-of-redrive", (*step.pointer, "call"), message)


def _calls_the_failed(survey: Survey, handler: tree.Workflow, step: tree.Call) -> bool:
    name, watch = step.workflow.source, handler.error_trigger and handler.error_trigger.watch
    if is_computed(name):
        return bool(_FAILED_WORKFLOW.search(name))
    if (called := survey.workflows.get(name)) is None:
        return False
    if called.error_workflow == handler.id or (isinstance(watch, tuple) and name in map(survey.local, watch)):
        return True
    # A handler of everything may well call a helper, so it must also pass on the failed run's input.
    params = step.params.source
    return isinstance(params, str) and bool(_FAILED_INPUT.search(params))
