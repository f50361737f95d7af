"""Notices a workflow that was renamed in its file or its code, so that the keys of its starts follow it.

It counts as renamed if it has gone, and a new one differs from it only in its name. The store may never see
a release, as with an application's own workflows, so it keeps a digest of each workflow to compare with.
"""

import asyncio
import inspect
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress

from mendflow.actions.python import likeness
from mendflow.actions.python.named import Decorated
from mendflow.base.errors import Unavailable
from mendflow.base.values import encode
from mendflow.definition import broken
from mendflow.definition.compile import fingerprint
from mendflow.definition.tree import Workflow
from mendflow.engine.core import Core
from mendflow.engine.runs import start_keys
from mendflow.engine.transaction import Tx
from mendflow.store.queries import predecessors
from mendflow.store.queries.predecessors import Likeness

_NAMES = ("name", "description", "body")
_PATIENCE = 1  # seconds


async def notice(core: Core, *, again: bool = False) -> None:
    """Passes on the keys of renamed workflows, once for each version of the project.

    `again` is for edited Python, which is no part of a version.
    """
    catalog = core.catalog
    async with catalog.changing:
        if (project := catalog.project) is None or (project is core.compared and not again):
            return
        usable = [each for each in project.workflows.values() if not broken.is_stand_in(each)]
        own = {each.id: Likeness(each.version, steps) for each in usable if (steps := _steps(core, each)) is not None}
        present = project.workflows.keys() | defined_beside(core, (project.workflows[id] for id in own))

        def renamed(known: Mapping[str, Likeness]) -> list[tuple[str, str]]:
            gone = {id: each for id, each in known.items() if id not in present}
            return _pairs(gone, {id: each for id, each in own.items() if id not in known})

        def record(tx: Tx) -> None:
            known = predecessors.likenesses(tx.db, core.project)
            for old, new in renamed(known):
                start_keys.pass_on(tx, old, known[old].version, new)
                predecessors.set_likeness(tx.db, core.project, old, None)  # it is new if the release is rolled back
            for id, each in own.items() - known.items():
                predecessors.set_likeness(tx.db, core.project, id, each)

        stored = await core.store.read(lambda db: predecessors.likenesses(db, core.project))
        if own.items() - stored.items():
            # Only a rename must wait for a process that froze while it noted the same. The commit goes on anyway.
            with suppress(TimeoutError):
                async with asyncio.timeout(None if renamed(stored) else _PATIENCE):
                    await core.transact(record, sharing=("likenesses",))
        core.compared = project


def _pairs(gone: Mapping[str, Likeness], new: Mapping[str, Likeness]) -> list[tuple[str, str]]:
    """Each old id with its new one. If several have the same steps, nothing says which became which."""
    alike: dict[str, tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
    for side, workflows in enumerate((gone, new)):
        for id, each in workflows.items():
            alike[each.steps][side].append(id)
    return [(olds[0], news[0]) for steps, (olds, news) in alike.items() if steps and len(olds) == len(news) == 1]


def _steps(core: Core, workflow: Workflow) -> str | None:
    """A digest of what the workflow does. It is empty if that cannot be told, and None if the code is elsewhere."""
    document = {key: value for key, value in workflow.source["document"].items() if key not in _NAMES}
    try:
        code = None if workflow.body is None else likeness.described(core.actions.body(workflow.body).function)
    except Unavailable:
        return None
    return "" if workflow.body and code is None else fingerprint(encode([document, code]))


def defined_beside(core: Core, workflows: Iterable[Workflow]) -> set[str]:
    """The ids of all workflows in these ones' modules. An engine may have been given only some of them."""
    found: set[str] = set()
    for body in filter(None, (each.body for each in workflows)):
        module = inspect.unwrap(core.actions.body(body).function).__globals__
        found.update(vars(each).get("id", "") for each in list(module.values()) if issubclass(type(each), Decorated))
    return found
