"""What a fault led to, and what is wrong with that."""

from collections import Counter
from collections.abc import Iterator
from typing import Literal

from mendflow.api import views
from mendflow.definition import tree
from mendflow.explain.paths import writes
from mendflow.explain.wording import some
from mendflow.interpreter import ladder
from mendflow.journal.address import from_path
from mendflow.testing.expectations import undone
from mendflow.testing.mocks import ActionCall
from mendflow.testing.stage import MESSENGERS, Performance, Stage, Taking, started_handlers

Kind = Literal[
    "unheard", "broken-handler", "in-doubt", "dropped", "not-undone", "repeated", "never-ends", "last-resort"
]
SERIOUS: tuple[Kind, ...] = ("unheard", "broken-handler")

_HANDLED = ("resume", "ignore", "catch", "continue")


class Flaw(views.View):
    kind: Kind
    workflow: str
    step: str | None  # where to mend it
    message: str
    remedy: str


class Verdict(views.View):
    status: views.Status
    handled_by: list[str]
    undone: list[str]
    left_standing: list[str]  # finished effects of a run that failed
    in_doubt: list[str]
    told: list[str]
    flaws: list[Flaw]


class Judge:
    """Judges runs with faults against the same run without."""

    def __init__(self, stage: Stage, usual: Performance) -> None:
        self._stage = stage
        self._usual = usual
        self._main = usual.run.workflow
        self._usual_calls = Counter(call.name for call in usual.calls if call.finished)
        self._usual_errors = {(run.workflow, step.id) for run in usual.runs for step in run.steps or () if step.error}

    def verdict(self, played: Performance, hit: ActionCall) -> Verdict:
        """`hit` is the call that the last fault was aimed at."""
        still_open = [each for each in played.incidents if each.state == "open"]
        standing = self._standing(played, [each.run for each in still_open if each.kind == "failed"])
        names = {call.path: call.name for call in played.calls if call.faulty}
        in_doubt = [names.get(path, path) for each in still_open for path in each.in_doubt]
        verdict = Verdict(
            played.run.status,
            self._handled_by(played, hit),
            undone(played),
            [call.name for call in standing],
            in_doubt,
            played.told,
            [],
        )
        broken = list(self.broken(played))
        verdict.flaws += broken
        if still_open and not played.told and not any(self._is_error_workflow(each.workflow) for each in broken):
            verdict.flaws.append(self._unheard(played, still_open[0], hit))
        if hit.name in in_doubt and not hit.step.verify:
            verdict.flaws.append(self._needs_person(hit))
        verdict.flaws += self._dropped(played)
        verdict.flaws += self._repeated(played)
        if not in_doubt and not self._is_aside(hit.workflow, hit.step.id):
            verdict.flaws += self._not_undone(played, standing)
        if played.endless or (played.run.ended_at is None and self._usual.run.ended_at):
            remedy = "give the step that waits a `timeout`"
            verdict.flaws.append(Flaw("never-ends", self._main, None, "the run never ends", remedy))
        return verdict

    def _name(self, workflow: str, path: str) -> str:
        return path if workflow == self._main else f"{workflow}.{path}"

    def _is_error_workflow(self, workflow: str) -> bool:
        return workflow != self._main and self._stage.project.workflows[workflow].error_trigger is not None

    def _is_aside(self, workflow: str, step: str) -> bool:
        """Whether it runs because of an error, or to clean up."""
        frames = self._stage.layout(workflow).frames[step].outward()
        return self._is_error_workflow(workflow) or any(each.role in ("handler", "cleanup", "catch") for each in frames)

    def _new_takings(self, played: Performance) -> list[Taking]:
        return [taking for taking in played.takings if taking not in self._usual.takings]

    def _handled_by(self, played: Performance, hit: ActionCall) -> list[str]:
        steps = (step for run in played.runs for step in run.steps or ())
        found = ["verify"] * any(step.role == "verify" and step.because_of == hit.step.id for step in steps)
        calls = [call for call in played.calls if call.name == hit.name]
        if tries := sum(call.run == calls[0].run and call.key == calls[0].key for call in calls[1:]):
            found.append("retry" if tries == 1 else f"{tries:,} retries")
        for taking in self._new_takings(played):
            directive = taking.handler.then if taking.handler else "catch"
            owner = self._name(taking.workflow, taking.owner.id) if taking.owner else taking.workflow
            found.append(directive if taking.owner is hit.step else f"{directive} of {owner}")
        directives = {step.directive for run in played.runs for step in run.steps or () if step.error}
        if "continue" in directives - {step.directive for run in self._usual.runs for step in run.steps or ()}:
            found.append("continue")
        in_python = (
            run for run in played.runs if run.workflow == hit.workflow and self._stage.workflow(run.workflow).body
        )
        found += [
            str(step.directive)
            for run in in_python
            for step in run.steps or ()
            if step.path == hit.path and step.directive in ("catch", "ignore", "break")
        ]
        if redrives := sum(run.redrive_of is not None and run.parent is None for run in played.runs):
            healed = all(each.state == "resolved" for each in played.incidents)
            found.append(f"{'healed by ' * healed}{'a redrive' if redrives == 1 else f'{redrives:,} redrives'}")
        return list(dict.fromkeys(found))

    def _standing(self, played: Performance, failed: list[str | None]) -> list[ActionCall]:
        """In those runs, in the runs that they redrive, and in children that were not undone."""
        by_id = {run.id: run for run in played.runs}
        related, taken_back = list(failed), set(undone(played))
        for run in (by_id[id] for id in related if id in by_id):
            related += [run.redrive_of, *(step.child for step in run.steps or () if step.status != "undone")]
        calls = {
            call.name: call
            for call in played.calls
            if call.finished and call.run in related and call.name not in taken_back and _changes_things(call)
        }
        return [call for call in calls.values() if not self._is_aside(call.workflow, call.step.id)]

    def _unheard(self, played: Performance, incident: views.Incident, hit: ActionCall) -> Flaw:
        if any(run.error_handler_for and run.id == hit.run for run in played.runs) or self._is_error_workflow(
            hit.workflow
        ):
            message = f"if the error workflow {hit.workflow} fails too, nobody is told"
            return Flaw(
                "last-resort", hit.workflow, None, message, "add a notification for `JOB_FAILED` as a second way"
            )
        if incident.kind == "incomplete":
            remedy = "add `incomplete` to the `kinds` of an error workflow, or a notification for `JOB_WARNING`"
            return Flaw("unheard", incident.workflow, incident.step, "work is parked, and nobody is told", remedy)
        remedy = "add a notification for `JOB_FAILED`"
        if failed := [run.workflow for run in started_handlers(played.runs) if run.status == "failed"]:
            remedy = f"the error workflow {failed[0]} fails as well; {remedy}"
        elif self._stage.project.workflows[incident.workflow].error_trigger is None:  # else it can have none
            remedy = f"give it or the project an `error_workflow`, or {remedy}"
        return Flaw("unheard", incident.workflow, None, f"{incident.workflow} fails, and nobody is told", remedy)

    def _needs_person(self, hit: ActionCall) -> Flaw:
        message = f"if the answer of {self._name(hit.workflow, hit.step.id)} is lost, a person must say what happened"
        other = "a `retry`" if hit.step.idempotent(hit.params) else "`idempotent: true` if repeating it is safe"
        return Flaw("in-doubt", hit.workflow, hit.step.id, message, f"give it a `verify`, or {other}")

    def broken(self, played: Performance) -> Iterator[Flaw]:
        """Errors that no fault put there."""
        expected = self._usual_errors | {(call.workflow, call.step.id) for call in played.calls if call.faulty}
        for run in played.runs:
            errors = [
                step.error
                for step in run.steps or ()
                if step.error and not (step.role != "step" and step.directive in _HANDLED)
            ]
            for error in (*errors, *run.errors, *filter(None, [run.error])):
                step = self._stage.step(run.workflow, error.step) if error.step else None
                in_handler = error.type == "ExpressionError" and error.cause is not None
                is_meant = isinstance(step, tree.Fail | tree.Call | tree.WaitFor) and error.type != "ExpressionError"
                if (
                    is_meant
                    or error.type in ("InconsistencyError", "LimitExceededError")
                    or error.kind != "application"
                ):
                    continue
                if in_handler and error.message not in (each.message for each in errors):
                    yield self._breaks(run, error, f"the handler of {error.step} breaks", "mend its expression")
                elif (run.workflow, error.step) in expected or (step is None and self._usual.run.error):
                    continue
                elif step is not None and self._is_aside(run.workflow, step.id):
                    yield self._breaks(
                        run,
                        error,
                        f"{self._name(run.workflow, step.id)} breaks when it is needed",
                        "mend it, and add a test that reaches it",
                    )
                elif error.type == "ExpressionError" and error.directive not in _HANDLED:
                    what = self._name(run.workflow, error.step or "output")
                    remedy = "have the handler give what is read, or guard the read with `| default(...)`"
                    yield self._breaks(run, error, f"{what} breaks after a handled error", remedy)

    def _breaks(self, run: views.Run, error: views.Error, what: str, remedy: str) -> Flaw:
        return Flaw("broken-handler", run.workflow, error.step, f"{what}: {error.message}", remedy)

    def _dropped(self, played: Performance) -> Iterator[Flaw]:
        for taking in self._new_takings(played) if not played.told else ():
            handler, frames = taking.handler, self._stage.layout(taking.workflow).frames
            if handler is None or handler.then != "ignore" or handler.steps:
                continue
            failed = frames[from_path(taking.path).key]
            owner = frames[taking.owner.id] if taking.owner else failed.root()
            scope = ladder.scope_of(failed, owner)
            skipped = self._stage.layout(taking.workflow).after(failed, scope)
            if scope.role == "workflow" and skipped.first:
                message = (
                    f"`ignore` skips {some(skipped.first, unlisted=skipped.more)}, and the run counts as completed"
                )
                remedy = "use `resume` to go on, or `break` to keep the rest for a redrive"
                yield Flaw("dropped", taking.workflow, failed.step.id, message, remedy)

    def _repeated(self, played: Performance) -> Iterator[Flaw]:
        finished = [call for call in played.calls if call.finished and call.name in self._usual_calls]
        counts, taken_back = Counter(call.name for call in finished), set(undone(played))
        for call in {call.name: call for call in finished}.values():
            twice = counts[call.name] > self._usual_calls[call.name] and call.name not in taken_back
            if twice and _changes_things(call) and not self._is_aside(call.workflow, call.step.id):
                message = f"{self._name(call.workflow, call.step.id)} had finished, and is done a second time"
                remedy = "have the handler `redrive` the incident instead of calling the workflow again"
                yield Flaw("repeated", call.workflow, call.step.id, message, remedy)

    def _not_undone(self, played: Performance, standing: list[ActionCall]) -> Iterator[Flaw]:
        rolled_back = any(step.directive == "rollback" for step in played.run.steps or ())
        chosen = "on_failure" in self._stage.project.workflows[self._main].source["document"]
        for call in standing:
            name = self._name(call.workflow, call.step.id)
            if rolled_back and not call.step.undo:
                message = f"a rollback leaves {name} standing"
                yield Flaw(
                    "not-undone",
                    call.workflow,
                    call.step.id,
                    message,
                    "give it an `undo`; if it changes nothing, say `idempotent: true`",
                )
            elif call.step.undo and not rolled_back and not chosen:
                message = f"{name} has an `undo`, but a failure does not run it"
                yield Flaw("not-undone", call.workflow, call.step.id, message, "set `on_failure: rollback`")


def _changes_things(call: ActionCall) -> bool:
    """A function that is idempotent and has no `undo` is taken to be a look-up."""
    step, params = call.step, call.params if isinstance(call.params, dict) else {}
    if step.undo:
        return True
    match step.action:
        case "http":
            return str(params.get("method", "GET")).upper() not in ("GET", "HEAD", "OPTIONS")
        case "datastore":
            return writes(step)
        case "sql":
            return not str(params.get("query")).lstrip().lower().startswith("select")
    return step.action not in ("log", "respond", *MESSENGERS) and not step.idempotent(params)
