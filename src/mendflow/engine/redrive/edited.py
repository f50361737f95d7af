"""What a person has changed for a redrive, by its options or in the files, and which steps that can reach."""

from copy import copy
from functools import cached_property

from msgspec import UNSET

from mendflow.definition.layout import ARGUMENTS, ways
from mendflow.definition.tree import Effect, Workflow, descend
from mendflow.engine.redrive.history import Past
from mendflow.engine.redrive.matching import counterparts, reads_the_same, same
from mendflow.engine.redrive.occurrences import failed_step
from mendflow.engine.redrive.reach import readers_of
from mendflow.journal.address import Address
from mendflow.journal.records import Edits, Ended


class Edited:
    """The changes for one run. `settled` has the steps whose doubts were answered."""

    def __init__(self, past: Past, workflow: Workflow, edits: Edits, settled: set[Address]) -> None:
        self.past, self.workflow, self.edits, self.settled = past, workflow, edits, settled
        self.old, self.new = ways(past.workflow), counterparts(past.workflow, workflow)
        self.failed = failed_step(past)

    @cached_property
    def by_request(self) -> frozenset[str]:
        """The names whose values come from the redrive's options, or from answers."""
        names = {address.step for address in self.settled}
        if self.edits.edited_input:
            names |= set(self.workflow.input_names)
        if self.edits.output is not UNSET and self.failed is not None:
            names.add(self.failed.step)
        return readers_of(self.workflow, names)

    @cached_property
    def in_files(self) -> frozenset[str]:
        """The names whose values an edit of the definition, or of `vars`, may have changed."""
        if self.workflow.version == self.past.workflow.version:
            return frozenset()
        before = {step.id: self.old.step(id) for id, step in self.new.items()}
        names = {"vars"} if self.workflow.vars != self.past.workflow.vars else set()
        for step in (step for step in descend(self.workflow.steps) if not isinstance(step, Effect)):
            if step.id not in before or not reads_the_same(before[step.id], step):
                names.add(step.id)
        return readers_of(self.workflow, names)

    def reaches(self, address: Address, step: Effect, *, is_unknown: bool) -> bool:
        """Whether an edit may have changed the step's parameters, which can give it a new idempotency key.

        Edits of the files are ignored while the outcome is unknown, because only the old key makes a repeat harmless.
        """
        old = self.old.step(address.step)
        assert isinstance(old, Effect)
        is_in_files = not same(old.params, step.params) or not self.in_files.isdisjoint(step.params.names)
        return not self.by_request.isdisjoint(step.params.names) or (is_in_files and not is_unknown)


class EditedBody(Edited):
    """The changes for a workflow in Python. Any edit may reach any call, as its data flow is not known."""

    @cached_property
    def by_request(self) -> frozenset[str]:
        is_edited = self.edits.edited_input or self.edits.output is not UNSET or self.settled
        return frozenset({ARGUMENTS} if is_edited else ())

    def reaches(self, address: Address, step: Effect, *, is_unknown: bool) -> bool:
        """The code may always have changed. That gives no new key while the outcome is unknown."""
        return self.edits.edited_input or not is_unknown


def divided(edits: Edits, failed: Ended | None) -> tuple[Edits, Edits]:
    """Splits the edits between this run and its failed child, whose outdated action may need `--from` or `--output`."""
    error = cause = failed.error if failed else None
    while cause is not None and cause.kind == "child_workflow":
        cause = cause.cause
    if (
        cause is None
        or cause is error
        or cause.type != "InconsistencyError"
        or cause.details != {"outdated": cause.path}
    ):
        return edits, Edits()
    own, child = copy(edits), Edits()
    own.output, child.output = UNSET, edits.output
    if edits.start_from in (cause.step, cause.path):
        own.start_from, child.start_from = None, edits.start_from
    return own, child
