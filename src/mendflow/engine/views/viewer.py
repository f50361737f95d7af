"""Turns rows and journals into what people and programs see."""

import hashlib
from collections.abc import Callable, Iterable
from operator import attrgetter
from typing import Any

import msgspec

from mendflow.api import views
from mendflow.base.errors import Failure
from mendflow.base.values import Json, decoder, encode
from mendflow.definition.layout import ASIDE, ways
from mendflow.definition.tree import Effect, Workflow
from mendflow.engine import labels
from mendflow.engine.incidents import doubt_lists
from mendflow.engine.runs import journals
from mendflow.engine.transaction import Tx, TxCore
from mendflow.engine.views import confidential, excerpts, queueing
from mendflow.engine.views.steps import add_steps
from mendflow.engine.views.steps import moment as moment
from mendflow.interpreter import undo
from mendflow.journal import codec
from mendflow.journal.address import Address
from mendflow.journal.directives import HANDLED
from mendflow.journal.entries import Entries
from mendflow.journal.fields import Field
from mendflow.journal.records import Attempt, Decision, Outcome, Record
from mendflow.journal.scopes import ScopeRecords
from mendflow.secrets import Masker
from mendflow.store.database import Db
from mendflow.store.packing import is_in_clear, lies_apart, unseal
from mendflow.store.queries import incidents, journal, messages, runs, timers, triage
from mendflow.store.queries.incidents import IncidentRow
from mendflow.store.queries.runs import RunRow
from mendflow.store.unpacking import WaryUnpacker

_decode_failure = decoder(Failure).decode
MOST_REPEATED = 10_000_000  # bytes
_TREND_HOURS = 24
_STEPS_PER_LOOK = 1000
_UNREAD_SHOWN = 20
_STOPPING: dict[str | None, Any] = {"cancel": "cancelling", "abandon": "cancelling", "terminate": "terminating"}
_USERS_DATA = ("input", "output", "message", "details", "stack", "edits", "name", "body", "awaited_messages")


class JustEnded(msgspec.Struct):
    """A run that this process saw from its start to its end, and whose whole journal is one scope."""

    input: Json
    outcome: Outcome
    records: ScopeRecords
    transaction: Tx
    all_clear: bool


def run_url(core: TxCore, id: str) -> str | None:
    """The run's page in the console, or None without a `public_url`."""
    base = core.catalog.settings.public_url
    return base and f"{base.rstrip('/')}/runs/{id}"


def masked(core: TxCore, failure: Failure) -> Failure:
    """The failure with every secret masked, including former ones."""
    masker = core.vault.for_showing()
    return failure.masked(masker.mask) if masker.sensitive(encode(failure)) else failure


def failure(core: TxCore, db: Db, packed: bytes | None, run: str | None = None, workflow: str = "") -> Failure | None:
    """A stored error, as anybody may see it."""
    found: Failure | None = core.unpacker(db).unpack(packed, _decode_failure)
    return found and (confidential.failure(found) if core.is_confidential(run, workflow) else masked(core, found))


def incident(core: TxCore, row: IncidentRow, cause: Failure | None = None) -> views.Incident:
    """The view of an incident, with its error masked. `cause` is that masked error, if the caller has it."""
    cause = cause or masked(core, _decode_failure(unseal(core.vault, row.error)))
    hidden = row.kind in ("failed", "incomplete") and core.is_confidential(row.run, row.workflow)
    doubts = doubt_lists.shown(row.in_doubt, core.now())
    return views.Incident(
        id=row.id,
        kind=row.kind,  # type: ignore[arg-type]
        state=row.state,  # type: ignore[arg-type]
        group=row.grp,
        workflow=row.workflow,
        run=row.run,
        step=row.step,
        path=row.path,
        error=views.Error.of(confidential.failure(cause) if hidden else cause),
        in_doubt=[each.path for each in doubts if each.answer is None],
        doubts=doubts,
        undo_failed=row.closed_at is None and undo.has_failed(cause),
        created_at=moment(row.created_at),
        retry_at=moment(row.retry_at) if row.retry_at else None,
        closed_at=moment(row.closed_at) if row.closed_at else None,
        resolution=row.resolution,  # type: ignore[arg-type]
        busy_with=row.busy,
        labels=incident_labels(core, row),
        revision=revision(row),
    )


def revision(row: IncidentRow) -> str:
    """A hash of all that a person's decision about an incident rests on."""
    state = encode([row.kind, row.run, row.in_doubt, row.busy, row.resolution])
    return hashlib.sha256(b"".join((state, row.error, row.detail or b""))).hexdigest()[:16]


def incident_labels(core: TxCore, row: IncidentRow) -> labels.Labels:
    """An incident's labels. A secret may have been set, or the workflow made confidential, since it was opened."""
    if row.labels is None or core.is_confidential(row.run, row.workflow):
        return {}
    return labels.masked(core.vault, row.labels.encode())


def group(core: TxCore, db: Db, count: int, first_at: float, row: IncidentRow) -> views.Group:
    """The view of an incident group, from its size, its first time and its latest incident."""
    latest = incident(core, row)
    cause = latest.error
    return views.Group(
        row.grp,
        count,
        row.kind,
        row.workflow,
        row.step,
        cause.type,
        cause.message,
        moment(first_at),
        latest.created_at,
        row.id,
        triage_of(core, db, row.grp),
    )


def triage_of(core: TxCore, db: Db, group: str) -> views.Triage:
    """Who has taken the group, its note and its mute. A mute that is over is not shown, even before its timer fires."""
    if (row := triage.get(db, core.project, group)) is None:
        return views.Triage()
    shown = views.Triage(taken_by=row.taken_by, noted_by=row.noted_by)
    shown.taken_at, shown.noted_at = (None if at is None else moment(at) for at in (row.taken_at, row.noted_at))
    shown.note = core.vault.mask(core.unpacker(db).unpack(row.note))
    if (timer := timers.get(db, core.project, triage.MUTE_TIMER, group)) is not None and core.now() < timer.due:
        shown.muted_by, shown.muted_until, shown.muted_failures = row.muted_by, moment(timer.due), row.muted_failures
    return shown


def with_trend(core: TxCore, db: Db, group: views.Group, *, closed_too: bool) -> views.GroupWithTrend:
    """Adds the group's number of new incidents in each of the last 24 hours."""
    since, trend = core.now() - _TREND_HOURS * 3600, [0] * _TREND_HOURS
    for at in incidents.times_since(db, core.project, group.group, since, closed_too=closed_too):
        trend[min(int(at - since) // 3600, _TREND_HOURS - 1)] += 1
    return views.GroupWithTrend(**msgspec.structs.asdict(group), trend=trend)


class Inputs:
    """The large inputs in one reply. Each parked item's redrive and handler has its run's whole input."""

    def __init__(self) -> None:
        self.shown: dict[bytes, Json] = {}  # by their packed form
        self._hashes: set[str] = set()
        self._repeated = 0

    def is_too_repetitive(self, sizes: dict[str, int]) -> bool:
        """Counts an input with parts of these sizes. True if it repeats some, and the reply has done so enough."""
        again = sum(size for hash, size in sizes.items() if hash in self._hashes)
        self._hashes.update(sizes)
        self._repeated += again
        return again > 0 and self._repeated > MOST_REPEATED


class Viewer:
    """Shows runs within one read. A large value that many of their steps or inputs hold is read only once.

    Viewers that are given the same `inputs` make one reply, which repeats large inputs only up to `MOST_REPEATED`. So
    do the handlers of a run.
    """

    def __init__(self, core: TxCore, db: Db, largest: int | None = None, inputs: Inputs | None = None) -> None:
        self._core, self._db = core, db
        sensitive = core.vault.for_showing().sensitive
        # an `Attempt`'s value is its logs, which are always shown
        self._unpacker = WaryUnpacker(core.vault, db, sensitive, largest, spared=Attempt)
        self._inputs, self._omits_repeats = inputs or Inputs(), inputs is not None

    def listed(self, row: RunRow) -> views.Run:
        """The view of a run for a list, without its steps and handlers."""
        return self._with_input(self._stored(row, row.errors > 0), row.input, omits_repeats=self._omits_repeats)

    def whole(self, row: RunRow, last_steps: int | None = None, *, is_handler: bool = False) -> views.Run:
        """The view of a run with its steps, handlers and redrives. `last_steps` limits it to about that many steps."""
        uncounted = row.ended_at is None and row.fence > 0  # the row's count is written when the run is released
        run = self._stored(row, row.errors > 0 or uncounted)
        add_steps(run, codec.scopes(self._unpacker.unpack_record, excerpts.rows(self._db, run, last_steps)))
        self._add_unread(row, run)
        self._with_input(run, row.input, omits_repeats=is_handler)
        handlers = (each for each in runs.handlers_of(self._db, row.id) if each.project == row.project)
        run.handlers = [self.whole(each, is_handler=True) for each in handlers]
        run.redrives = runs.redrives_of(self._db, row.id)
        return run

    def value(self, run: RunRow, step: Address, field: Field[Record]) -> Json:
        """The data in one record of a run, as anybody may see it. None if there is no such record."""
        record = journals.entries(self._unpacker, journal.one(self._db, run.id, *step.at(field))).at(step, field)
        if record is None or self._core.is_confidential(run.id, run.workflow):
            return None
        return masker.mask(record.value) if (masker := self._masker()) else record.value

    def _add_unread(self, row: RunRow, run: views.Run) -> None:
        may_have_some = row.wakes or row.redrive_of  # a message wakes its run, and a redrive inherits it
        run.unread_count = messages.count_untaken(self._db, row.id) if may_have_some else 0
        found = messages.untaken(self._db, row.id, _UNREAD_SHOWN) if run.unread_count else []
        unpack = self._unpacker.unpack
        run.unread_messages = [views.UnreadMessage(name, unpack(body), moment(at)) for name, body, at in found]

    def _stored(self, row: RunRow, any_errors: bool) -> views.Run:
        core, db, unpack = self._core, self._db, self._unpacker.unpack
        decisions = journals.of_kinds(self._unpacker, db, row.id, Decision) if any_errors else Entries()
        run = _run(core, row, None, unpack(row.output), unpack(row.error, _decode_failure), decisions.values())
        run.incidents = [incident(core, each) for each in incidents.of_run(db, row.id)]
        if row.line is not None or row.burst is not None:
            queueing.describe(core, db, row, run)
        return run

    def _masker(self) -> Masker | None:
        """The masker for what has been read so far, or None if nothing needs hiding."""
        return None if self._unpacker.all_clear else self._core.vault.for_showing(self._unpacker.held)

    def _with_input(self, run: views.Run, packed: bytes, *, omits_repeats: bool) -> views.Run:
        _hide_secrets(self._core, run, self._masker())
        if self._core.is_confidential(run.id, run.workflow):
            return run
        if omits_repeats and lies_apart(packed) and self._inputs.is_too_repetitive(self._unpacker.sizes_apart(packed)):
            return Viewer(self._core, self._db, largest=0)._with_input(run, packed, omits_repeats=False)
        if (input := self._inputs.shown.get(packed)) is None:
            input = self._unpacker.unpack(packed)
            input = masker.mask(input) if (masker := self._masker()) else input
            if lies_apart(packed):
                self._inputs.shown[packed] = input
        run.input = input
        return run


def outline(workflow: Workflow) -> list[views.Place]:
    """Every step of a workflow, with its kind and the step that contains it."""
    places, main = [], set(map(id, workflow.steps))
    for *above, (step, _) in ways(workflow).values():
        parent, body = above[-1] if above else (None, None if id(step) in main else ASIDE)
        has_undo = isinstance(step, Effect) and bool(step.undo)
        places.append(views.Place(step.id, step.kind, parent.id if parent else None, body == ASIDE, has_undo))
    return places


def just_ended(core: TxCore, row: RunRow, ended: JustEnded) -> views.Run:
    """The view of a run that has just ended here, built from memory without a query."""
    outcome, records, tx = ended.outcome, ended.records, ended.transaction
    run = _run(core, row, ended.input, outcome.value, outcome.error, records if row.errors else ())
    _from_memory(core, run, [records], ended.all_clear)
    if tx.incidents:
        errors = {each.id: error for each, error in tx.opened}
        own = [each for each in tx.incidents if row.id in (each.run, each.top)]
        run.incidents = [incident(core, each, errors.get(each.id)) for each in own]
        run.handlers = [just_accepted(core, *each) for each in tx.handlers if each[0].error_handler_for == row.id]
        run.handlers.sort(key=attrgetter("workflow"))
    return run


def just_accepted(core: TxCore, row: RunRow, input: Json) -> views.Run:
    """The view of a run that has just been stored and has taken no step."""
    return _from_memory(core, _run(core, row, input, None, None, ()), [], is_in_clear(row.input))


def _from_memory(core: TxCore, run: views.Run, scopes: list[ScopeRecords], all_clear: bool) -> views.Run:
    run.handlers, run.redrives, run.unread_messages, run.unread_count = [], [], [], 0
    add_steps(run, scopes)
    return _hide_secrets(core, run, None if all_clear else core.vault.for_showing())


def _run(
    core: TxCore, row: RunRow, input: Json, output: Json, failure: Failure | None, records: Iterable[Record]
) -> views.Run:
    return views.Run(
        id=row.id,
        project=core.catalog.name,
        workflow=row.workflow,
        version=row.version,
        status=row.status,  # type: ignore[arg-type]
        input=input,
        output=output,
        error=views.Error.of(failure) if failure else None,
        errors=_handled(records) if records else [],
        incidents=[],
        parent=row.parent,
        error_handler_for=row.error_handler_for,
        redrive_of=row.redrive_of,
        is_dev=bool(row.is_dev),
        started_by=row.started_by,
        labels=core.labels_of(row),
        started_at=moment(row.started_at),
        ended_at=None if row.ended_at is None else moment(row.ended_at),
        stopping=_STOPPING.get(row.asked) if row.ended_at is None else None,
    )


def _handled(records: Iterable[Record]) -> list[views.Error]:
    handled = [record for record in records if type(record) is Decision and record.directive in HANDLED]
    handled.sort(key=attrgetter("seq"))
    return [msgspec.structs.replace(views.Error.of(each.error), directive=each.directive.value) for each in handled]


def _hide_secrets(core: TxCore, run: views.Run, masker: Masker | None) -> views.Run:
    """Masks the user's data in a view. Other fields are left alone, so a short secret cannot garble an id."""
    if core.is_confidential(run.id, run.workflow):
        confidential.hide(run)
    if masker is None:
        return run
    steps = run.steps or []
    parts: list[object] = [
        steps[at : at + _STEPS_PER_LOOK] for at in range(_STEPS_PER_LOOK, len(steps), _STEPS_PER_LOOK)
    ]
    if parts:
        run.steps = steps[:_STEPS_PER_LOOK]
    for part in (run, *parts):
        if masker.sensitive(encode(part)):
            _hide(masker.mask, part)
    if parts:
        run.steps = steps
    return run


def _hide(mask: Callable[[Json], Json], view: object) -> None:
    if isinstance(view, list):
        for each in view:
            _hide(mask, each)
    elif isinstance(view, views.View):
        for name in view.__struct_fields__:
            value = getattr(view, name)
            if name not in _USERS_DATA:
                _hide(mask, value)
            elif value is not msgspec.UNSET:
                setattr(view, name, mask(value))
