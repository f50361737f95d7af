"""Notifications for a pattern over a workflow's runs. Each rule is judged per workflow, as a run of it ends."""

from mendflow.definition.settings import Rule
from mendflow.engine.notifications import events
from mendflow.engine.transaction import Tx
from mendflow.store.locking import outcomes, sharing
from mendflow.store.queries import notification_rules
from mendflow.store.queries.runs import RunRow

_PERIODS = 60  # the number of periods in a sliding window


def after_run(tx: Tx, row: RunRow) -> None:
    """Updates the rules that cover the run's workflow, and notifies for each that holds and is not in its cooldown."""
    every = tx.core.catalog.settings.notifications
    rules = dict.fromkeys(entry.rule for entry in every if entry.rule and entry.covers(row.workflow))
    for rule in rules:
        name = f"{rule.consecutive_failures} {rule.failure_rate} {rule.slow_run} {rule.window} {rule.cooldown}"
        name = f"{name} {row.workflow}"
        with sharing(tx.db, outcomes(row.workflow)):
            found = _judge(tx, rule, name, row)
            if found and notification_rules.begin_cooldown(tx.db, row.project, name, tx.now, rule.cooldown):
                event, title, count = found
                message = events.of_run(tx, event, title, row)
                message.count = count
                entries = [entry for entry in every if entry.rule == rule and entry.covers(row.workflow)]
                events.post(tx, entries, message)


def _judge(tx: Tx, rule: Rule, name: str, row: RunRow) -> tuple[str, str, int] | None:
    """The event, its title and its count, if the rule holds now."""
    failed = row.status == "failed"
    if rule.slow_run is not None:
        took = (row.ended_at or tx.now) - row.started_at
        return (
            ("SLOW_RUN", f"a run took {took:.1f}s, more than {rule.slow_run:g}s", 1) if took > rule.slow_run else None
        )
    if row.status in ("cancelled", "terminated"):
        return None
    if rule.consecutive_failures is not None:
        if not failed:
            notification_rules.end_streak(tx.db, row.project, name)
            return None
        streak = notification_rules.extend_streak(tx.db, row.project, name)
        holds = streak >= rule.consecutive_failures
        return ("CONSECUTIVE_FAILURES", f"{streak} runs failed in a row", streak) if holds else None
    period = int(tx.now * _PERIODS / rule.window)
    notification_rules.tally(tx.db, row.project, name, period, period - _PERIODS + 1, failed=failed)
    if not failed:
        return None
    runs, failures = notification_rules.tallied(tx.db, row.project, name)
    title = f"{failures} of {runs} runs failed within {rule.window:g}s"
    return ("FAILURE_RATE", title, failures) if failures / runs >= (rule.failure_rate or 0) else None
