"""What a redrive's preview says beyond its steps: which state of things it shows, and what is still in doubt."""

import hashlib

from mendflow.api import views
from mendflow.base.values import encode
from mendflow.definition.tree import Workflow
from mendflow.engine.core import Core
from mendflow.engine.redrive import verifying
from mendflow.engine.redrive.history import Past
from mendflow.engine.redrive.refusals import refusal
from mendflow.journal.records import Doubt
from mendflow.store.queries.incidents import IncidentRow


def begin(core: Core, incident: IncidentRow, workflow: Workflow, rests_on: str | None) -> views.Preview:
    """An empty preview, whose id is a hash of the incident and the definitions. Refuses if `rests_on` differs."""
    versions = [each.version for each in core.catalog.with_callees(workflow)]
    state = [incident.id, incident.run, incident.in_doubt, bytes(incident.error).hex(), versions]
    id = hashlib.sha256(encode(state)).hexdigest()[:16]
    if rests_on not in (None, id):
        raise refusal(f"Incident {incident.id} or its workflow has changed since that preview; look at it again")
    return views.Preview(incident.id, workflow.id, [], [], [], id=id)


async def add_doubts(core: Core, preview: views.Preview, past: Past, risky: list[Doubt], *, original: bool) -> None:
    """Lists the actions that the redrive would have to settle first, by `verify` or with a person's answer."""
    asked = await verifying.verifiable(core, risky, original=original)
    with_verify = {(row.id, address) for row, request in asked for address in request.verify}
    for doubt, path in zip(risky, past.paths_of(risky), strict=True):
        (preview.to_verify if (doubt.run, doubt.address) in with_verify else preview.in_doubt).append(path)
