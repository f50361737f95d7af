"""What a redrive's preview says beyond its steps: which state of things it shows, and what is still in doubt."""

import hashlib

from mendflow.api import views
from mendflow.base.values import encode
from mendflow.definition.compile import is_computed
from mendflow.definition.layout import ways
from mendflow.definition.tree import Call, Workflow
from mendflow.engine.core import Core
from mendflow.engine.redrive import verifying
from mendflow.engine.redrive.history import Past
from mendflow.engine.redrive.refusals import refusal
from mendflow.journal.records import Doubt
from mendflow.store.queries.incidents import IncidentRow


def begin(core: Core, incident: IncidentRow, workflow: Workflow, rests_on: str | None) -> views.Preview:
    """An empty preview, whose id is a hash of the incident and the definitions. Refuses if `rests_on` differs."""
    state = [incident.id, incident.run, incident.in_doubt, bytes(incident.error).hex(), _versions(core, workflow)]
    id = hashlib.sha256(encode(state)).hexdigest()[:16]
    if rests_on not in (None, id):
        raise refusal(f"Incident {incident.id} or its workflow has changed since that preview; look at it again")
    return views.Preview(incident.id, workflow.id, [], [], [], id=id)


def _versions(core: Core, workflow: Workflow) -> list[str]:
    """The versions of the workflow and of all that it may call."""
    reached, project = [workflow], core.catalog.project
    for each in reached:
        for step in ways(each).steps():
            if isinstance(step, Call) and project is not None:
                name = step.workflow.source
                called = project.workflows.values() if is_computed(name) else [project.workflows.get(name)]
                reached += [other for other in called if other is not None and other not in reached]
    return [each.version for each in reached]


async def add_doubts(core: Core, preview: views.Preview, past: Past, risky: list[Doubt], *, original: bool) -> None:
    """Lists the actions that the redrive would have to settle first, by `verify` or with a person's answer."""
    asked = await verifying.verifiable(core, risky, original=original)
    with_verify = {(row.id, address) for row, request in asked for address in request.verify}
    for doubt, path in zip(risky, past.paths_of(risky), strict=True):
        (preview.to_verify if (doubt.run, doubt.address) in with_verify else preview.in_doubt).append(path)
