"""ByteChef's workflow definitions."""

from collections.abc import Callable

from mendflow.importers.bytechef import formulas, triggers
from mendflow.importers.bytechef.tasks import Tasks
from mendflow.importers.code import Code, first_set
from mendflow.importers.draft import Draft, Step, filled, reader
from mendflow.importers.source import Source


def convert(source: Source, new_draft: Callable[[], Draft]) -> tuple[Step, Draft]:
    draft = new_draft()
    schema = _inputs(source.children("inputs"), draft)
    started_by, steps = triggers.convert(source.children("triggers"), draft)
    tasks = Tasks(draft, source.whole("maxRetries") or 0)
    steps += tasks.steps(source.children("tasks"), outermost=True)
    with draft.converting("outputs"):
        output: object = {
            each.text("name"): formulas.convert(each.get("value"), draft) for each in source.children("outputs")
        }
    if tasks.responses:
        if output:
            draft.dropped("`outputs` gives way to the response to the calling workflow")
        output = first_set(map(Code, reversed(tasks.responses)))
    steps += draft.take_hoisted()
    about = {"name": source.text("label"), "description": source.text("description")}
    source.get("metadata")
    draft.drop_rest(source)
    draft.differs("reading a missing field is an `ExpressionError`, where ByteChef passes on the expression as text")
    workflow = filled(about | {"triggers": started_by, "input": schema}) | {"steps": draft.preamble + steps}
    return workflow | filled({"output": output}), draft


def _inputs(inputs: list[Source], draft: Draft) -> Step:
    """ByteChef's types only choose a field in its form, so they refuse no input here either."""
    properties: Step = {}
    required = []
    for each in inputs:
        name = each.text("name")
        properties[name] = filled({"title": each.text("label"), "description": each.text("type").lower()})
        if each.flag("required") and name not in required:
            required.append(name)
            draft.names[name] = reader(Code("input").at(name))
    return filled({"required": required, "properties": properties})
