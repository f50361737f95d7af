"""A workflow's text as the editor shows it. As much as can be is given while it has errors."""

import asyncio
import dataclasses
from bisect import bisect_right
from collections.abc import Iterator
from functools import cached_property
from itertools import accumulate

import msgspec

from mendflow.api import views
from mendflow.base.errors import Finding, Refused
from mendflow.base.values import Json
from mendflow.definition import model, tree
from mendflow.definition.checks.error_types import named_in
from mendflow.definition.compile import STEP_KINDS, compile_workflow, workflow_source
from mendflow.definition.documents import Pointer, read_document
from mendflow.definition.layout import ways
from mendflow.definition.project import Checked, Loading, Project
from mendflow.explain import explain, wording
from mendflow.explain.loading import enough_for
from mendflow.explain.views import UNLIMITED_ATTEMPTS, ErrorPath, Explanation, Taker
from mendflow.secrets import Vault
from mendflow.server.diagram import Diagram, DiagramStep, Lane, diagram
from mendflow.server.editing import Definitions, refuse_if_python
from mendflow.server.editor.spans import spans_of
from mendflow.server.editor.values import spelt_out, value_at


class PartLines(views.View):
    """The lines of the text that a step or a lane takes up. Parts inside another come after it."""

    pointer: Pointer
    first: int
    last: int


class DraftFinding(views.View):
    is_error: bool
    message: str
    file: str | None  # null for this one
    line: int | None
    pointer: Pointer | None  # the innermost step or lane on that line; empty for the workflow


class Taking(views.View):
    who: str
    when: str | None
    pointer: Pointer | None  # of the handler, the `catch` or the step that goes on
    effects: list[str]
    status: views.Status | None
    told: list[str] | None  # null where nobody needs to be


class Fate(views.View):
    errors: list[str]
    takers: list[Taking]  # the next is asked if one's `when` does not hold


class Sketch(views.View):
    text: str
    document: Json  # with its short forms spelt out
    diagram: Diagram | None  # null if the text cannot be read
    parts: list[PartLines]
    findings: list[DraftFinding]
    fates: dict[str, list[Fate]] | None  # of each step's errors, by its id; null while there are errors
    changed: Pointer | None = None
    error_types: list[str] = msgspec.field(default_factory=list)  # that it handles, retries or fails with


class Draft:
    def __init__(self, definitions: Definitions, id: str, text: str) -> None:
        self.definitions = definitions
        self.served = definitions.served
        self.id = id
        self.file = definitions.file_of(id) or f"workflows/{id}.yaml"
        self.text = text
        refuse_if_python(self.file)

    # Each of these takes long for a long text, so it is first read in a thread.

    @cached_property
    def _written(self) -> Json:
        document, _ = read_document(self.text, self.file)
        return document and (document.value or {})

    @cached_property
    def document(self) -> Json:
        return spelt_out(self._written)

    @cached_property
    def workflow(self) -> tree.Workflow | None:
        return self.compiled(self._written) if isinstance(self._written, dict) else None

    def compiled(self, document: Json) -> tree.Workflow:
        """Compiles a document without the parts that are wrong."""
        cleaned = model.WORKFLOW.clean(document, (), lambda *_: None)
        return compile_workflow(workflow_source(self.id, cleaned, self.served.settings))

    @cached_property
    def _loaded(self) -> tuple[Loading, Checked]:
        """The project with this text. Its Python is not checked here, so a mistake in a call does not stop a trial."""
        loading = self.definitions.loading({self.file: self.text.encode()})
        return loading, loading.finish()

    def project(self) -> Project:
        """The project as it would be with this text saved."""
        _, checked = self._loaded
        try:
            project = checked.project or enough_for(self.id, checked)
        except Refused:
            raise Refused(*self.served.masked(checked.errors), code="INVALID_DEFINITION") from None
        return dataclasses.replace(project, folder=self.served.folder)

    async def sketch(self) -> Sketch:
        loading, _ = await asyncio.to_thread(lambda: self._loaded)
        return await asyncio.to_thread(self._sketch, await self.definitions.findings(self.file, loading))

    def _sketch(self, found: views.Findings) -> Sketch:
        drawn = diagram(self.workflow, self.served.vault) if self.workflow else None
        for step in _parts_of(drawn) if drawn else ():
            if isinstance(step, DiagramStep):
                self._show_as_written(step)
        parts = list(self._parts(drawn)) if drawn else []
        findings = [self._placed(each, parts, is_error=True) for each in found.errors]
        findings += [self._placed(each, parts, is_error=False) for each in found.warnings if each.file == self.file]
        named = sorted(named_in([self.workflow])) if self.workflow else []
        return Sketch(self.text, self.document, drawn, parts, findings, self._fates(), error_types=named)

    def _show_as_written(self, step: DiagramStep) -> None:
        """A step that cannot be compiled has a stand-in. Its form must stay while someone is typing into it."""
        written = value_at(self.document, step.pointer)
        kind = next((kind for kind in STEP_KINDS if isinstance(written, dict) and kind in written), step.kind)
        if kind != step.kind:
            step.kind, step.detail = kind, kind.replace("_", " ")

    def _parts(self, drawn: Diagram) -> Iterator[PartLines]:
        spans = dict(spans_of(self.text).walk())
        ends = list(accumulate(len(line) + 1 for line in self.text.split("\n")))
        for pointer in dict.fromkeys(part.pointer for part in _parts_of(drawn)):
            if span := spans.get(pointer):
                yield PartLines(pointer, bisect_right(ends, span.lead) + 1, bisect_right(ends, span.end) + 1)

    def _placed(self, finding: Finding, parts: list[PartLines], is_error: bool) -> DraftFinding:
        if finding.file != self.file:
            return DraftFinding(is_error, finding.message, finding.file, finding.line, None)
        around = [part for part in parts if part.first <= (finding.line or 0) <= part.last]
        # Of several on one line, the outermost: a finding names only its line.
        part = max(around, key=lambda part: (part.first, -part.last), default=None)
        return DraftFinding(is_error, finding.message, None, finding.line, part.pointer if part else ())

    def _fates(self) -> dict[str, list[Fate]] | None:
        try:
            project = self.project()
        except Refused:
            return None
        assert self.workflow is not None
        return fates(explain(project, self.id), self.workflow, self.served.vault)


def fates(explanation: Explanation, workflow: tree.Workflow, vault: Vault) -> dict[str, list[Fate]]:
    """What would become of each step's errors, by the step's id."""
    return {step.id: list(_fates_of(step.paths, workflow, vault)) for step in explanation.steps}


def _fates_of(paths: list[ErrorPath], workflow: tree.Workflow, vault: Vault) -> Iterator[Fate]:
    for takers, alike in wording.by_takers(paths):
        errors = [error + _tries(each.attempts) for each in alike for error in each.errors]
        yield Fate(errors, [_taking(taker, workflow, vault) for taker in takers])


def _taking(taker: Taker, workflow: tree.Workflow, vault: Vault) -> Taking:
    pointer = tuple(taker.pointer) if taker.pointer else None
    if taker.by in ("catch", "continue_on_error") and taker.owner:
        pointer = ways(workflow).step(taker.owner).pointer + ("catch",) * (taker.by == "catch")
    when = taker.when and vault.mask_text(taker.when)
    told = taker.told if wording.needs_telling(taker) else None
    return Taking(wording.who(taker), when, pointer, wording.effects(taker), taker.status, told)


def _tries(attempts: int) -> str:
    return f"\xa0({attempts:,}\xa0tries)" if 1 < attempts < UNLIMITED_ATTEMPTS else ""


def _parts_of(holder: Diagram | DiagramStep | Lane) -> Iterator[DiagramStep | Lane]:
    for part in (*getattr(holder, "steps", ()), *getattr(holder, "lanes", ()), *getattr(holder, "asides", ())):
        if getattr(part, "role", None) not in ("steps", "branch"):  # these have no label to select
            yield part
        yield from _parts_of(part)
