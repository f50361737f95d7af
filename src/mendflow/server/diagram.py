"""A workflow as the console draws it. Each part has its pointer into the document, for the editor."""

from collections.abc import Iterator
from functools import partial
from typing import Literal

from mendflow.api.views import View
from mendflow.base.values import Json
from mendflow.definition import tree
from mendflow.definition.checks.handlers import written as written_at
from mendflow.definition.compile import compile_workflow
from mendflow.definition.declared import PLAIN, base_of
from mendflow.definition.documents import Pointer
from mendflow.definition.expressions.runtime import as_text
from mendflow.explain.views import UNLIMITED_ATTEMPTS
from mendflow.secrets import Vault

_LONGEST_TEXT = 200


class Lane(View):
    """A list of steps that a step, or the workflow, holds."""

    role: Literal[
        "steps", "then", "else", "try", "catch", "route", "branch", "verify", "remind", "handler", "undo", "finalize"
    ]
    label: str  # its condition or filter
    pointer: Pointer  # of the route, handler or branch; for other roles, of the list
    steps_pointer: Pointer | None  # of the list, which may not be written yet; a branch is one step and has none
    steps: "list[DiagramStep]"
    directive: tree.Directive | None = None


class DiagramStep(View):
    id: str
    kind: str
    name: str | None
    detail: str  # what it does, in a line
    action: str | None
    waits_for: str | None  # a message's name
    when: str | None
    attempts: int | None  # null for no limit
    continue_on_error: bool
    pointer: Pointer
    lanes: list[Lane]  # its own work
    asides: list[Lane]  # verify, handlers, undo and finalize


class DiagramTrigger(View):
    kind: str
    detail: str
    pointer: Pointer


class Diagram(View):
    id: str
    name: str
    triggers: list[DiagramTrigger]
    steps: list[DiagramStep]
    asides: list[Lane]
    on_failure: Literal["stop", "rollback"]
    from_calls: bool  # it is in Python, so it has only the steps that were called, and a run's may grow


def as_document(workflow: tree.Workflow) -> Json:
    """A workflow in Python is written out with its calls as steps, so that each has a pointer of its own."""
    document = workflow.source["document"]
    return document if workflow.body is None else document | {"steps": _written_out(workflow.steps)}


def _written_out(steps: tree.Steps) -> list[Json]:
    return [_keys_of(step) | {"id": step.id} | ({"name": step.name} if step.name else {}) for step in steps]


def _keys_of(step: tree.Step) -> dict[str, Json]:
    match step:
        case tree.ForEach():
            return {"for_each": "item", "steps": _written_out(step.steps)}
        case tree.WaitFor():
            return {"wait_for": step.message.source}
        case tree.Action():
            keys: dict[str, Json] = {"action": base_of(step.id) if step.action == PLAIN["action"] else step.action}
            keys |= {"verify": _written_out(step.verify.steps)} if step.verify else {}
        case tree.Call():
            keys = {"call": step.workflow.source}
        case _:
            return {"sleep": ""}
    return keys | {"retry": step.retry.attempts} | ({"undo": _written_out(step.undo)} if step.undo else {})


def diagram(workflow: tree.Workflow, vault: Vault) -> Diagram:
    document = as_document(workflow)
    if workflow.body is not None:
        workflow = compile_workflow(workflow.source | {"document": document})
    drawing = _Drawing(workflow, vault)
    triggers = [
        DiagramTrigger(kind, drawing.trigger(written or {}), ("triggers", at))
        for at, trigger in enumerate(document.get("triggers", ()))
        for kind, written in trigger.items()
        if kind != "id"
    ]
    asides = list(drawing.asides(workflow, ()))
    return Diagram(
        workflow.id,
        workflow.name,
        triggers,
        drawing.steps(workflow.steps),
        asides,
        workflow.on_failure,
        workflow.body is not None,
    )


class _Drawing:
    def __init__(self, workflow: tree.Workflow, vault: Vault) -> None:
        self._written = partial(written_at, workflow)
        self._vault = vault

    def steps(self, steps: tree.Steps) -> list[DiagramStep]:
        return [
            DiagramStep(
                id=step.id,
                kind=step.kind,
                name=step.name,
                detail=self._detail(step, self._written(step.pointer)),
                action=step.action if isinstance(step, tree.Action) else None,
                waits_for=self._line(step.message.source) if isinstance(step, tree.WaitFor) else None,
                when=self._line(step.when.source) if step.when else None,
                attempts=_attempts(step),
                continue_on_error=step.continue_on_error,
                pointer=step.pointer,
                lanes=self._lanes(step),
                asides=list(self.asides(step, step.pointer)),
            )
            for step in steps
        ]

    def asides(self, owner: tree.Step | tree.Workflow, at: Pointer) -> Iterator[Lane]:
        if isinstance(owner, tree.Action) and (verify := owner.verify):
            after = "" if verify.after is None else f"after {self._line(self._written((*at, 'verify'))['after'])}"
            yield Lane("verify", after, (*at, "verify"), verify.pointer, self.steps(verify.steps))
        if isinstance(owner, tree.WaitFor) and owner.remind:
            every = f"every {self._line(self._written((*at, 'remind')).get('every', ''))}"
            yield Lane("remind", every, (*at, "remind"), (*at, "remind", "steps"), self.steps(owner.remind.steps))
        for handler in owner.on_error:
            filters = [", ".join(sorted(handler.errors or ())), self._condition(handler.when)]
            label, route = " ".join(filter(None, filters)), self.steps(handler.steps)
            yield Lane("handler", label, handler.pointer, (*handler.pointer, "steps"), route, handler.then)
        if isinstance(owner, tree.Effect) and "undo" in self._written(at):
            yield Lane("undo", "", (*at, "undo"), (*at, "undo"), self.steps(owner.undo))
        if "finalize" in self._written(at):
            yield Lane("finalize", "", (*at, "finalize"), (*at, "finalize"), self.steps(owner.finalize))

    def _lanes(self, step: tree.Step) -> list[Lane]:
        def lane(role: Json, key: str, steps: tree.Steps, label: str = "") -> Lane:
            return Lane(role, label, (*step.pointer, key), (*step.pointer, key), self.steps(steps))

        match step:
            case tree.If():
                return [lane("then", "then", step.then), lane("else", "else", step.otherwise)]
            case tree.Try():
                return [
                    lane("try", "try", step.steps),
                    lane("catch", "catch", step.catch, self._condition(step.catch_when)),
                ]
            case tree.Router():
                return [self._route(route) for route in step.routes]
            case tree.Parallel():
                return [Lane("branch", "", each.pointer, None, self.steps((each,))) for each in step.steps]
            case tree.Group() | tree.Repeat():
                return [lane("steps", step.kind, step.steps)]
            case tree.Block() if "steps" in self._written(step.pointer):
                return [lane("steps", "steps", step.steps)]
        return []

    def _route(self, route: tree.Route) -> Lane:
        rule = "otherwise" if route.fallback else self._condition(route.when) or "always"
        label = self._line(self._written(route.pointer).get("name", rule))
        return Lane("route", label, route.pointer, (*route.pointer, "steps"), self.steps(route.steps))

    def _detail(self, step: tree.Step, written: dict[str, Json]) -> str:
        match step:
            case tree.Action():
                return step.action
            case tree.Router():
                return "router"
            case tree.Repeat():
                return f"repeat until {self._line(step.until.source)}" if step.until else "repeat"
            case tree.Group() | tree.Try() | tree.Parallel():
                return step.kind
        return f"{step.kind.replace('_', ' ')} {self._line(written[step.kind])}"

    def trigger(self, written: dict[str, Json]) -> str:
        return next(
            (self._line(written[key]) for key in ("path", "cron", "every", "operation", "watch") if key in written), ""
        )

    def _condition(self, condition: tree.Template | None) -> str:
        return f"when {self._line(condition.source)}" if condition else ""

    def _line(self, value: Json) -> str:
        text = as_text(self._vault.mask(value))
        if text.startswith("{{") and text.endswith("}}") and text.count("{{") == 1:
            text = text[2:-2]
        return " ".join(text[:_LONGEST_TEXT].split())


def _attempts(step: tree.Step) -> int | None:
    attempts = step.retry.attempts if isinstance(step, tree.Effect) else 1
    return attempts if attempts < UNLIMITED_ATTEMPTS else None
