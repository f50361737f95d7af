"""Debounce: the starts that have one key are one run, which begins when they have stopped for a while."""

from collections.abc import Mapping

from mendflow.base.values import Json
from mendflow.definition.tree import Workflow
from mendflow.engine import labels
from mendflow.engine.limits import run_keys
from mendflow.engine.transaction import Tx, TxCore
from mendflow.store.locking import gate, need
from mendflow.store.packing import is_confidential
from mendflow.store.queries import bursts, flags
from mendflow.store.queries.runs import RunRow


def mark(core: TxCore, workflow: Workflow, row: RunRow, input: Json) -> None:
    """Gives a new run's row its debounce key, or refuses the start if it has none."""
    assert workflow.debounce is not None
    key = run_keys.require(core.vault, workflow, workflow.debounce, input)
    # Starts join only their like: a development run must not replace a real input, nor an open run show a
    # confidential one, nor a run lose its error workflow because a handler called it first, or its variables because
    # a process that lacks them called it last.
    kind = (row.is_dev, is_confidential(row.id), row.error_handler_for is None, *workflow.source.get("environment", ()))
    # The expression counts too: after an edit of it, customer 7 must not replace order 7.
    row.burst = run_keys.digest(workflow, workflow.debounce.key.source, key, *kind)
    row.debounce_key = run_keys.shown(core.vault, row.id, workflow, workflow.debounce, input, key)


def join(tx: Tx, workflow: Workflow, start: RunRow, given: Mapping[str, Json]) -> RunRow | None:
    """Joins a start to the run of its burst, and returns that. If there is none, the start gets its time to begin."""
    assert workflow.debounce is not None and start.burst is not None
    period, longest = workflow.debounce.period, workflow.debounce.max
    need(tx.db, gate(workflow.id))
    if workflow.key_limit is not None:
        tx.lines.workflow(workflow.id)  # first, as it may move the run that is read next
    run = bursts.open_run(tx.db, start.project, start.burst)
    begins_at = min(tx.now + period, (run or start).started_at + longest) if longest else tx.now + period
    if run is None:
        start.wake_at = begins_at
        return None
    if start.version not in tx.core.catalog.stored:
        tx.store_version(start.version)
    run.version, run.starts = start.version, run.starts + 1  # the input was checked against this version
    run.started_by = start.started_by  # whose input it has
    run.input = tx.pack(run.id, given["input"])
    run.request = None if given["request"] is None else tx.pack(run.id, given["request"])
    line = run.line
    if line is not None or workflow.key_limit is not None:
        tx.lines.give_key(run)
    leaves_line = run.turn is not None and (begins_at > tx.now or run.line != line)
    if leaves_line or run.turn is None:
        run.turn, run.wake_at = None, max(begins_at, run.wake_at or 0)
    if run.labels or workflow.labels:
        labels.renew(tx.core.vault, tx.db, run, workflow, given["input"], given["request"])
    bursts.save(tx.db, run)
    if leaves_line:
        tx.lines.call_next(run.workflow, str(line))
    if start.key is not None:
        bursts.keep_key(tx.db, run, start.key)
        if flags.joined(run.workflow) not in tx.flags:  # it outlasts `debounce`, as the key does
            flags.put(tx.db, run.project, flags.joined(run.workflow))
    tx.news.due = True
    tx.announce("run", run.id, run.workflow, run.status)
    return run
