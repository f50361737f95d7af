"""Which handlers, `catch` lists, `verify` lists, undo steps and error workflows were reached."""

from collections.abc import Iterator
from typing import Literal

from mendflow.api.views import View
from mendflow.definition import tree
from mendflow.definition.declared import base_of
from mendflow.definition.documents import Pointer
from mendflow.definition.layout import ways
from mendflow.testing.stage import Performance, Stage, started_handlers


class Target(View):
    workflow: str
    kind: Literal["handler", "catch", "verify", "undo", "error_workflow"]
    step: str | None
    what: str
    file: str
    line: int | None


def _place(step: tree.Step) -> Pointer:
    """A call in Python is in no document."""
    return step.pointer or (base_of(step.id),)


class Coverage:
    def __init__(self, stage: Stage) -> None:
        self._stage = stage
        self._reached: set[tuple[str, Pointer]] = set()

    def add(self, played: Performance) -> None:
        for taking in played.takings:
            assert taking.handler or taking.owner
            pointer = taking.handler.pointer if taking.handler else (*taking.owner.pointer, "catch")  # type: ignore[union-attr]
            self._reached.add((taking.workflow, pointer))
        for run in played.runs:
            for step in run.steps or ():
                if step.role in ("verify", "undo") and step.because_of:
                    owner = self._stage.step(run.workflow, step.because_of)
                    self._reached.add((run.workflow, (*_place(owner), step.role)))
        self._reached.update(
            (id, ("triggers",))
            for id in (played.run.workflow, *(run.workflow for run in started_handlers(played.runs)))
        )

    def tally(self) -> tuple[int, list[Target]]:
        """How many there are, and those that were not reached."""
        found = [pair for id in self._stage.project.workflows for pair in self._targets(self._stage.workflow(id))]
        targets = {(each.workflow, pointer): each for pointer, each in reversed(found)}  # of two at a place, the first
        return len(targets), [each for place, each in reversed(targets.items()) if place not in self._reached]

    def _targets(self, workflow: tree.Workflow) -> Iterator[tuple[Pointer, Target]]:
        def target(pointer: Pointer, kind: str, step: tree.Step | None, what: str) -> tuple[Pointer, Target]:
            place = self._stage.loaded.place(workflow.id, pointer)
            return pointer, Target(workflow.id, kind, step and step.id, what, *place)  # type: ignore[arg-type]

        if workflow.error_trigger and workflow.enabled:
            yield target(("triggers",), "error_workflow", None, f"the error workflow {workflow.id}")
        for step in (*ways(workflow).steps(), None):
            for handler in (step or workflow).on_error:
                errors = f"{', '.join(sorted(handler.errors))} → " if handler.errors else ""
                what = f"on_error of {step.id if step else 'the workflow'} ({errors}{handler.then})"
                yield target(handler.pointer, "handler", step, what)
            if isinstance(step, tree.Try):
                yield target((*step.pointer, "catch"), "catch", step, f"catch of {step.id}")
            if isinstance(step, tree.Action) and step.verify:
                yield target((*_place(step), "verify"), "verify", step, f"verify of {step.id}")
            if isinstance(step, tree.Effect) and step.undo:
                yield target((*_place(step), "undo"), "undo", step, f"undo of {step.id}")
