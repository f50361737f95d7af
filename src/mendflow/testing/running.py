"""Runs a project's tests."""

import time
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path

from mendflow.api import views
from mendflow.base.errors import Finding, Refused
from mendflow.explain.loading import Origin, load
from mendflow.journal.address import without_indexes
from mendflow.testing.cases import Case
from mendflow.testing.coverage import Coverage, Target
from mendflow.testing.expectations import Mismatch, mismatches
from mendflow.testing.reading import files_of, read_cases
from mendflow.testing.signatures import Signatures
from mendflow.testing.stage import Performance, Stage


class Result(views.View):
    name: str
    workflow: str
    file: str | None
    line: int | None
    passed: bool
    mismatches: list[Mismatch]
    problems: list[str]  # other reasons why it failed
    notes: list[str]  # that may explain a failure
    seconds: float
    virtual_seconds: float
    run: views.Run

    def failure(self) -> list[str]:
        """In plain text."""
        lines = list(self.problems)
        for each in self.mismatches:
            lines += [f"{each.key} (- expected, + got)", *(f"  {line}" for line in each.diff)]
        return [*lines, *self.notes]


class Report(views.View):
    passed: int
    failed: int
    tests: list[Result]
    error_paths: int  # handlers, `catch` and `verify` lists, undo steps and error workflows
    unreached: list[Target]


def run_tests(project: Origin, files: Iterable[Path] = (), *, matching: str = "") -> Report:
    """`files` default to those in `tests/`. `matching` is a part of a test's name or file."""
    stage = Stage(loaded := load(project))
    cases = read_cases(loaded.project, list(files) or files_of(loaded.project))
    if not (chosen := [case for case in cases if matching.lower() in f"{case.file} {case.name}".lower()]):
        advice = "There are no tests; write one in tests/WORKFLOW.yaml, or make one with `mendflow test --from-run RUN`"
        raise Refused(f"No test has {matching!r} in its name or file" if cases else advice, code="NOT_FOUND")
    coverage, results = Coverage(stage), []
    with closing(Signatures(loaded.project.folder)) as signatures:
        for case in chosen:
            try:
                result, played = run_case(stage, case, signatures)
            except Refused as refusal:  # as for an input that does not fit a body's annotation
                placed = (Finding(each.message, case.file, case.lines.get(())) for each in refusal.errors)
                raise Refused(*placed, code="INVALID_TEST") from None
            coverage.add(played)
            results.append(result)
    passed = sum(result.passed for result in results)
    return Report(passed, len(results) - passed, results, *coverage.tally())


def run_case(stage: Stage, case: Case, signatures: Signatures | None = None) -> tuple[Result, Performance]:
    began = time.perf_counter()
    played = stage.play(case, verify=signatures.verify if signatures else None)
    problems = [f"it had not ended after {played.endless}"] if played.endless else []
    problems += [each.error.message for each in played.incidents if each.kind == "stuck" and not each.step]
    if signatures is not None:
        problems += dict.fromkeys(signatures.mistakes)
        signatures.mistakes.clear()
    found = list(mismatches(case, played))
    passed = not found and not problems
    result = Result(
        name=case.name,
        workflow=case.workflow,
        file=case.file,
        line=case.lines.get(()),
        passed=passed,
        mismatches=found,
        problems=problems,
        notes=[] if passed else _notes(case, played),
        seconds=time.perf_counter() - began,
        virtual_seconds=played.seconds,
        run=played.run,
    )
    return result, played


def _notes(case: Case, played: Performance) -> list[str]:
    notes = [
        f"{run.workflow} failed{f' at {run.error.path}' * bool(run.error.path)}: {run.error.type}: {run.error.message}"
        for run in played.runs[:5]
        if run.error
    ]
    if waiting := [step.path for step in played.run.steps or () if step.status == "waiting"]:
        notes.append(f"{waiting[-1]} is still waiting; `messages` can send it one")
    if unmocked := dict.fromkeys(
        without_indexes(call.name) for call in played.calls if call.finished and not call.mocked
    ):
        notes.append(f"with no mocked output: {', '.join(unmocked)}")
    called = {name for call in played.calls for name in call.names}
    if unused := [name for name in case.mocks if name not in called]:
        notes.append(f"mocked, but never called: {', '.join(unused)}")
    return notes
