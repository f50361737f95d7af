"""Chooses the error workflows for an incident, and builds their input."""

import logging
from collections import defaultdict
from collections.abc import Awaitable, Callable
from functools import cache, partial

import msgspec

from mendflow.base import bulky
from mendflow.base.errors import Failure
from mendflow.base.values import Json
from mendflow.definition.project import Project
from mendflow.definition.tree import Workflow
from mendflow.engine.incidents import backlogs, payload
from mendflow.engine.incidents.lifecycle import IncidentDraft, shown
from mendflow.engine.runs import journals
from mendflow.engine.transaction import TxCore
from mendflow.journal.address import WORKFLOW, Address
from mendflow.journal.entries import Entries
from mendflow.journal.fields import HALT, PARKED
from mendflow.journal.records import Ended, Park
from mendflow.journal.scopes import ScopeRecords
from mendflow.store.database import Db
from mendflow.store.queries import journal, runs
from mendflow.store.queries.runs import RunRow

log = logging.getLogger("mendflow.engine")

_MOST_STEPS_READ = 16_000


class AtHand(msgspec.Struct):
    """A run whose whole journal is in memory, so that nothing has to be read for its handlers."""

    input: Json
    records: ScopeRecords


async def prepare(
    core: TxCore,
    row: RunRow,
    drafts: list[IncidentDraft],
    commit: Callable[[], Awaitable[object]] | None,
    at_hand: AtHand | None = None,
) -> None:
    """Fills in each draft's error workflows and their input. `commit` brings the run's journal up to date first."""
    for draft in drafts:
        draft.is_dev = bool(row.is_dev)
    if not drafts or row.error_handler_for is not None:
        return
    if row.workflow not in core.catalog.workflows:
        await core.catalog.follow_applications()
    if core.catalog.is_gone(row.version):
        _say_gone(core.catalog.name)
    if core.catalog.project and core.catalog.project.error_workflows:
        await core.catalog.inspect()  # a handler with a mistake in its Python must wait for the mended version
    project = core.catalog.holder(row.workflow)
    setting = await _setting(core, project, row)
    for draft in drafts:
        _address(core, project, draft, row.workflow, setting)
    if told := [draft for draft in drafts if draft.handlers or draft.watched or draft.backlog]:
        if commit is not None and at_hand is None:
            await commit()
        by_run: dict[str, list[IncidentDraft]] = defaultdict(list)
        for draft in told:
            by_run[str(draft.run)].append(draft)
        for run, its_drafts in by_run.items():
            await _describe(core, row, run, its_drafts, at_hand if run == row.id else None)


def _address(core: TxCore, project: Project | None, draft: IncidentDraft, top: str, setting: str) -> None:
    """Fills in who hears of an incident under the top-level workflow `top`, whose `error_workflow` is `setting`."""
    if project is not None:
        draft.handlers = _own_handlers(project, draft.workflow, draft.kind, top, setting)
        draft.watched = project.audience.is_watched(setting)
    if setting != "disabled":
        draft.backlog = backlogs.if_broken(core.catalog)


def _own_handlers(project: Project, workflow: str, kind: str, top: str, setting: str) -> list[Workflow]:
    handlers = project.audience.error_workflows(top, setting, kind)
    if workflow != top and setting != "disabled" and (child := project.workflows.get(workflow)):
        handlers += project.audience.error_workflows(child.id, child.error_workflow, kind)
    return list(dict.fromkeys(handlers))


@cache
def _say_gone(project: str) -> None:
    log.error("The project %s is gone, so its failed runs open incidents but start no error workflow", project)


def why_none(core: TxCore, row: RunRow) -> str:
    """Why a failed run started no error workflow, as the metrics name it."""
    if row.awaited:
        return "skipped_subflow_child"
    if row.error_handler_for is not None:
        return "skipped_recursion"
    return "skipped_unsupported" if core.catalog.is_gone(row.version) else "skipped_no_config"


def about(core: TxCore, kind: str, workflow: str, error: Failure, run: str | None = None) -> IncidentDraft:
    """Drafts an incident that no step caused, with its error workflows and their input. It reads no journal."""
    draft = IncidentDraft(kind, workflow, run, error)
    project = core.catalog.holder(workflow)
    current = project.workflows.get(workflow) if project else None
    # The project's error workflow also hears of a workflow that is gone.
    current = current or Workflow(id=workflow, version="", source={}, name=workflow, steps=())
    _address(core, project, draft, workflow, current.error_workflow)
    draft.payload = payload.of_error(core, payload.of_workflow(core, current, run), current, shown(core, draft), None)
    return draft


def hearing(core: TxCore, db: Db, failed: str, kind: str, top: str | None, origin: str | None) -> list[Workflow]:
    """The error workflows that would hear now of an earlier incident of the workflow `failed`.

    `top` is the incident's top-level run, and `origin` its project, if those are others.
    """
    if (project := core.catalog.holder(failed)) is None:
        return []
    if origin is not None:
        return project.audience.watching_elsewhere(origin, failed, kind)
    above = run.workflow if top and (run := runs.get(db, top)) else failed
    current = project.workflows.get(above)
    return _own_handlers(project, failed, kind, above, current.error_workflow if current else "inherit")


async def _setting(core: TxCore, project: Project | None, row: RunRow) -> str:
    """The workflow's `error_workflow` setting. The current one is preferred, as it names a handler that exists."""
    workflows = project.workflows if project else {}
    if (current := workflows.get(row.workflow)) is not None:
        return current.error_workflow
    setting = (await core.catalog.version(row.version)).error_workflow
    return setting if setting == "disabled" or setting in workflows else "inherit"


async def _describe(
    core: TxCore, ending: RunRow, run: str, drafts: list[IncidentDraft], at_hand: AtHand | None
) -> None:
    row = await core.store.read(lambda db: core.run(db, run)) if run != ending.id else ending
    workflow = await core.catalog.version(row.version)
    addresses = [_last_data_at(draft) for draft in drafts]

    def read(db: Db) -> tuple[Json, Entries]:
        recent = _recent(core, db, run, workflow)
        for address in addresses:
            recent |= {} if address in recent else journals.entries(core.unpacker(db), journal.one(db, run, *address))
        return core.unpacker(db).unpack(row.input), recent

    if at_hand is None:
        input, recent = await core.store.read(read)
    else:
        input, recent = at_hand.input, Entries.of(at_hand.records)
    hidden = core.is_confidential(run, row.workflow)
    about_run = partial(payload.of_run, core, row, workflow, recent=Entries() if hidden else recent)
    common = await bulky.aside(about_run, input) if bulky.held and not hidden else about_run(None if hidden else input)
    for draft, address in zip(drafts, addresses, strict=True):
        data = None if hidden else recent[address].value if address in recent else input
        data = common["input"] if data is input else data  # which is masked once for all
        draft.payload = payload.of_error(core, common, workflow, shown(core, draft), data)


def _recent(core: TxCore, db: Db, run: str, workflow: Workflow) -> Entries:
    """Reads enough recent records to fill `execution_logs`. It may take several reads, as not every step gives a
    line."""
    steps = payload.MOST_LOGS
    while True:
        found = journals.entries(journals.unpacker_for(core, db, workflow), journal.latest(db, run, steps))
        ended = [address for address, record in found.items() if isinstance(record, Ended)]
        if len(ended) < steps or steps >= _MOST_STEPS_READ:
            return found
        if (
            len(payload.logs(workflow, Entries({address: found[address] for address in ended if address.scope})))
            == payload.MOST_LOGS
        ):
            return found
        steps *= 4


def _last_data_at(draft: IncidentDraft) -> Address:
    park = draft.detail
    return park.address.at(PARKED) if isinstance(park, Park) else WORKFLOW.at(HALT)
