"""Which steps belong to a piece of parked work."""

from mendflow.definition.layout import Way, ways
from mendflow.definition.tree import ForEach, Workflow
from mendflow.journal.address import Address, is_within
from mendflow.journal.records import Scope


def holds(workflow: Workflow, scope: Scope, address: Address) -> bool:
    """Whether the address lies in that parked scope. A handler's steps count as lying where the failed step does."""
    found = ways(workflow)
    return scope.step is None or any(id in found and lies_in(scope, found[id], address.scope) for id in address.ids)


def lies_in(scope: Scope, way: Way, at: str) -> bool:
    """Whether the step that `way` leads to, at the loop indexes `at`, lies inside the parked scope."""
    if scope.step is None:
        return True
    return is_within(at, scope.indexes) and any(
        step.id == scope.step and (scope.part is None or body == (0 if isinstance(step, ForEach) else scope.part))
        for step, body in way
    )
