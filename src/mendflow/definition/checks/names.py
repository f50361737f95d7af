"""Ids are unique, and every name that an expression reads can be in scope where it stands."""

import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager

from mendflow.base.values import Json
from mendflow.definition import tree
from mendflow.definition.checks.findings import Findings
from mendflow.definition.documents import Pointer
from mendflow.definition.expressions.expression import LINK, LITERALS, STRING, Malformed
from mendflow.definition.expressions.template import Condition, Style, Value
from mendflow.definition.layout import work_of
from mendflow.definition.settings import Settings
from mendflow.definition.spelling import quoted, suggest

_EVERYWHERE = ("input", "vars", "run", "now", "uuid")
_ONLY = {
    "item": "inside a `for_each`",
    "index": "inside a `for_each` or `repeat`",
    "previous": "inside a `repeat`",
    "message": "in the `steps` of a `wait_for`",
    "request": "in a workflow with a `webhook` trigger",
    "error": "in handlers, `catch`, `catch_when`, `retry.when`, `verify`, `undo` and `finalize`",
    "secrets": "in an action's `with`, and in `notifications`",
}
RESERVED = frozenset((*_EVERYWHERE, *_ONLY))
_WORD = re.compile(rf"{STRING}|(?:\.|\bis\s+(?:not\s+)?)\w+|([\w-]+)")  # the group is no text, field or test
_MOST_SUGGESTIONS = 50  # each is a search through all the names in scope


def check_names(workflow: tree.Workflow, findings: Findings) -> None:
    _walk(workflow, _Scope(findings, _check_ids(workflow, findings)))


def names_at(workflow: tree.Workflow, at: Pointer) -> frozenset[str]:
    """What the expression at this place may read. Empty if none stands there."""
    probe = _Probe(_check_ids(workflow, Findings("")), at)
    _walk(workflow, probe)
    return probe.names


def templates_of(workflow: tree.Workflow) -> list[Value]:
    """Every value of the workflow that may hold expressions."""
    collector = _Collector()
    _walk(workflow, collector)
    return collector.templates


def _walk(workflow: tree.Workflow, scope: "_Scope") -> None:
    scope.add(*_EVERYWHERE, *workflow.trigger_ids, *(["request"] if workflow.webhooks else []))
    for webhook in workflow.webhooks:
        scope.read(webhook.key, without="run")
    for _, label in workflow.labels:
        scope.read(label, without="run")
    for rule in workflow.keyed_rules():
        scope.read(rule.key, without="run")
    scope.add(LINK)
    with scope.seeing(*scope.places, "item", "index", "previous"):
        scope.default_retry(workflow.source["document"].get("defaults", {}))
    with scope.seeing():
        scope.steps(workflow.steps)
        scope.read(workflow.output)
        with scope.seeing("error"):
            scope.steps(workflow.finalize)
    scope.handlers(workflow.on_error, tree.descend(workflow.steps))


def check_settings_names(settings: Settings, findings: Findings) -> None:
    scope = _Scope(findings, {})
    with scope.seeing(*_EVERYWHERE):
        scope.default_retry(settings.defaults)
    with scope.seeing("vars", "secrets"):
        for notification in settings.notifications:
            for parameters in notification.channels.values():
                scope.read(parameters)


def _check_ids(workflow: tree.Workflow, findings: Findings) -> dict[str, Pointer]:
    triggers = workflow.source["document"].get("triggers", ())
    steps = list(workflow.every_step())
    owners: list[tuple[str, Pointer]] = [
        (trigger["id"], ("triggers", index)) for index, trigger in enumerate(triggers) if "id" in trigger
    ]
    places: dict[str, Pointer] = {}
    for id, at in (*owners, *((step.id, step.pointer) for step in steps)):
        if id in RESERVED:
            findings.error((*at, "id"), f"the id `{id}` is a name that expressions use; give this another `id`")
        elif id in places:
            first = findings.line(places[id])
            findings.error((*at, "id"), f"the id `{id}` is already used on line {first}; give this its own `id`")
        else:
            places[id] = at
    for step in steps:
        if isinstance(step, tree.ForEach) and step.alias != "item" and (step.alias in RESERVED or step.alias in places):
            findings.error((*step.pointer, "as"), f"the name `{step.alias}` is already in use; choose another for `as`")
    return places


def _loop_names(step: tree.Step) -> tuple[str, ...]:
    if isinstance(step, tree.ForEach):
        return ("item", "index", step.alias or "item")
    return ("index", "previous") if isinstance(step, tree.Repeat) else ()


class _Scope:
    """Walks the steps in order, with the names that each can see."""

    def __init__(self, findings: Findings, places: dict[str, Pointer]) -> None:
        self.findings = findings
        self.places = places
        self.visible: dict[str, None] = {}  # in the order added, so that the latest can be taken back
        self.passed: set[str] = set()

    def add(self, *names: str) -> None:
        self.visible.update(dict.fromkeys(names))

    @contextmanager
    def seeing(self, *names: str) -> Iterator[list[str]]:
        """Adds names for a while. The list that it gives is filled, at the end, with all that were taken back."""
        count, taken = len(self.visible), list[str]()
        self.add(*names)
        yield taken
        while len(self.visible) > count:
            taken.append(self.visible.popitem()[0])

    def steps(self, steps: tree.Steps) -> None:
        for step in steps:
            self.read(step.when)
            with self.seeing() as inner:
                self.work(step)
            if isinstance(step, tree.Action) and step.verify:
                with self.seeing("error"):
                    self.steps(step.verify.steps)
            self.handlers(step.on_error, tree.descend((step,)), step.id)
            self.add(*reversed(inner), step.id)
            self.passed.add(step.id)
            for aside in (step.finalize, step.undo if isinstance(step, tree.Effect) else ()):
                if aside:
                    with self.seeing("error"):
                        self.steps(aside)

    def work(self, step: tree.Step) -> None:
        match step:
            case tree.Effect():
                self.read(step.params, also="secrets" if isinstance(step, tree.Action) else None)
                self.read(step.workflow if isinstance(step, tree.Call) else None)
                if isinstance(step.retry.when, Value) and step.retry.when.pointer[0] != "defaults":
                    self.read(step.retry.when, also="error")
            case tree.ForEach() | tree.Repeat():
                self.read(step.items if isinstance(step, tree.ForEach) else None)
                with self.seeing(*_loop_names(step)):
                    self.steps(step.steps)
                    self.read(step.until if isinstance(step, tree.Repeat) else None)
            case tree.Parallel():
                names = []
                for branch in step.bodies():
                    with self.seeing() as inner:
                        self.steps(branch)
                    names += inner
                self.add(*names)
            case tree.Try():
                self.steps(step.steps)
                self.read(step.catch_when, also="error")
                self.steps_seeing("error", step.catch)
            case tree.WaitFor():
                self.read(step.message)
                self.read(step.timeout)
                with self.seeing():
                    self.steps(step.remind.steps if step.remind else ())
                self.steps_seeing("message", step.steps)
            case tree.Router():
                for route in step.routes:
                    self.read(route.when)
                    self.steps(route.steps)
            case _:
                for template in work_of(step):
                    self.read(template)
                for body in step.bodies():
                    self.steps(body)

    def steps_seeing(self, name: str, steps: tree.Steps) -> None:
        """The name is for these steps alone, but their ids stay visible."""
        with self.seeing(name) as inner:
            self.steps(steps)
        self.add(*(other for other in inner if other != name))

    def handlers(self, handlers: tuple[tree.Handler, ...], within: Iterable[tree.Step], owner: str = "") -> None:
        """A handler runs at the point of failure, so it may see what any step inside its owner sees."""
        if not handlers:
            return
        names = [name for step in within for name in (step.id, *_loop_names(step)) if name != owner]
        with self.seeing("error", *names):
            for handler in handlers:
                with self.seeing():
                    self.read(handler.when)
                    self.steps(handler.steps)
                    self.read(handler.output)

    def default_retry(self, defaults: Json) -> None:
        if isinstance(retry := defaults.get("retry"), dict) and "when" in retry:
            self.read(Condition(retry["when"], Style(self.places), ("defaults", "retry", "when")), also="error")

    def read(self, template: tree.Template | None, also: str | None = None, without: str | None = None) -> None:
        if not isinstance(template, Value):
            return
        for at, expression in template.expressions():
            if isinstance(expression, Malformed):
                self.findings.error(at, str(expression))
                continue
            if hidden := LITERALS.keys() & self.visible.keys():
                for name in sorted(hidden.intersection(_WORD.findall(expression.text))):
                    why = f"`{name}` is a constant, so it does not read what has that name here; rename that"
                    self.findings.error(at, f"in {quoted(expression.text)}, {why}")
            for name in sorted(expression.names):
                if name == without or (name not in self.visible and name != also):
                    self.findings.error(at, f"{quoted(expression.text)} reads {quoted(name)}, {self.why_not(name)}")

    def why_not(self, name: str) -> str:
        if name in _ONLY:
            return f"which is in scope only {_ONLY[name]}"
        if name in _EVERYWHERE or name == LINK:
            return "which is not known yet at this point"
        if name not in self.places:
            choices: Collection[str] = self.visible if len(self.findings.errors) < _MOST_SUGGESTIONS else ()
            return f"which is not a name in scope{suggest(name, choices, 'quote it if it is text, or choose from')}"
        step = f"the step on line {self.findings.line(self.places[name])}"
        if name in self.passed:
            return (
                f"but {step} is inside a loop, a handler, `verify`, `undo`, `finalize` or another branch, and is not "
                "visible here; read the output of the step around it"
            )
        return f"but {step} has not run yet; move it before this one"


class _Probe(_Scope):
    """Notes the names in scope at one place."""

    def __init__(self, places: dict[str, Pointer], at: Pointer) -> None:
        super().__init__(Findings(""), places)
        self.at = at
        self.names = frozenset[str]()

    def read(self, template: tree.Template | None, also: str | None = None, without: str | None = None) -> None:
        if isinstance(template, Value) and any(at[: len(self.at)] == self.at for at, _ in template.expressions()):
            self.names = frozenset(name for name in (*self.visible, also) if name and name not in (without, LINK))


class _Collector(_Scope):
    """Notes each value that is read."""

    def __init__(self) -> None:
        super().__init__(Findings(""), {})
        self.templates: list[Value] = []

    def read(self, template: tree.Template | None, also: str | None = None, without: str | None = None) -> None:
        if isinstance(template, Value):
            self.templates.append(template)
