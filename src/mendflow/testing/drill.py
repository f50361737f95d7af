"""Every kind of fault at every action, and a second fault in each handler, verify and undo that this reaches."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace

from msgspec import UNSET

from mendflow.actions.python import Functions
from mendflow.api import views
from mendflow.base.errors import Refused
from mendflow.base.values import Json
from mendflow.definition import tree
from mendflow.definition.compile import compile_step
from mendflow.definition.declared import base_of
from mendflow.definition.inputs import input_mistakes
from mendflow.explain.loading import Origin, load
from mendflow.explain.own_errors import OwnErrors
from mendflow.explain.paths import can_time_out, doubts_server_error, is_idempotent, named_types
from mendflow.explain.samples import KINDS, SERVER_ERROR, sample_for
from mendflow.journal.address import without_indexes
from mendflow.testing import endless_loops
from mendflow.testing.assumptions import Assumptions
from mendflow.testing.cases import Case, Reply
from mendflow.testing.mocks import ActionCall, Fault, is_much_repeated
from mendflow.testing.reading import files_of, names_of, read_cases
from mendflow.testing.running import run_case
from mendflow.testing.stage import Performance, Stage
from mendflow.testing.verdicts import SERIOUS, Flaw, Judge, Kind, Verdict

_MOST_FAILURES = 200  # an outage ends for a step that retries more often than this


class Row(views.View):
    step: str  # its path; that of another workflow has that one's id in front
    fault: str  # its kind, or a type that a handler names; then `:applied` or `:not-applied` if `verify` answers
    after: str | None  # for a second fault: the first, as `STEP FAULT`
    outcome: Verdict


class Finding(views.View):
    kind: Kind
    serious: bool  # a fault reaches nobody, or a handler itself breaks
    message: str
    remedy: str
    workflow: str
    step: str | None
    file: str
    line: int | None
    faults: list[str]  # that show it


class Drill(views.View):
    workflow: str
    based_on: list[str]  # tests' names, or runs; none if the input was given or made up
    assumed: dict[str, Json]  # what was made up: `input`, and outputs by step
    notes: list[str]
    rows: list[Row]
    findings: list[Finding]
    unreached: list[str]  # actions at which no fault was injected
    passed: bool  # no finding is serious


def drill(
    project: Origin,
    workflow_id: str,
    *,
    test: str = "",
    case: Case | None = None,
    input: Json = UNSET,
    runs: Sequence[Case] = (),
    on_progress: Callable[[int, int | None], None] = lambda done, total: None,
) -> Drill:
    """Starts from `case`, or `input`, or `runs` and the passing tests with `test` in their names.

    With none of those, it starts from made-up data.
    """
    loaded = load(project, workflow_id)
    loaded.workflow(workflow_id)
    driller = _Driller(Stage(loaded, faults_answer=True), workflow_id, on_progress)
    if case is not None:
        driller.sweep(driller.without_errors(case))
    elif input is not UNSET:
        driller.sweep(driller.made_up(input), is_made_up=True)
    else:
        for run in runs:
            driller.sweep(driller.without_errors(run))
        if not driller.sweep_tests(test):
            driller.sweep_made_up()
    return driller.report()


@dataclass(slots=True)
class _Ground:
    """A run without faults."""

    case: Case
    played: Performance
    judge: Judge


class _Driller:
    def __init__(self, stage: Stage, workflow: str, on_progress: Callable[[int, int | None], None]) -> None:
        self.stage = stage
        self.own = OwnErrors(stage.loaded.project)
        self.workflow = stage.project.workflows[workflow]
        self.on_progress = on_progress
        self.assumptions = Assumptions(stage.loaded.project)
        self.drill = Drill(workflow, [], {}, [], [], [], [], True)
        self.second_rows: list[Row] = []
        self.broken_undos: list[Flaw] = []
        self.drilled: set[tree.Action] = set()
        self.endless: set[endless_loops.Loop] = set()

    # What to start from

    def sweep_tests(self, matching: str) -> bool:
        """The smoothest first; the others only add the actions that it does not reach."""
        project = self.stage.loaded.project
        cases = [case for case in read_cases(project, files_of(project)) if case.workflow == self.workflow.id]
        stage = Stage(self.stage.loaded)  # on which each `verify` is as written
        results = [(case, run_case(stage, case)[0]) for case in cases if matching.lower() in case.name.lower()]
        passing = sorted(
            (pair for pair in results if pair[1].passed),
            key=lambda pair: (pair[1].run.status != "completed", len(pair[1].run.errors), pair[1].virtual_seconds),
        )
        if matching and not passing:
            raise Refused(f"No passing test of `{self.workflow.id}` has {matching!r} in its name", code="NOT_FOUND")
        if failing := [case.name for case, result in results if not result.passed]:
            self.drill.notes.append(f"Not used, as they fail: {'; '.join(failing)}")
        for case, _ in passing:
            self.sweep(self.without_errors(case))
        return bool(passing)

    def sweep_made_up(self) -> None:
        """After real runs, it only adds the actions that those do not reach."""
        rows, assumed = len(self.drill.rows), dict(self.drill.assumed)
        try:
            self.sweep(self.made_up(UNSET), is_made_up=True)
        except Refused:
            if not rows:
                raise
        if rows and len(self.drill.rows) == rows:
            self.drill.assumed = assumed

    def without_errors(self, case: Case) -> Case:
        mocks = {
            name: tuple(reply for reply in replies if reply.error is None and reply.takes != math.inf)
            for name, replies in case.mocks.items()
        }
        return replace(case, mocks=mocks)

    def made_up(self, input: Json) -> Case:
        if input is UNSET:
            input = self.drill.assumed["input"] = self.assumptions.input(self.workflow)
            if mistakes := input_mistakes(self.workflow, input):
                raise Refused(f"No input could be made up that the workflow takes ({mistakes[0]}); give one, or a test")
        if self.workflow.body is None:
            case = Case(workflow=self.workflow.id, input=input, messages=self.assumptions.messages(self.workflow))
        else:
            case = self.stage.made_up(self.workflow.id, input)
        self.drill.assumed |= {f"message {each.name}": each.body for each in case.messages}
        return case

    # The sweep

    def sweep(self, case: Case, *, is_made_up: bool = False) -> None:
        workflows = self.stage.project.workflows.values()
        self.endless = endless_loops.limit(workflows) if is_made_up else set()
        played = self.stage.play(case, assumed=self.assumptions.outputs)
        endless_loops.limit(workflows, self.endless)  # if only a fault makes a loop endless, that must show
        ground = _Ground(case, played, Judge(self.stage, played))
        handlers = {run.id for run in played.runs if run.error_handler_for}
        calls = {call.step: call for call in reversed(played.calls) if call.run not in handlers}
        targets = [call for call in played.calls if calls.get(call.step) is call and call.step not in self.drilled]
        targets = [call for call in targets if not is_much_repeated(call.step.id)]
        if not targets and self.drill.rows:
            return
        self.note_assumed(played)
        self.drill.based_on += [case.name] * bool(case.name)
        self.drill.notes += [
            f"On made-up data, `{step}` in `{workflow}` is cut short after {endless_loops.ROUNDS} rounds"
            for workflow, step in sorted(self.endless)
        ]
        if (run := played.run).status != "completed":
            why = f" at {run.error.path or 'its output'}: {run.error.type}: {run.error.message}" if run.error else ""
            self.drill.notes.append(f"Even with no fault, the run is {run.status}{why}")
        self.drilled.update(calls)
        for done, call in enumerate(targets):
            self.on_progress(done, len(targets))
            for name, fault, after in self.faults_at(ground, call):
                self.drill.rows.append(row := Row(call.name, name, None, ground.judge.verdict(after, call)))
                self.second_faults(ground, row, fault, after)
        self.roll_back(ground)

    def roll_back(self, ground: _Ground) -> None:
        """Runs each `undo` that no fault has reached, as a cancel or a person's rollback would."""
        undos = (step for call in ground.played.calls for step in tree.descend(call.step.undo))
        if self.workflow.body is None and not self.drilled.issuperset(undos):
            stage = Stage(self.stage.loaded)
            endless_loops.limit(stage.project.workflows.values(), self.endless)
            workflow = stage.workflow(self.workflow.id)
            ending = compile_step(workflow, {"id": "the end", "fail": "It is rolled back"})
            workflow.steps, workflow.on_error, workflow.on_failure = (*workflow.steps, ending), (), "rollback"
            workflow.ways = None
            played = stage.play(ground.case, assumed=self.assumptions.outputs)
            self.note_assumed(played)
            self.broken_undos += Judge(stage, ground.played).broken(played)

    def faults_at(self, ground: _Ground, call: ActionCall) -> Iterator[tuple[str, Fault, Performance]]:
        def tried(name: str, reply: Reply, times: float) -> Iterator[tuple[str, Fault, Performance]]:
            fault = Fault(call.name, reply, times)
            if call.step.verify and (reply.error is None or reply.error.outcome_unknown):
                yield from self.both_answers(ground, call, name, fault)
            else:
                yield name, fault, self.play(ground.case, fault)

        yield (blip := next(tried("transient", _failing("transient", call), 1)))
        if sum(each.name == call.name for each in blip[2].calls) > 1:  # else an outage is no different
            yield from tried("outage", _failing("transient", call), _MOST_FAILURES)
        yield from tried("permanent", _failing("permanent", call), math.inf)
        if can_time_out(call.step):
            yield from tried("timeout", Reply(takes=math.inf), 1)
        for kind in ("crash", *[SERVER_ERROR] * doubts_server_error(call.step)):
            yield from tried(kind, _failing(kind, call), 1)
        layout = self.stage.layout(call.workflow)
        for type in (*named_types(layout.workflow, layout.frames[call.step.id]), *self.caught(call.workflow)):
            yield from tried(type, Reply(error=sample_for(call.step, type, self.own)), _MOST_FAILURES)

    def caught(self, workflow: str) -> list[str]:
        """The types that the `except` clauses of a workflow in Python name."""
        if (body := self.stage.project.workflows[workflow].body) is None:
            return []
        from mendflow.code.source import Source

        with closing((functions := Functions(self.stage.loaded.project.folder)).modules):
            names = (kind.__name__ for kind in Source(functions.load(body)).caught())
            return [name for name in names if name not in ("Exception", "StepFailed", *KINDS.values())]

    def both_answers(
        self, ground: _Ground, call: ActionCall, name: str, fault: Fault
    ) -> Iterator[tuple[str, Fault, Performance]]:
        """A fault that leaves the outcome unknown, after which `verify` finds that it happened, or that it did not."""
        if is_idempotent(call.step):  # it comes to its `verify` only when its retries are spent
            fault = replace(fault, times=_MOST_FAILURES)
        applied = replace(fault, answer=_that_it_happened(ground, call))
        played = self.play(ground.case, applied)
        if not any(incident.in_doubt for incident in played.incidents):  # else the `verify` broke before its answer
            [each for each in played.calls if each.name == call.name][-1].finished = True
        yield f"{name}:applied", applied, played
        not_applied = replace(fault, answer=lambda found: None)
        yield f"{name}:not-applied", not_applied, self.play(ground.case, not_applied)

    def second_faults(self, ground: _Ground, row: Row, first: Fault, played: Performance) -> None:
        """Once for each action that only a fault reaches."""
        for call in played.calls:
            if call.step not in self.drilled and not is_much_repeated(call.step.id):
                self.drilled.add(call.step)
                after = self.play(ground.case, first, Fault(call.name, _failing("permanent", call)))
                verdict = ground.judge.verdict(after, call)
                verdict.flaws = [flaw for flaw in verdict.flaws if flaw not in row.outcome.flaws]
                self.second_rows.append(Row(call.name, "permanent", f"{row.step} {row.fault}", verdict))

    def play(self, case: Case, *faults: Fault) -> Performance:
        self.note_assumed(played := self.stage.play(case, *faults, assumed=self.assumptions.outputs))
        return played

    def note_assumed(self, played: Performance) -> None:
        outputs = self.assumptions.outputs
        for call in played.calls:
            if call.finished and not call.mocked and (call.workflow, call.step.id) in outputs:
                self.drill.assumed[without_indexes(call.name)] = outputs[call.workflow, call.step.id]
        made_up = {call.path: call for call in played.calls if call.step.function and not call.mocked}
        for step in played.run.steps or ():
            if step.path in made_up and made_up[step.path].finished and step.output is not None:
                self.drill.assumed.setdefault(base_of(step.id), step.output)

    # The report

    def report(self) -> Drill:
        drill = self.drill
        drill.rows += self.second_rows
        findings: dict[tuple[str, str, str | None], Finding] = {}
        for row in drill.rows:
            label = f"{row.after}, then {row.step}" if row.after else f"{row.step} {row.fault}"
            row.outcome.flaws = list(
                {(each.kind, each.workflow, each.step): each for each in row.outcome.flaws}.values()
            )
            for flaw in row.outcome.flaws:
                findings.setdefault((flaw.kind, flaw.workflow, flaw.step), self.finding(flaw)).faults.append(label)
        for flaw in self.broken_undos:
            if (key := (flaw.kind, flaw.workflow, flaw.step)) not in findings:
                findings[key] = self.finding(flaw)
                findings[key].faults.append("a rollback")
        drill.findings = sorted(
            findings.values(), key=lambda finding: (not finding.serious, finding.file, finding.line or 0)
        )
        drill.passed = not any(finding.serious for finding in drill.findings)
        steps = (frame.step for frame in self.stage.layout(self.workflow.id).frames.values())
        broken = {each.step for each in drill.findings if each.workflow == self.workflow.id}
        missed = (step for step in steps if isinstance(step, tree.Action) and step not in self.drilled)
        if self.workflow.body is not None:  # each run makes its own copy of an `undo` or a `verify`
            broken |= {step.id for step in self.drilled}
        drill.unreached = [step.id for step in missed if step.id not in broken and not is_much_repeated(step.id)]
        return drill

    def finding(self, flaw: Flaw) -> Finding:
        pointer = self.stage.step(flaw.workflow, flaw.step).pointer if flaw.step else ()
        place = self.stage.loaded.place(flaw.workflow, pointer)
        return Finding(flaw.kind, flaw.kind in SERIOUS, flaw.message, flaw.remedy, flaw.workflow, flaw.step, *place, [])


def _failing(name: str, call: ActionCall) -> Reply:
    return Reply(error=sample_for(call.step, name))


def _that_it_happened(ground: _Ground, call: ActionCall) -> Callable[[Json], Json]:
    """What `verify` found if a test mocks it, so that a wrong shape shows. Otherwise the action's usual output."""
    assert call.step.verify is not None
    case, run = ground.case, next(run for run in ground.played.runs if run.id == call.run)
    usual = next((step.output for step in run.steps or () if step.path == call.path), None)
    is_mocked = all(
        any(case.mocks.get(name) for name in names_of(case.workflow, call.workflow, step, step.id))
        for step in tree.descend(call.step.verify.steps)
        if isinstance(step, tree.Action)
    )
    return lambda found: (is_mocked and found) or usual or True
