"""What holds a workflow's new runs back, in words."""

from collections.abc import Iterator

from mendflow.definition.tree import Workflow


def holds_of(workflow: Workflow) -> Iterator[str]:
    """One sentence for each of `debounce`, `sequential` and `concurrency` that the workflow has."""
    if (debounce := workflow.debounce) is not None:
        latest = f", or {debounce.max:g}s after the first" if debounce.max else ""
        yield (
            f"Starts with the same {debounce.key.source} are one run with the latest input;"
            f" it begins after {debounce.period:g}s of quiet{latest}."
        )
    if (rule := workflow.key_limit) is not None and rule.sequential:
        yield f"Runs with the same {rule.key.source} go one at a time; parked work holds back that key and no other."
    elif rule is not None:
        yield f"Of the runs with the same {rule.key.source}, at most {rule.limit:,} run at once."
    if workflow.sequential:
        yield "Its runs go one at a time; parked work holds back all of them."
    elif workflow.concurrency:
        yield f"At most {workflow.concurrency:,} of its runs run at once."
