"""Decides the conditions on the way to one step, so that a simulated run comes to it whatever its data."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from mendflow.api import views
from mendflow.base.errors import Failed
from mendflow.base.values import Json
from mendflow.definition import tree
from mendflow.definition.layout import ASIDE, Way, ways


@dataclass(slots=True, frozen=True)
class _Fork:
    """A condition, which is the attribute `key` of its `holder`."""

    holder: tree.Step | tree.Route
    key: str
    name: str


@dataclass(slots=True)
class _Decided:
    """Takes the place of a condition, and notes whether that would have come out otherwise."""

    condition: tree.Template
    answer: bool
    has_overruled: bool = False

    @property
    def source(self) -> Json:
        return self.condition.source

    @property
    def names(self) -> frozenset[str]:
        return self.condition.names

    def render(self, names: Mapping[str, Any]) -> Json:
        with suppress(Failed):
            if bool(self.condition.render(names)) == self.answer:
                return self.answer
        self.has_overruled = True
        return self.answer


class Steering:
    """It changes the workflow, so give it a stage's copy."""

    def __init__(self, workflow: tree.Workflow, target: str) -> None:
        self._ways = ways(workflow)
        self._decided: dict[_Fork, _Decided] = {}
        for fork, answer in _forks(self._ways[target]):
            self._decide(fork, answer)

    @property
    def overruled(self) -> list[str]:
        """Each condition that was taken to be what it was not, in words."""
        turned = ((fork, each) for fork, each in self._decided.items() if each.has_overruled)
        return [f"{fork.name} was taken to be {str(each.answer).lower()}" for fork, each in turned]

    def avoid_exits(self, run: views.Run) -> bool:
        """Turns away from each `exit` and `fail` that the run came to. Says whether there was any way to."""
        before = len(self._decided)
        for id in dict.fromkeys(step.id for step in run.steps or () if step.status != "skipped"):
            if isinstance(self._ways.find(id), tree.Exit | tree.Fail):
                for fork, answer in [each for each in _forks(self._ways[id]) if each[0] not in self._decided][-1:]:
                    self._decide(fork, not answer)
        return len(self._decided) > before

    def _decide(self, fork: _Fork, answer: bool) -> None:
        self._decided[fork] = decided = _Decided(getattr(fork.holder, fork.key), answer)
        setattr(fork.holder, fork.key, decided)


def _forks(way: Way) -> Iterator[tuple[_Fork, bool]]:
    """The conditions on the way to a step, outermost first, each with the answer that leads on."""
    for step, body in way:
        if step.when is not None:
            yield _Fork(step, "when", f"`when` of {step.id}"), True
        if body is None or body == ASIDE:
            continue
        if isinstance(step, tree.If):
            yield _Fork(step, "condition", f"the condition of {step.id}"), body == 0
        routes = step.routes if isinstance(step, tree.Router) else ()
        for index, route in enumerate(routes):
            if route.when is not None and (index == body or (routes[body].fallback and not route.fallback)):
                yield _Fork(route, "when", f"`when` of route {index + 1} of {step.id}"), index == body
