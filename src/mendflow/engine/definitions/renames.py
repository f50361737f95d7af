"""Notices a workflow that was renamed in its file or its code, so that the keys of its starts follow it.

It counts as renamed if it has gone, and a new one has the same steps. The store may never see a release, as with an
application's own workflows, so it keeps a digest of each workflow's steps to compare with.
"""

import inspect
from collections import defaultdict
from collections.abc import Mapping
from types import CodeType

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

        def record(tx: Tx) -> None:
            known = predecessors.likenesses(tx.db, core.project)
            gone = {id: each for id, each in known.items() if id not in project.workflows}
            for old, new in _pairs(gone, {id: each for id, each in own.items() if id not in known}):
                start_keys.pass_on(tx, old, known[old].version, new)
                predecessors.set_likeness(tx.db, core.project, old, None)  # it is new if the release is rolled back
            for id, likeness in own.items() - known.items():
                predecessors.set_likeness(tx.db, core.project, id, likeness)

        if own.items() - (await core.store.read(lambda db: predecessors.likenesses(db, core.project))).items():
            await core.transact(record, sharing=("likenesses",))  # only a rename has to wait for other work
        core.compared = project


def _pairs(gone: Mapping[str, Likeness], new: Mapping[str, Likeness]) -> list[tuple[str, str]]:
    """Each old id with its new one. If several have the same steps, nothing says which became which."""
    alike: dict[str, tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
    for side, workflows in enumerate((gone, new)):
        for id, likeness in workflows.items():
            alike[likeness.steps][side].append(id)
    return [(olds[0], news[0]) for steps, (olds, news) in alike.items() if steps and len(olds) == len(news) == 1]


def _steps(core: Core, workflow: Workflow) -> str | None:
    """A digest of what the workflow does. It is empty if that cannot be told, and None if the code is elsewhere."""
    if workflow.body is None:
        return fingerprint(encode(workflow.source["document"].get("steps")))
    try:
        code: CodeType = inspect.unwrap(core.actions.body(workflow.body).function).__code__
    except Unavailable:
        return None
    # The workflows that one factory makes have the same code, and differ in what they have captured.
    return "" if code.co_freevars else fingerprint(ascii(_without_name(code, code.co_name)).encode())


def _without_name(part: object, name: str) -> object:
    """Compiled code without its function's name and its place in a file, in a form that is the same in any process."""
    if isinstance(part, CodeType):
        names = [each for each in part.co_names if each != name]
        return part.co_code, names, [_without_name(each, name) for each in part.co_consts]
    return sorted(map(ascii, part)) if isinstance(part, frozenset) else part
