"""A crash or a failed write, before and after each write, changes no outcome.

Where it leaves an action in doubt, a true answer and a redrive lead to the same effects.
"""

import re
import shutil
import uuid
from collections import Counter
from pathlib import Path

import pytest
from support.lab import do
from support.proving import FULL, STRIDE, WENT_ON, Witness, unknown

from mendflow import StepError
from mendflow.store.database import StoreError

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "error::pytest.PytestUnraisableExceptionWarning")

EXAMPLES = Path(__file__).parents[2] / "examples"
ERROR_TRIGGER = re.compile(r"\berror:")  # such a workflow runs when another fails
REPLY = {"id": 1, "price": 1, "parcel": 1, "body": {"id": 1}}
INPUT = {"id": "A", "total": 1, "coupon": "C", "sku": "S", "email": "e", "to": "e", "order": 1, "zip": "1"}
EVERY_KIND = """
  on_failure: rollback
  auto_commit: false
  finalize: [x:last]
  steps:
    - {action: x:first, undo: [x:undo_first]}
    - {action: datastore, with: {action: insert, table: t, key: k, data: 1}}
    - router:
        - steps: [{if: 'true', then: [{action: x:mended, on_error: {steps: [x:route], then: resume}}]}]
        - steps: [{exit: route}]
    - {for_each: [1, 2], concurrency: 2, steps: [{action: x:parked, on_error: break}]}
    - {parallel: [{call: child}, {group: [{sleep: 1.5s}], finalize: [x:slept]}]}
    - {repeat: [x:round], until: index == 1}
    - {try: [{wait_for: go, timeout: 10ms}], catch: [{set: 1}]}
    - {try: [{fail: no}], catch: [x:end]}"""
CHILD = "[{action: x:inner, undo: [x:undo_inner]}]"
ALERT = "{triggers: [{error: {watch: all, kinds: all}}], steps: [x:told]}"


class Steady(Witness):
    """An action does the same however often it is called, so that two lives of a run can be compared."""

    failing = ()
    unheard = ()  # the paths of the actions that fail as one does that a crash cuts off

    def behaviour(self, name, call):
        if call.label in self.unheard:
            return do(StepError("No reply came", type="CrashError", outcome_unknown=True))
        return do("Boom" if name in self.failing else None, REPLY)

    def outcome(self, runs):
        def told(error):
            return error and (error.type, error.path, error.directive)

        ends = [
            (run.workflow, run.status, told(run.error), sorted(map(told, run.errors)), len(run.incidents))
            for run in runs
        ]
        outputs = [run.output for run in runs[:1]]
        steps = sorted((step.path, step.status) for run in runs for step in run.steps)
        return sorted(map(str, ends)), outputs, steps, sorted({call.label for call in self.log if call.finished})

    def answer_truthfully(self):
        """Settles each action in doubt, and lets its run go on: with its rollback, if it was in one. Gives all runs."""
        while incident := next((each for each in self.incidents() if each.in_doubt), None):
            for doubt in incident.doubts:
                happened = any(call.finished for call in self.log if call.key == doubt.idempotency_key)
                answer = {"assume": "applied", "output": REPLY} if happened else {"assume": "not-applied"}
                self.ask("settle", incident.id, doubt.path, **answer)
            is_undoing = any(step.role == "undo" for step in self.ask("show", incident.run).steps)
            self.ask("rollback" if is_undoing else "redrive", incident.id)
            self.drain(30)
        return self.all_runs()

    def effects(self, runs):
        """Those of steps and their undo. Handlers and `finalize` run once more for each failure."""
        runs = [run for run in runs if not run.error_handler_for]
        own = {(run.id, step.path) for run in runs for step in run.steps if step.role in ("step", "undo")}
        return Counter(call.label for call in self.log if call.finished and (call.run, call.label) in own)


def is_in_doubt(runs):
    return any(incident.in_doubt for run in runs for incident in run.incidents)


def sweep(make, workflow, faults, stride=1):
    """`faults` gives those of one life, from the number of a write."""

    def life(faults, unheard=()):
        lab = make()
        lab.faults, lab.unheard = faults, unheard
        for _ in range(1 + len(faults)):  # a caller who heard nothing asks again
            lab.through_faults(lambda: lab.ask("start", workflow, INPUT, key="once"))
            if runs := lab.all_runs():
                break
        lab.writes_until_end, lab.met_its_faults, lab.faults = lab.writes, not lab.faults, {}
        lab.assert_nothing_repeated(runs)
        effects = lab.effects(lab.answer_truthfully() if is_in_doubt(runs) else runs)
        shutil.rmtree(lab.folder)
        return lab, runs, effects

    calm, runs, calm_effects = life({})
    expected, lives = calm.outcome(runs), Counter()
    for number in range(1, calm.writes_until_end + 1, stride * STRIDE):
        for planned in faults(number):
            lab, runs, effects = life(dict(planned))
            assert runs and all(run.ended_at for run in runs), planned
            failed = [step for run in runs for step in run.steps if unknown(step.error) and step.child is None]
            assert {step.id for step in failed} & lab.idempotent <= set(lab.failing), planned
            if not is_in_doubt(runs) and {step.id for step in failed} <= lab.idempotent:
                kind = "the same outcome"
                assert lab.outcome(runs) == expected, planned
            elif any(error.directive in WENT_ON and unknown(error) for run in runs for error in run.errors):
                kind = "went on from an unknown outcome"
                paths = {step.path for step in failed}
                reference = life({}, paths)[2]
                assert {path for path in effects | reference if effects[path] != reference[path]} <= paths, planned
            else:
                kind = "the same effects after a doubt"
                assert effects == calm_effects, planned
            lives[kind] += lab.met_its_faults
    print("Lives that met their faults:", dict(lives))
    assert lives.total()
    return calm


def crashes(number):
    return [{(side, number): "crash"} for side in ("before", "after")]


def own(folder, idempotent, failing):
    def make():
        settings = {"defaults": {"idempotent": idempotent}}
        lab = Steady(folder / "own", EVERY_KIND, None, settings, child=CHILD, alert=ALERT)
        lab.failing = ("mended", "parked", *failing)
        return lab

    return make


@pytest.mark.parametrize(
    ("idempotent", "failing"), [(True, ["end"]), (False, ["end"]), *[(True, []), (False, [])] * FULL]
)
def test_a_crash_at_every_write_of_every_kind_of_step(tmp_path, idempotent, failing):
    sweep(own(tmp_path, idempotent, failing), "main", crashes)


def test_a_failed_write_during_recovery(tmp_path):
    def faults(number):
        for later in range(1, 5) if FULL else [1 + number % 4]:
            crash = {("after", number): "crash"}
            yield crash | {("before", number + later): StoreError("The disk failed")}
            yield crash | {("after", number + later): StoreError("The disk failed", fate_unknown=True)}

    sweep(own(tmp_path, True, ["end"]), "main", faults, stride=1 if FULL else 3)


def test_a_store_that_fails_under_a_datastore_step_does_not_fail_the_run(tmp_path):
    def make():
        return Steady(tmp_path / "own", "[{action: datastore, with: {action: insert, table: t, key: k, data: 1}}]")

    errors = {"before": StoreError("The disk failed"), "after": StoreError("The disk failed", fate_unknown=True)}
    sweep(make, "main", lambda number: [{(side, number): error} for side, error in errors.items()])


@pytest.mark.parametrize(
    "file",
    [
        file
        for file in sorted(EXAMPLES.glob("*/workflows/*.yaml"))
        if not ERROR_TRIGGER.search(text := file.read_text()) and "link(" not in text  # nobody here clicks
    ],
    ids=lambda file: f"{file.parts[-3]}-{file.stem}",
)
def test_a_crash_at_every_write_of_an_example(tmp_path, monkeypatch, file):
    monkeypatch.setenv("MENDFLOW_SECRET_SLACK_HOOK", "never called")

    def example(*failing):
        def make():
            lab = Steady(tmp_path / "example")
            shutil.copytree(file.parents[1], lab.folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns(".*"))
            settings = lab.folder / "mendflow.yaml"  # a name of its own, as the lives may share a store
            unnamed = re.sub(r"(?m)^name:.*", "", settings.read_text())
            settings.write_text(f"name: life{uuid.uuid4().hex}\n{unnamed}")
            lab.failing = failing
            return lab

        return make

    calm = sweep(example(), file.stem, crashes)
    for call in calm.log if FULL else ():
        sweep(example(call.label.partition("[")[0]), file.stem, crashes)
