"""Ends a `repeat` that made-up data cannot end, as each fault of a drill would otherwise play all `max` rounds."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, cast

from mendflow.base.values import Json
from mendflow.definition import tree

ROUNDS = 20

Loop = tuple[str, str]  # the ids of a workflow and of its step


@dataclass(slots=True)
class _Impatient:
    """Takes the place of an `until`, and holds after `ROUNDS` at the latest."""

    until: tree.Template | None
    loop: Loop
    ended: set[Loop]

    @property
    def source(self) -> Json:
        return self.until.source if self.until else False

    @property
    def names(self) -> frozenset[str]:
        return frozenset({"index", *(self.until.names if self.until else ())})

    def render(self, names: Mapping[str, Any]) -> Json:
        if self.until is not None and self.until.render(names):
            return True
        if is_last := names["index"] + 1 >= ROUNDS:
            self.ended.add(self.loop)
        return is_last


def limit(workflows: Iterable[tree.Workflow], only: set[Loop] | None = None) -> set[Loop]:
    """Limits all long loops, or `only` these. Gives a set to which each is added once it is cut short."""
    ended: set[Loop] = set()
    for workflow in workflows:
        for step in workflow.every_step():
            if isinstance(step, tree.Repeat) and step.max > ROUNDS:
                until = step.until.until if isinstance(step.until, _Impatient) else step.until
                is_limited = only is None or (workflow.id, step.id) in only
                step.until = (
                    cast(tree.Template, _Impatient(until, (workflow.id, step.id), ended)) if is_limited else until
                )
    return ended
