"""A question that `--from` asks anew gets new links, so that an old mail cannot answer it."""

from collections.abc import Mapping

from mendflow.base.values import encode
from mendflow.definition.layout import ways
from mendflow.definition.tree import WaitFor, Workflow
from mendflow.engine.redrive.new_journal import Plan
from mendflow.interpreter.links import is_link, token_of
from mendflow.journal.address import Address
from mendflow.journal.entries import Fields
from mendflow.journal.fields import CARRY, STARTED
from mendflow.journal.records import Carry, Drawn, Started


def renew(plan: Plan, workflow: Workflow, anew: Mapping[Address, Fields]) -> None:
    """Drops the links that the steps in `anew` have sent, and notes them as ended. `workflow` is the old run's."""
    plan.old_waits = [at for at in anew if isinstance(ways(workflow).step(at.step), WaitFor)]
    entries = plan.entries
    links = {at: each.value for at, each in entries.items() if isinstance(each, Drawn) and is_link(each)}
    if not links:
        return
    records = [each for fields in anew.values() for each in fields.values()]
    resent = encode([each.value for each in records if isinstance(each, Started | Carry | Drawn)])
    # A step that is kept, or goes on under its idempotency key, must find the parameters that it had.
    kept = encode(
        [each.value for _, each in entries.each(STARTED)]
        + [each.value for _, each in entries.each(CARRY) if each.salt and not each.edited]
    )
    for at, link in links.items():
        token = token_of(str(link)).encode()
        if token in resent and token not in kept:
            del entries[at]
            plan.old_links.append(str(link))
