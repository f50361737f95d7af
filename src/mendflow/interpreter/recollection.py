"""What a step could see, rebuilt from the journal alone, for an `undo` or a `verify` that was written afterwards."""

import contextlib
import re
from collections.abc import Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from mendflow.base.errors import Failed
from mendflow.definition.layout import loops_on, ways
from mendflow.definition.tree import ForEach, Set, Step, Workflow
from mendflow.interpreter.frames import Frame, Names
from mendflow.interpreter.loops import item_names
from mendflow.interpreter.walk import Walk
from mendflow.journal.records import Address, Ended

Pages = Sequence[Mapping[str, Any]]  # of each scope from the workflow's inward


def scopes_to(scope: str) -> list[str]:
    """`[3][0]` gives the workflow's scope, `[3]` and `[3][0]`."""
    return ["", *(scope[: found.end()] for found in re.finditer("]", scope))]


async def frame_at(walk: Walk, address: Address, step: Step, definition: Workflow) -> Frame:
    """A frame for the step at this address, with the names that it saw. The step may be of a later `definition`."""
    pages = [walk.root.page, *[await walk.page(scope) for scope in scopes_to(address.scope)[1:]]]
    names = names_at(walk.workflow, walk.root.names, address, pages)
    names["vars"] = definition.vars
    frame = replace(walk.root, role="step", step=step, key=address.key, page=pages[-1], names=names, halt=None)
    for id, way in ways(definition).items():
        if id == step.id:
            break
        if isinstance(added := way[-1][0], Set) and id not in ways(walk.workflow):
            with contextlib.suppress(Failed):  # it may lie on another route
                names[id] = walk.render(frame, added.value, id)
    return frame


def names_at(workflow: Workflow, outer: Names, address: Address, pages: Pages) -> Names:
    """The outputs and loop names around a address. Later steps' outputs are among them, and go unread."""
    parts = address.key.split("/")
    prefixes = ["".join(f"{part}/" for part in parts[:count]) for count in range(len(parts))]
    ids = [part.partition("!")[0] for part in parts]
    loops = dict.fromkeys(loop for id in ids for loop in loops_on(ways(workflow).get(id, ())))
    names = Names(outer, {})
    for page in pages:
        names.update(_outputs(page, prefixes))
    for loop, index, around, inside in zip(loops, re.findall(r"\d+", address.scope), pages, pages[1:], strict=False):
        key = next(prefix + loop.id for prefix in reversed(prefixes) if prefix + loop.id in around)
        if isinstance(loop, ForEach):
            names.update(item_names(outer, loop, around[key].value, int(index)))
        else:
            names.update(index=int(index), previous=inside[f"{key}:previous"].value)
    for prefix in prefixes[1:]:
        names.update(_given_to_aside(prefix, pages))
    return names


def _outputs(page: Mapping[str, Any], prefixes: list[str]) -> dict[str, Any]:
    """A handler that ran for two steps has each of its ids twice, and the one on the way to the address counts."""
    found = []
    for key, ended in page.items():
        if isinstance(ended, Ended):
            step = key.removesuffix(":end")
            id = step.rpartition("/")[2]
            decision = page.get(f"{step}:decision") if ended.error else None
            found.append((step.removesuffix(id) in prefixes, ended.seq, id, (decision or ended).value))
    return {id: output for *_, id, output in sorted(found, key=lambda each: each[:2])}


def _given_to_aside(prefix: str, pages: Pages) -> dict[str, Any]:
    """What the steps under this prefix see because of the step that they run for."""
    owner, _, label = prefix.removesuffix("/").rpartition("!")
    for page in reversed(pages):
        if label.startswith("message") and (taken := page.get(f"{owner}:taken")):
            return {"message": taken.value}
        if label == "undo" and (owed := page.get(f"{owner}:owed")):
            return dict(owed.value or {})
        if (ended := page.get(f"{owner}:end")) and ended.error:
            return {"error": ended.error.public()}
    return {}
