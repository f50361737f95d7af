"""Follows each kind of error of each step up the ladder."""

import math
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, Literal

from mendflow.base.errors import Failed, Failure
from mendflow.definition import tree
from mendflow.definition.checks import error_types
from mendflow.definition.checks.retries import total_wait
from mendflow.definition.layout import ways, work_of
from mendflow.definition.project import Project
from mendflow.explain.frames import Layout, Listed, role_of
from mendflow.explain.loading import Origin, load
from mendflow.explain.own_errors import OwnErrors
from mendflow.explain.samples import KINDS, SERVER_ERROR, as_raised_by, sample, sample_for
from mendflow.explain.views import ErrorPath, Explanation, StepPaths, Taker
from mendflow.explain.wording import holds_of
from mendflow.interpreter import ladder, retry
from mendflow.interpreter.attempts import MOST_CRASHES
from mendflow.interpreter.frames import Frame
from mendflow.interpreter.verification import DEFAULT_AFTER


def explain(project: Origin, workflow_id: str, traced: tree.Workflow | None = None) -> Explanation:
    """A workflow in Python has only the steps of `traced`; see `mendflow.testing.tracing`."""
    loaded = load(project, workflow_id)
    workflow = loaded.workflow(workflow_id)
    explainer = _Explainer(loaded.project, traced or workflow)
    steps = [
        explainer.step(frame, loaded.place(workflow_id, frame.step.pointer)[1])
        for frame in explainer.layout.frames.values()
    ]
    callers = [
        caller.id
        for caller in loaded.project.workflows.values()
        if any(_child(loaded.project, step) is workflow for step in ways(caller).steps())
    ]
    return Explanation(
        workflow_id,
        workflow.name,
        loaded.project.files[workflow_id],
        workflow.on_failure,
        workflow.timeout,
        explainer.told["failed"],
        callers,
        steps,
        list(holds_of(workflow)),
        labels=[name for name, _ in workflow.labels],
    )


def named_types(workflow: tree.Workflow, frame: Frame) -> list[str]:
    """The types that the step's `retry` and the handlers above it name, as far as the step can raise them."""
    named = {
        type for rung in ladder.rungs(workflow, frame) for handler in rung.handlers for type in handler.errors or ()
    }
    assert isinstance(frame.step, tree.Effect)
    named |= frame.step.retry.excepted | (frame.step.retry.errors or set())
    possible = error_types.raised_by(frame.step)
    named -= {*KINDS.values(), *error_types.ANCESTORS, "ChildWorkflowError"}
    return sorted(named if possible is None else named & possible)


class _Explainer:
    def __init__(self, project: Project, workflow: tree.Workflow) -> None:
        self.project = project
        self.workflow = workflow
        self.own = OwnErrors(project)
        owing = _owing(project)
        self.layout = Layout(workflow, lambda step: _owes_itself(workflow, step) or _child(project, step) in owing)
        # A step's errors and takers share these lists.
        self.skipped = lru_cache(maxsize=8)(self.layout.after)
        self.owed = lru_cache(maxsize=1)(self.layout.owed)
        self.longest_of_children: dict[str, float] = {}
        self.told = {kind: self._told(kind) for kind in ("failed", "incomplete")}

    def _told(self, kind: str) -> list[str]:
        workflow = self.workflow
        handlers = self.project.audience.error_workflows(workflow.id, workflow.error_workflow, kind)
        if workflow.error_trigger is not None:  # the run of a handler starts no other
            handlers = []
        return [*(handler.id for handler in handlers), *self.project.audience.channels(workflow.id, kind, workflow.id)]

    def step(self, frame: Frame, line: int | None) -> StepPaths:
        step = frame.step
        paths: list[ErrorPath] = []
        for label, attempts, takers in self._ways(frame):
            if same := next((path for path in paths if (path.attempts, path.takers) == (attempts, takers)), None):
                same.errors.append(label)
            else:
                paths.append(ErrorPath([label], attempts, takers))
        longest = _longest(self.project, step, self.longest_of_children)
        return StepPaths(
            id=step.id,
            kind=step.kind,
            action=step.workflow.source if isinstance(step, tree.Call) else getattr(step, "action", None),
            role=role_of(frame),
            parent=self.layout.parent(step),
            line=line,
            attempts=step.retry.attempts if isinstance(step, tree.Effect) else 1,
            idempotent=is_idempotent(step),
            longest=longest if math.isfinite(longest) else None,
            paths=paths,
        )

    def _ways(self, frame: Frame) -> Iterator[tuple[str, int, list[Taker]]]:
        """Each error's attempts and takers. A `verify` completes the step, makes the error plain, or cannot tell."""
        step, unverified = frame.step, []
        for label, error in self._errors(frame):
            attempts, takers = _attempts(step, error), list(self._takers(frame, error))
            if error.outcome_unknown and isinstance(step, tree.Action) and step.verify:
                unverified.append((f"unverified {label}", attempts, takers))
                found = Taker("verify", step.id, "complete", "it happened", [*step.pointer, "verify"])
                found.runs, found.status = _ids(step.verify.steps), "completed" if role_of(frame) == "step" else None
                plain = error.but(outcome_unknown=False)
                attempts, takers = _attempts(step, plain), [found, *self._takers(frame, plain)]
            yield label, attempts, takers
        yield from unverified

    def _errors(self, frame: Frame) -> Iterator[tuple[str, Failure]]:
        step = frame.step
        match step:
            case tree.Action():
                kinds = [kind for kind in KINDS if kind != "timeout" or can_time_out(step)]
                kinds += [SERVER_ERROR] * doubts_server_error(step)
                for name in (*kinds, *named_types(self.workflow, frame)):
                    yield name, as_raised_by(step, sample_for(step, name, self.own))
            case tree.Call() if step.wait:
                for name in ("transient", "permanent", *named_types(self.workflow, frame)):
                    cause = sample(name, own=self.own)
                    yield name, Failure("ChildWorkflowError", "", retryable=cause.retryable, cause=cause)
                if can_time_out(step):
                    yield "timeout", sample("timeout").but(outcome_unknown=False, retryable=bool(step.timeout.attempt))
            case tree.Fail():
                type = error_types.failed_with(step)
                yield type or "its error", Failure(type or "", "")
            case tree.WaitFor() if step.timeout is not None or step.remind is not None:
                if step.timeout is not None:
                    yield "timeout", Failure("TimeoutError", "", "timeout")
                if step.remind is not None:
                    yield "ReminderError", Failure("ReminderError", "")
            case tree.Repeat() | tree.ForEach() if getattr(step, "max_errors", True):
                yield "LimitExceededError", Failure("LimitExceededError", "")
            case _ if any(template and template.names for template in (step.when, *work_of(step))):
                yield "ExpressionError", Failure("ExpressionError", "")

    def _takers(self, failed: Frame, error: Failure) -> Iterator[Taker]:
        """Up to the first that needs no condition."""
        if self.workflow.body and role_of(failed) == "step" and not _is_in_doubt(failed.step, error):
            yield Taker("catch", None, "catch", "the body catches it")
        own_handlers = not (isinstance(failed.step, tree.ForEach) and error.type == "LimitExceededError")
        for rung in ladder.rungs(self.workflow, failed, own_handlers=own_handlers):
            for taker in self._on_rung(failed, error, rung):
                yield taker
                if taker.when is None:
                    return

    def _on_rung(self, failed: Frame, error: Failure, rung: ladder.Rung) -> Iterator[Taker]:
        step = rung.frame.step
        owner = step.id or None
        match rung.kind:
            case "handlers":
                for handler in rung.handlers:
                    if handler.errors is None or error.matches(handler.errors):
                        taker = Taker("handler", owner, handler.then, _text(handler.when), list(handler.pointer))
                        taker.runs = _ids(handler.steps)
                        taker.redrives = handler.redrive.attempts if handler.redrive else 0
                        yield self._follow(taker, failed, error, rung.frame)
            case "continue":
                yield self._follow(Taker("continue_on_error", owner, "continue"), failed, error, rung.frame)
            case "catch" if isinstance(step, tree.Try):
                taker = Taker("catch", owner, "catch", _text(step.catch_when), runs=_ids(step.catch))
                yield self._follow(taker, failed, error, rung.frame)
            case "stop" | "rollback":
                yield self._follow(Taker("on_failure", None, rung.kind), failed, error, rung.frame)
            case "escape" if role_of(rung.frame) == "undo":
                yield Taker("undo", owner, "escape", status="failed", told=self.told["failed"])
            case "escape":
                yield Taker(
                    "handler_route" if role_of(rung.frame) == "handler" else role_of(rung.frame), owner, "escape"
                )

    def _follow(self, taker: Taker, failed: Frame, error: Failure, owner: Frame) -> Taker:
        """Fills in what the directive leads to."""
        directive, step = taker.directive, failed.step
        if role_of(failed) == "step":
            taker.status = "failed" if directive in ("stop", "rollback") else "completed"
        if (scope := ladder.skipped_to(directive, failed, owner, failed.root())) is None:
            return taker
        ends: Any = "step" if scope.role == "try" else scope.role
        taker.scope = ends
        _fill(taker, "skips", self.skipped(failed, scope))
        if directive not in ("break", "stop", "rollback"):
            return taker
        taker.in_doubt = _is_in_doubt(step, error)
        if directive == "break":
            taker.status, taker.told = "warning", self.told["incomplete"]
            taker.redrives = 0 if taker.in_doubt and not is_idempotent(step) else taker.redrives
            return taker
        _fill(taker, "undoes" if directive == "rollback" and not taker.in_doubt else "leaves", self.owed(failed))
        taker.told = self.told["failed"]
        return taker


def _fill(taker: Taker, name: Literal["skips", "undoes", "leaves"], steps: Listed) -> None:
    setattr(taker, name, steps.first)
    if steps.more:
        taker.more[name] = steps.more


def _is_in_doubt(step: tree.Step, error: Failure) -> bool:
    return error.outcome_unknown and isinstance(step, tree.Effect) and bool(step.undo or not is_idempotent(step))


def _owes_itself(workflow: tree.Workflow, step: tree.Step) -> bool:
    if isinstance(step, tree.Effect) and step.undo:
        return True
    return isinstance(step, tree.Action) and step.action == "datastore" and not workflow.auto_commit and writes(step)


def _owing(project: Project) -> set[tree.Workflow]:
    """The workflows in which a rollback has something to take back, also through their calls."""
    found = []
    callers = defaultdict(list)
    for workflow in project.workflows.values():
        for step in tree.descend(workflow.steps):
            if _owes_itself(workflow, step):
                found.append(workflow)
            elif child := _child(project, step):
                callers[child].append(workflow)
    for workflow in found:
        found += callers.pop(workflow, ())
    return set(found)


def writes(step: tree.Action) -> bool:
    """Of a `datastore` step."""
    return not isinstance(step.params.source, dict) or step.params.source.get("action") not in ("get", "find")


def is_idempotent(step: tree.Step) -> bool:
    """As far as the definition tells: a computed HTTP method counts as one that is not."""
    return isinstance(step, tree.Action) and step.idempotent(step.params.source)


def doubts_server_error(step: tree.Action) -> bool:
    """Whether it matters to this step that a 5xx may have taken effect."""
    return step.action == "http" and bool(step.undo or step.verify or not is_idempotent(step))


def can_time_out(step: tree.Effect) -> bool:
    return bool(step.timeout.attempt or step.timeout.heartbeat or step.timeout.total)


def _child(project: Project, step: tree.Step) -> tree.Workflow | None:
    return project.workflows.get(step.workflow.source) if isinstance(step, tree.Call) and step.wait else None


def _attempts(step: tree.Step, error: Failure) -> int:
    if not isinstance(step, tree.Effect) or (error.outcome_unknown and not is_idempotent(step)):
        return 1
    if error.type == "CrashError":
        return MOST_CRASHES
    return step.retry.attempts if retry.wants(step.retry, error) else 1


def _longest(project: Project, step: tree.Step, children: dict[str, float]) -> float:
    """Of its own work. A crash, a `Retry-After`, a queue and handlers can add to it."""
    match step:
        case tree.Call(wait=False):
            return 0
        case tree.Effect(retry=policy, timeout=timeout):
            if isinstance(step, tree.Action) and step.may_pend:
                return timeout.total or math.inf
            attempt = timeout.attempt or math.inf
            if child := _child(project, step):
                if child.id not in children:
                    children[child.id] = math.inf  # if it calls itself
                    children[child.id] = sum(_longest(project, each, children) for each in child.steps)
                attempt = min(attempt, children[child.id], child.timeout or math.inf)
            verifying = 0.0
            if isinstance(step, tree.Action) and (verify := step.verify):
                verifying = DEFAULT_AFTER if verify.after is None else verify.after
                verifying += sum(_longest(project, each, children) for each in verify.steps)
            attempts = policy.attempts * attempt + total_wait(policy) * (1 + policy.jitter)
            rounds = 1 if is_idempotent(step) else policy.attempts
            return min(attempts + rounds * verifying, (timeout.total or math.inf) + verifying)
        case tree.ForEach() | tree.Repeat():
            return math.inf
        case tree.Sleep():
            return _seconds(step.seconds)
    bodies = [sum(_longest(project, each, children) for each in body) for body in step.bodies()]
    waits = _seconds(step.timeout) if isinstance(step, tree.WaitFor) else 0
    return waits + (max(bodies, default=0) if isinstance(step, tree.If | tree.Parallel) else sum(bodies))


def _seconds(length: tree.Template | None) -> float:
    try:
        return math.inf if length is None or length.names else float(length.render({}))
    except Failed:
        return math.inf


def _text(condition: tree.Template | None) -> str | None:
    return None if condition is None else str(condition.source).strip().removeprefix("{{").removesuffix("}}").strip()


def _ids(steps: tree.Steps) -> list[str]:
    return [step.id for step in steps]
