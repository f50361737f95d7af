"""A workflow in Python as the editor shows it: its source, which it does not change, and the steps that tests reach."""

from contextlib import suppress

from mendflow.base.errors import Refused
from mendflow.definition import tree
from mendflow.explain import explain
from mendflow.server.diagram import as_document, diagram
from mendflow.server.editor.drafts import DraftFinding, Sketch, fates
from mendflow.server.served import Served
from mendflow.testing.tracing import traced


def with_steps(served: Served, id: str) -> tree.Workflow:
    """The workflow, with its steps as far as they can be known."""
    workflow = served.catalog.known(id)
    with suppress(Refused):  # the project has errors
        return traced(served.loaded(id), id)[0] if workflow.body else workflow
    return workflow


def sketch(served: Served, id: str, file: str, text: str) -> Sketch:
    """What the editor shows of a workflow in Python. It runs the body with mocks, so call it in a thread."""
    workflow, checked = with_steps(served, id), served.checked
    errors, warnings = served.masked(checked.blocked.get(id, [])), served.masked(checked.warnings)
    findings = [
        DraftFinding(each in errors, each.message, None if each.file == file else each.file, each.line, None)
        for each in (*errors, *(each for each in warnings if each.file == file))
    ]
    assert served.catalog.project is not None
    paths = None if errors else fates(explain(served.catalog.project, id, workflow), workflow, served.vault)
    return Sketch(text, as_document(workflow), diagram(workflow, served.vault), [], findings, paths)
