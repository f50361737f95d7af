"""Concurrency by key. The runs with one key stand in a line, and only those whose turn has come are due.

Whoever frees a place calls the next run in the same transaction. So nothing ever searches the waiting runs, and
neither their number nor the number of keys adds to the cost of a run.
"""

from collections.abc import Iterable

from mendflow.base.errors import Failed
from mendflow.base.values import encode
from mendflow.definition.compile import fingerprint
from mendflow.definition.tree import KeyLimit, Workflow
from mendflow.engine.definitions.catalog import Catalog
from mendflow.engine.limits import run_keys
from mendflow.secrets import Vault
from mendflow.store.database import Db
from mendflow.store.locking import PROJECT, gate, need
from mendflow.store.queries import queues, runs, turns
from mendflow.store.queries.runs import RunRow
from mendflow.store.queries.turns import AWAY, CALLED, PARKED, RECALLED, RETURNING, RUNNING, WAITING
from mendflow.store.unpacking import Unpacker


def keyed(catalog: Catalog, id: str) -> Workflow | None:
    """The workflow, if it has a concurrency key. All servers go by the newest release, so that they agree."""
    newest = catalog.newest if catalog.keeps_last_good else None
    workflow = (newest and newest.workflows.get(id)) or catalog.current(id)
    return workflow if workflow is not None and workflow.key_limit is not None else None


def rule_of(workflow: Workflow | None) -> str | None:
    """A fingerprint of all that decides which line a run is in, and when its turn comes."""
    if workflow is None or (rule := workflow.key_limit) is None:
        return None
    variables = dict(workflow.vars) if "vars" in rule.key.names else None
    return fingerprint(encode([rule.key.source, rule.limit, rule.sequential, variables]))


class Lines:
    """A project's lines, within one transaction."""

    def __init__(self, db: Db, project: str, catalog: Catalog, vault: Vault, now: float) -> None:
        self._db, self._project, self._catalog, self._vault, self._now = db, project, catalog, vault, now
        self._workflows: dict[str, Workflow | None] = {}

    def workflow(self, id: str) -> Workflow | None:
        """The workflow, if it has lines. They are first formed anew if its key or its limit has changed."""
        if id not in self._workflows:
            workflow = self._workflows[id] = keyed(self._catalog, id)
            if (rule := rule_of(workflow)) != turns.rules(self._db, self._project).get(id):
                need(self._db, PROJECT)
                turns.set_rule(self._db, self._project, id, rule)
                self._form_anew(id, workflow)
            if workflow is not None:
                need(self._db, gate(id))
        return self._workflows[id]

    def give_key(self, row: RunRow) -> None:
        """Sets the row's line from its input. The runs whose key cannot be computed share one line."""
        row.line = row.concurrency_key = None
        if (workflow := self.workflow(row.workflow)) is None:
            return
        rule, input = _rule(workflow), Unpacker(self._vault, self._db).unpack(row.input)
        try:
            key = run_keys.compute(workflow, rule, input)
        except Failed:
            key = ""
        row.line = run_keys.digest(workflow, key)
        row.concurrency_key = run_keys.shown(self._vault, row.id, workflow, rule, input, key)

    def arrive(self, row: RunRow) -> None:
        """Puts a stored run last in its line. One that is not due yet takes its place when it is."""
        if row.line is None or row.wake_at is None or row.wake_at > self._now or row.stage < queues.BEGUN:
            return
        # Runs that were put off, as by `debounce`, are claimed in any order, so the earlier ones go in first.
        is_late = row.wake_at > row.started_at and _waiting(row) == WAITING
        earlier = turns.due_outside(self._db, self._project, row.workflow, row.line, row.wake_at) if is_late else []
        for id in earlier:
            turns.append(self._db, self._project, row.line, id, WAITING)
        if row.id not in earlier:
            turns.append(self._db, self._project, row.line, row.id, _waiting(row))
        self.call_next(row.workflow, row.line)

    def line_up_all(self) -> None:
        """Gives their places now to the runs that were put off, so that none is overtaken while it is held."""
        found = turns.put_off(self._db, self._project)
        for id, _, line in found:
            turns.append(self._db, self._project, line, id, WAITING)
        for workflow_id, line in {(workflow_id, line) for _, workflow_id, line in found}:
            self.call_next(workflow_id, line)

    def may_run(self, id: str, workflow_id: str) -> bool:
        """Whether a due run may be claimed. If so it takes a place, and if not it waits until it is called."""
        if (workflow := self.workflow(workflow_id)) is None or (row := self._row(id)).ended_at is not None:
            return True
        if row.line is None:  # a process that did not know of the key has stored it
            self.give_key(row)
            turns.set_key(self._db, id, row.line, row.concurrency_key)
        if row.turn in (None, AWAY) and row.stage >= queues.BEGUN:
            self.arrive(row)
            row = self._row(id)
        has_turn = row.turn in (RUNNING, RECALLED) or row.stage < queues.BEGUN
        if row.turn == CALLED and not has_turn:  # a redrive or a woken run may have come between
            line, rule = str(row.line), _rule(workflow)
            has_turn = turns.places_taken(self._db, self._project, line)[0] < rule.limit and self._is_open(line, rule)
        if has_turn:
            turns.put(self._db, id, RUNNING)
        else:
            turns.send_back(self._db, id, RETURNING if row.turn == RETURNING else WAITING)
        return has_turn

    def review(self, ids: Iterable[str]) -> bool:
        """Frees the places of runs that have ended or been released, and notes whether they have parked work.

        Returns whether any of them is in a line.
        """
        changed = set()
        for id in ids:
            if turns.line_of(self._db, id) is None or (workflow := self.workflow(self._row(id).workflow)) is None:
                continue
            row = self._row(id)
            if row.ended_at is not None:
                turns.put(self._db, id, self._turn_after_end(workflow, id))
            elif row.turn == RUNNING and row.status != "running":
                turns.put(self._db, id, AWAY)
            changed.add((row.workflow, str(row.line)))
        for workflow_id, line in changed:
            self.call_next(workflow_id, line)
        return bool(changed)

    def call_next(self, workflow_id: str, line: str) -> None:
        """Gives a line's free places to the runs that wait. They queue behind the runs of other keys that are due."""
        if (workflow := self.workflow(workflow_id)) is None:
            return
        rule, (taken, called) = _rule(workflow), turns.places_taken(self._db, self._project, line)
        taken += self._call(line, RETURNING, RECALLED, rule.limit - taken)
        if (free := rule.limit - taken - called) > 0 and self._is_open(line, rule):
            self._call(line, WAITING, CALLED, free)

    def _call(self, line: str, turn: int, next_turn: int, most: int) -> int:
        found = turns.first(self._db, self._project, line, turn, most) if most > 0 else []
        for id, stage in found:
            turns.make_due(self._db, id, stage, next_turn, self._now)
        return len(found)

    def _is_open(self, line: str, rule: KeyLimit) -> bool:
        """Whether new runs may begin. Under `sequential` a run keeps its turn while it waits, as parked work does."""
        return not (rule.sequential and any(turns.first(self._db, self._project, line, t) for t in (AWAY, PARKED)))

    def _turn_after_end(self, workflow: Workflow, id: str) -> int | None:
        return PARKED if _rule(workflow).sequential and turns.has_parked(self._db, id) else None

    def _row(self, id: str) -> RunRow:
        row = runs.get(self._db, id)
        assert row is not None
        return row

    def _form_anew(self, id: str, workflow: Workflow | None) -> None:
        """Sorts the runs into lines by the present key, in the order of their arrival. With no key they just queue."""
        db, lines = self._db, dict[str, None]()
        rows = sorted(map(self._row, turns.of_workflow(db, self._project, id)), key=lambda r: (r.started_at, r.id))
        for row in rows:
            turns.put(db, row.id, None)
        for row in rows:
            self.give_key(row)
            turns.set_key(db, row.id, row.line, row.concurrency_key)
            is_due = row.wake_at is not None and row.wake_at <= self._now and row.stage >= queues.BEGUN
            if workflow is None or row.line is None:
                if row.turn in (WAITING, RETURNING):
                    turns.make_due(db, row.id, row.stage, None, min(row.started_at, self._now))
                continue
            lines[row.line] = None
            if row.ended_at is not None:
                turns.put(db, row.id, self._turn_after_end(workflow, row.id))
            elif row.status == "running":
                turns.put(db, row.id, RUNNING)
            elif row.asked is None and (is_due or row.turn in (WAITING, CALLED, RETURNING, RECALLED)):
                turns.append(db, self._project, row.line, row.id, _waiting(row))
            elif row.fence > 0:
                turns.put(db, row.id, AWAY)
        for line in lines:
            self.call_next(id, line)


def _waiting(row: RunRow) -> int:
    """The turn in which a run waits. Continued work goes before new runs and parked work, or it would never end."""
    return RETURNING if row.fence > 0 or row.awaited or row.redrive_of is not None else WAITING


def _rule(workflow: Workflow) -> KeyLimit:
    assert workflow.key_limit is not None
    return workflow.key_limit
