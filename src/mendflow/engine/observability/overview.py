"""Each workflow's state at a glance."""

from collections import Counter

from mendflow.api import views
from mendflow.definition.broken import stand_in
from mendflow.engine.transaction import TxCore
from mendflow.store.database import Db
from mendflow.store.queries import flags, incidents, runs


def workflows(core: TxCore, db: Db, ids: list[str] | None = None) -> list[views.Workflow]:
    """The project's workflows, or those with the given ids, whether or not their files still exist."""
    raised = flags.raised(db, core.project, core.now())
    broken: Counter[str] = Counter()
    for id, _, count in incidents.open_counts(db, core.project):
        broken[id] += count
    found = []
    for id in ids or core.catalog.workflows:
        workflow = core.catalog.current(id) or stand_in(id, [], core.catalog.settings, is_assigned=False)
        last = next(iter(runs.newest(db, core.project, workflow=id, limit=1)), None)
        kinds = {
            "webhook": workflow.webhooks,
            "schedule": workflow.schedules,
            "error": workflow.error_trigger,
            "nexus": workflow.nexus_triggers,
        }
        found.append(
            views.Workflow(
                id=id,
                name=workflow.name,
                triggers=[kind for kind, triggers in kinds.items() if triggers],
                enabled=workflow.enabled,
                paused=flags.paused(id) in raised,
                open_incidents=broken[id],
                last_run=last.id if last else None,
                last_status=last.status if last else None,  # type: ignore[arg-type]
            )
        )
    return found
