"""Actions of which nobody knows whether they took effect. While there is one, nothing is undone."""

from collections import defaultdict

from msgspec.structs import replace

from mendflow.definition.layout import data_read
from mendflow.definition.tree import Effect
from mendflow.interpreter import parked_scopes
from mendflow.interpreter.frames import Frame
from mendflow.interpreter.walk import Walk
from mendflow.journal.address import Address, Aside, scopes_to
from mendflow.journal.directives import Directive
from mendflow.journal.fields import DECISION, DOUBTED, ENDED, PARKED, STARTED
from mendflow.journal.records import Doubt, Doubted, Scope

KEY_LIFE = 24 * 3600  # how long a service is trusted to keep an idempotency key
THREAD_PATIENCE = 300  # how long a thread that outlived its timeout is waited for
_SECONDS_BETWEEN_LOOKS = 0.25


def note(walk: Walk, frame: Frame[Effect], doubts: list[Doubt]) -> None:
    """Records the step's doubts, with the values that its `undo` would read."""
    seen = {name: frame.names[name] for name in data_read(frame.step.undo)}
    started = frame.get(STARTED)  # so that doubts are listed in the order in which their steps began
    frame.put(DOUBTED, Doubted(seq=started.seq if started else 0, doubts=doubts, value=seen))
    walk.count().doubts = True


def inherit(walk: Walk, frame: Frame[Effect], doubts: list[Doubt]) -> None:
    """Notes a child's doubts on the call that started it."""
    note(walk, frame, [replace(doubt, via=f"{frame.path}/{doubt.via}") for doubt in doubts])


def of(walk: Walk, frame: Frame) -> list[Doubt]:
    """The doubts of a step, including those of its handlers."""
    return [doubt for _, record in _inside(walk, frame) for doubt in record.doubts]


def settle(walk: Walk, frame: Frame) -> None:
    """Deletes the doubts of a step and of its handlers, except those whose error never reached the step."""
    for address, _ in _inside(walk, frame):
        records = frame.records.of(address)
        was_late = (decision := records.get(DECISION)) is not None and decision.directive == Directive.LATE
        if address == frame.address or not (was_late or address.lies_in_aside(Aside.MESSAGE, frame.address)):
            records.drop(DOUBTED)


async def every(walk: Walk) -> list[Doubt]:
    """All of the run's doubts, including those that will stand only once their idempotency key has expired."""
    found = await walk.host.find(DOUBTED) if walk.tally.doubts else []
    return [doubt for _, record in found for doubt in record.doubts]


async def standing(walk: Walk) -> list[Doubt]:
    """The run's doubts that stand now, and so prevent a rollback."""
    return [doubt for doubt in await every(walk) if doubt.stands(walk.host.now())]


async def under_messages(walk: Walk, wait: Frame) -> list[tuple[Address, Doubt]]:
    """The standing doubts of the steps that this `wait_for` has run for its messages, each after its step."""
    found = await walk.host.find(DOUBTED) if walk.tally.doubts else []
    return [
        (address, doubt)
        for address, record in found
        if address.lies_in(wait.address) and address.lies_in_aside(Aside.MESSAGE, wait.address)
        for doubt in record.doubts
        if doubt.stands(walk.host.now())
    ]


async def unparked(walk: Walk) -> list[Doubt]:
    """The standing doubts that no parked work covers, so that no incident would list them if the run completed."""
    return [doubt for _, doubt in await _unparked(walk)]


async def left_behind(walk: Walk) -> list[Doubt]:
    """Those of them whose error no handler will see: under a rejected message, or in a `try` that was abandoned."""
    left = []
    for address, doubt in await _unparked(walk):
        decision = await walk.host.stored(address, DECISION)
        if decision is not None and decision.directive in (Directive.ESCAPE, Directive.LATE):
            left.append(doubt)
    return left


async def _unparked(walk: Walk) -> list[tuple[Address, Doubt]]:
    found = await walk.host.find(DOUBTED) if walk.tally.doubts else []
    scopes: dict[str, list[Scope]] = defaultdict(list)
    for _, parked in await walk.host.find(PARKED) if found and walk.tally.parks else ():
        for park in parked.parks:
            scopes[park.scope.indexes].append(park.scope)
    left = []
    for address, record in found:
        around = (scope for indexes in scopes_to(address.scope) for scope in scopes[indexes])
        if not any(parked_scopes.holds(walk.workflow, scope, address) for scope in around):
            ended = await walk.host.stored(address, ENDED)
            if ended is None or ended.status != "completed":  # or it is a call whose child has parked them
                left += [(address, doubt) for doubt in record.doubts if doubt.stands(walk.host.now())]
    return left


async def outlast_threads(walk: Walk, key: str) -> None:
    """Waits while an attempt with this idempotency key still runs in a thread, in any process."""
    while await walk.host.has_thread(key):
        await walk.tasks.wait(None, walk.host.now() + _SECONDS_BETWEEN_LOOKS)


def _inside(walk: Walk, frame: Frame) -> list[tuple[Address, Doubted]]:
    """The doubts of a step, with those of the handlers that failed in its place."""
    if not walk.tally.doubts:
        return []
    return [pair for pair in frame.records.each(DOUBTED) if pair[0].lies_in(frame.address)]
