"""How far a redrive's choices reach in the tree: what lies after a step, what reads from it, what is left to run."""

from collections.abc import Callable, Iterator
from itertools import pairwise

from mendflow.definition.layout import ASIDE, Way, data_read, expressions_of, is_main_step, loops_on, ways, work_of
from mendflow.definition.tree import Effect, ForEach, Parallel, Repeat, Step, Try, WaitFor, Workflow, descend
from mendflow.engine.redrive.history import Past
from mendflow.engine.redrive.matching import counterparts
from mendflow.engine.redrive.refusals import refusal
from mendflow.interpreter.parked_scopes import lies_in
from mendflow.journal.address import WORKFLOW, Address, from_path, indexes, is_within, path_of, scope_of
from mendflow.journal.entries import Entries
from mendflow.journal.fields import BRANCH, CURSOR, ENDED, STARTED, TRY_HALT, route
from mendflow.journal.records import Scope


def starting_at(past: Past, path: str | None, failed: Address | None) -> Callable[[Address], bool]:
    """For `--from`: a function that says whether an address is the step at `path`, or comes after it."""
    if path is None:
        return lambda _: False
    found = ways(past.workflow)
    id, at = from_path(path).step, indexes(from_path(path).scope)
    way = found.get(id, ())
    if way and not at and failed is not None:  # in the loops around the failure, it means the item that failed
        shared = [loop for loop in loops_on(way) if loop in loops_on(found[failed.step])]
        at = indexes(failed.scope)[: len(shared)]
    start = scope_of(at)
    if (
        not way
        or any(body == ASIDE for _, body in way)
        or not any(address.step == id and is_within(address.scope, start) for address in past.entries)
    ):
        raise refusal(f"--from needs a step that the run had reached, and {path} is none")
    if not lies_in(past.extent, way, start):
        raise refusal(f"{path} lies outside the parked work that this redrive finishes")
    order = {id: number for number, id in enumerate(found)}

    def is_anew(address: Address) -> bool:
        other, where = found[address.step], indexes(address.scope)
        is_round = len(where) > len(loops_on(other))  # a record of a loop about one of its rounds: its `until`
        depth = 0
        for (mine, body), (theirs, their_body) in zip(way, other, strict=False):
            if mine is not theirs:
                return order[theirs.id] > order[mine.id]
            if body is None:
                return True
            if their_body is None and not is_round:
                return False
            if isinstance(mine, ForEach | Repeat) and body == 0 and their_body != ASIDE:
                if depth < len(at) and where[depth] != at[depth]:
                    return where[depth] > at[depth] and (isinstance(mine, Repeat) or mine.concurrency == 1)
                depth += 1
            elif isinstance(mine, Parallel) and body != their_body:
                return False
        return True

    return is_anew


def readers_of(workflow: Workflow, names: set[str]) -> frozenset[str]:
    """These names, and the ids of the steps whose outputs are computed from them."""
    found, steps = set(names), list(descend(workflow.steps))
    while found:
        more = {
            step.id
            for step in steps
            if step.id not in found
            and not isinstance(step, Effect)
            and (
                any(inner.id in found for body in step.bodies() for inner in body)
                or any(work is not None and not found.isdisjoint(work.names) for work in work_of(step))
            )
        }
        more |= {"previous" for step in steps if isinstance(step, Repeat) and step.id in found} - found
        for loop in steps:
            if isinstance(loop, ForEach) and not found.isdisjoint(loop.items.names):
                more |= {"item", loop.alias or "item"} - found
        if not more:
            break
        found |= more
    return frozenset(found)


def reader_of_output(workflow: Workflow, id: str, scope: Scope, output_is_read: bool) -> str | None:
    """Names a reader of this step's output, direct or through an enclosing step, or returns None.

    `output_is_read` says that something reads the run's own output. Only `scope` runs.
    """
    way, names = ways(workflow)[id], {id}
    for (outer, body), (inner, _) in reversed(list(pairwise(way))):
        if inner.id not in names or body is None or body == ASIDE or outer.bodies()[body][-1] is not inner:
            break
        names |= {outer.id, "previous"} if isinstance(outer, Repeat) else {outer.id}
    is_whole = scope.step is None
    for step in descend(workflow.steps, workflow.finalize):
        inside = lies_in(scope, ways(workflow)[step.id], scope.indexes)
        read = {name for template in expressions_of(step) if template for name in template.names}
        if inside and not names.isdisjoint(read | data_read(step.finalize)):
            return step.id
    if workflow.output is not None:
        return "the workflow's `output`" if is_whole and not names.isdisjoint(workflow.output.names) else None
    return "its caller" if is_whole and output_is_read and workflow.steps[-1].id in names else None


def moved_scope(old: Workflow, new: Workflow, scope: Scope) -> Scope:
    """Where a parked scope lies in the current definition."""
    if scope.step is None or old is new:
        return scope
    matched = counterparts(old, new)

    def frames(way: Way, rename: Callable[[Step], Step | None]) -> list[Step | None]:
        return [
            rename(step)
            for step, body in way
            if (isinstance(step, ForEach | Repeat | WaitFor) and body == 0) or (isinstance(step, Try) and body == 1)
        ]

    was, step = ways(old)[scope.step], matched.get(scope.step)
    if step is not None and frames(was, lambda step: matched.get(step.id)) == frames(
        ways(new)[step.id], lambda step: step
    ):
        if scope.part is None or isinstance(step, ForEach):
            return Scope(step.id, scope.part, scope.indexes)
        for inner in descend(was[-1][0].bodies()[scope.part]):
            for outer, body in ways(new)[matched[inner.id].id] if inner.id in matched else ():
                if outer is step and body is not None and body != ASIDE:
                    return Scope(step.id, body, scope.indexes)
    raise refusal(
        f"The parked work was inside {scope.step}, which the current definition has moved or removed. Use --original"
    )


def still_to_run(workflow: Workflow, entries: Entries, scope: Scope, failed: Address | None) -> Iterator[str]:
    """The actions and calls that have no record yet, and are not behind a branch that was decided against."""
    around = loops_on(ways(workflow).get(failed.step, ())) if failed else []
    at = indexes(failed.scope) if failed else []
    for id, way in ways(workflow).items():
        if not isinstance(way[-1][0], Effect) or not is_main_step(workflow, way):
            continue
        loops = loops_on(way)
        known = [index for loop, outer, index in zip(loops, around, at, strict=False) if loop is outer]
        if lies_in(scope, way, scope_of(known)) and not _is_settled(way, entries, known):
            yield path_of(id, scope_of([*known, *"*" * (len(loops) - len(known))]))


def _is_settled(way: Way, entries: Entries, known: list[int]) -> bool:
    for depth, (step, body) in enumerate(way):
        if (loops := len(loops_on(way[:depth]))) > len(known):
            return False
        at = WORKFLOW.inner(step.id, scope_of(known[:loops]))
        started, ended, cursor = entries.at(at, STARTED), entries.at(at, ENDED), entries.at(at, CURSOR)
        branch, matched, caught = entries.at(at, BRANCH), entries.at(at, route(body)), entries.at(at, TRY_HALT)
        passed_by = (branch and branch.value == (body == 1)) or (matched and not matched.value)
        if ended or passed_by or (isinstance(step, Try) and body is not None and bool(caught) != (body == 1)):
            return True
        if cursor and started and loops == len(known):  # a loop that the failure is not in
            return isinstance(step, Repeat) or cursor.reach >= len(started.items)
    return False
