"""The checks before an attempt: its host's rate limit and circuit breaker. It also counts the attempt's cost."""

import hashlib
from collections.abc import Callable
from functools import lru_cache

from mendflow.api import views
from mendflow.base.errors import Failure
from mendflow.base.values import Json
from mendflow.definition.builtins import BUILTINS, FUNCTION
from mendflow.definition.settings import HostSettings, Settings
from mendflow.definition.tree import Action, Effect, Workflow, descend
from mendflow.engine.core import Core
from mendflow.engine.incidents import conditions, error_workflows
from mendflow.engine.limits import rates
from mendflow.engine.transaction import Tx
from mendflow.engine.views.viewer import moment
from mendflow.store.database import Db
from mendflow.store.locking import need, sharing
from mendflow.store.queries import breakers, timers, usage
from mendflow.store.queries.breakers import BreakerRow
from mendflow.store.queries.runs import RunRow
from mendflow.store.queries.timers import Timer

BREAKER_TIMER = "breaker"
FAILURES_TO_OPEN = 5
PROBE_EVERY = 60
OVERDUE_AFTER = 300
_LONGEST_NAME = 300
_NEAR = 0.5  # seconds; a turn this near is granted, since the run stays in memory until then
ENDPOINT = "nexus "  # begins the name of a Nexus endpoint's breaker
_SCHEMES = (("https", 443), ("http", 80))


def entry(settings: Settings, address: str) -> str | None:
    """The most specific key of `hosts` that matches `host` or `host:port`."""
    host, _, port = address.rpartition(":")
    if port.isdigit():
        names = [*(f"{scheme}://{address}" for scheme, _ in _SCHEMES), address, host]
    else:
        names = [f"{prefix}{address}:{port}" for scheme, port in _SCHEMES for prefix in (f"{scheme}://", "")]
    return next((name for name in (*names, address) if name in settings.hosts), None)


def guarding(settings: Settings, workflow: Workflow) -> list[str]:
    """The hosts with a breaker that a workflow may call."""
    return [name for name, host in settings.hosts.items() if host.breaker] if _calls_out(workflow) else []


@lru_cache(maxsize=1024)
def _calls_out(workflow: Workflow) -> bool:
    steps = descend(workflow.steps)
    return any(isinstance(step, Action) and BUILTINS.get(step.action, FUNCTION).has_breaker for step in steps)


@lru_cache(maxsize=1024)
def _cleanup_steps(workflow: Workflow) -> frozenset[str]:
    steps = list(workflow.every_step())
    lists = [step.finalize for step in steps] + [step.undo for step in steps if isinstance(step, Effect)]
    return frozenset(step.id for step in descend(workflow.finalize, *lists, asides=True))


def _of_endpoint(core: Core, step: Action, params: Json) -> str:
    """The name of the breaker of the Nexus endpoint that the step calls, or "". Each endpoint has its own."""
    endpoint = params.get("endpoint") if step.action == "nexus" and isinstance(params, dict) else None
    if not isinstance(endpoint, str) or not endpoint.isprintable() or not core.actions.destination(step, params):
        return ""
    from mendflow.actions.nexus.protocol import without_login

    shown = core.vault.mask_text(whole := without_login(endpoint))[:_LONGEST_NAME]
    return ENDPOINT + (whole if shown == whole else f"{shown} {hashlib.sha256(whole.encode()).hexdigest()[:8]}")


class AttemptGate:
    """Applies a host's rate limit and circuit breaker to one step's attempts, and counts their cost."""

    def __init__(
        self,
        core: Core,
        row: RunRow,
        workflow: Workflow,
        stage: Callable[[Callable[[Tx], object]], None],
        step: Action,
        params: Json,
    ) -> None:
        settings = core.catalog.settings
        address = core.actions.destination(step, params) if settings.hosts else None
        self._name = (address and entry(settings, address)) or ""
        self._host = settings.hosts.get(self._name) or HostSettings()
        self._cost = 0 if settings.limits.monthly_cost is None else step.cost
        self._breaker = self._name if self._host.breaker else _of_endpoint(core, step, params)
        self._heeds_breaker = self._breaker and step.id not in _cleanup_steps(workflow)
        self._core, self._row, self._stage = core, row, stage
        self._turn: float | None = None

    @property
    def is_needed(self) -> bool:
        """Whether the step has a rate limit, a breaker or a cost to count."""
        return bool(self._cost or self._host.rate or self._breaker)

    async def admit(self) -> float | None:
        """Returns None if the attempt may start now, and otherwise the time at which to ask again."""
        core = self._core
        if self._turn is None:
            if self._heeds_breaker and (again := await self._wait_for_breaker()) is not None:
                return again
            if self._host.rate:
                at, granted = await core.transact(self._take_turn, sharing=(f"rate {self._name}",))
                if not granted:
                    return at
                self._turn = at
        if self._turn is not None and self._turn > core.now():
            return self._turn
        self._turn = None
        if self._cost:
            self._stage(self._spend)
        return None

    def report(self, error: Failure | None) -> None:
        """Counts an attempt's outcome. A retryable error counts against the breaker, and anything else closes it."""
        if self._breaker:
            self._stage(self._count_failure if error is not None and error.retryable else self._close)

    async def _wait_for_breaker(self) -> float | None:
        core = self._core
        breaker = await core.store.read(lambda db: breakers.get(db, core.project, self._breaker))
        if breaker is None or breaker.opened_at is None:
            return None
        if (now := core.now()) < breaker.probe_at:
            return _ask_again(breaker, now)
        return await core.transact(self._probe, sharing=(f"breaker {self._breaker}",))

    def _probe(self, tx: Tx) -> float | None:
        breaker = breakers.get(tx.db, tx.core.project, self._breaker)
        if breaker is None or breaker.opened_at is None:
            return None
        if tx.now < breaker.probe_at:
            return _ask_again(breaker, tx.now)
        breaker.probe_at, breaker.probing_since = tx.now + PROBE_EVERY, tx.now
        breakers.save(tx.db, breaker)
        return None

    def _take_turn(self, tx: Tx) -> tuple[float, bool]:
        """Returns the time of a turn and True, or the time to ask again and False. Waiting runs ask a turn apart."""
        db, project, gap = tx.db, tx.core.project, 1 / float(self._host.rate or 1)
        host, run = self._name, self._row.id
        rate = usage.lock_host_rate(db, project, host)
        turn = max(tx.now, rate.used_until)
        if turn <= tx.now + _NEAR:
            usage.save_host_rate(db, project, host, rate._replace(used_until=turn + gap))
            usage.drop_place(db, project, host, run)
            return turn, True
        place = usage.place(db, project, host, run)
        if place <= tx.now:
            place = max(turn - _NEAR / 2, rate.line_until)
            usage.save_host_rate(db, project, host, rate._replace(line_until=place + gap))
            usage.put_place(db, project, host, run, place)
        return place, False

    def _spend(self, tx: Tx) -> None:
        with sharing(tx.db):  # it only adds to this process's part of the sum
            rates.spend(tx.db, tx.core.project, self._cost, tx.now)

    def _count_failure(self, tx: Tx) -> None:
        with sharing(tx.db, f"breaker {self._breaker}"):
            breaker = breakers.get(tx.db, tx.core.project, self._breaker) or BreakerRow(tx.core.project, self._breaker)
            breaker.failures += 1
            breaker.workflow, breaker.probing_since = self._row.workflow, None
            if breaker.opened_at is None and breaker.failures >= FAILURES_TO_OPEN:
                breaker.opened_at, breaker.probe_at = tx.now, tx.now + PROBE_EVERY
                tx.set_timer(BREAKER_TIMER, self._breaker, tx.now + OVERDUE_AFTER)
            breakers.save(tx.db, breaker)

    def _close(self, tx: Tx) -> None:
        with sharing(tx.db, f"breaker {self._breaker}"):
            if breakers.get(tx.db, tx.core.project, self._breaker) is not None:
                close(tx, self._breaker, self._row.root_run)


def close(tx: Tx, host: str, root_run: str | None) -> None:
    """Closes a host's breaker, and resolves its incident."""
    breakers.forget(tx.db, tx.core.project, host)
    timers.cancel(tx.db, tx.core.project, BREAKER_TIMER, host)
    conditions.clear(tx, f"breaker {host}", root_run)


def _ask_again(breaker: BreakerRow, now: float) -> float:
    """When to look at an open breaker again. While a probe is out it backs off, so a quick success is seen soon."""
    if breaker.probing_since is None:
        return breaker.probe_at
    return min(now + max(now - breaker.probing_since, _NEAR), breaker.probe_at)


def still_open(tx: Tx, timer: Timer) -> None:
    """Handles a breaker's timer: opens an `overdue` incident if the breaker is still open."""
    need(tx.db, f"breaker {timer.subject}")
    breaker = breakers.get(tx.db, timer.project, timer.subject)
    if timers.take(tx.db, timer) and breaker is not None and breaker.opened_at is not None:
        message = f"The circuit breaker of {breaker.host} has been open for {OVERDUE_AFTER // 60} minutes; calls wait"
        error = Failure("CircuitOpenError", message, "server", details={"host": breaker.host})
        conditions.sound(
            tx, f"breaker {breaker.host}", error_workflows.about(tx.core, "overdue", breaker.workflow, error)
        )


def report(core: Core, db: Db) -> list[views.Breaker]:
    """The state of each configured breaker, and of each failing Nexus endpoint's."""
    rows = breakers.every(db, core.project)
    guarded = [name for name, host in core.catalog.settings.hosts.items() if host.breaker]
    guarded += [name for name in rows if name.startswith(ENDPOINT)]  # these have a row only while they fail
    return [_view(rows.get(name) or BreakerRow(core.project, name), core.now()) for name in guarded]


def _view(row: BreakerRow, now: float) -> views.Breaker:
    if row.opened_at is None:
        return views.Breaker(row.host, "closed", row.failures, None, None)
    view = views.Breaker(row.host, "open", row.failures, moment(row.opened_at), moment(row.probe_at))
    view.probe = "under_way" if row.is_probing(now) else "later" if now < row.probe_at else "next_call"
    return view
