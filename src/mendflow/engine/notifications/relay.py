"""Delivers the outbox: each channel's messages in order, each at least once, and none lost without an incident."""

import asyncio
import contextlib
import logging
from collections.abc import Awaitable
from functools import partial

from msgspec.structs import replace

from mendflow.base.errors import Failure
from mendflow.base.values import Json, decode, new_id
from mendflow.engine import nexus
from mendflow.engine.core import Core
from mendflow.engine.incidents import conditions, error_workflows
from mendflow.engine.notifications import events, other_projects
from mendflow.engine.notifications.messages import UNDELIVERED
from mendflow.engine.transaction import Tx
from mendflow.engine.views.viewer import masked
from mendflow.store.database import Db, StoreError
from mendflow.store.locking import PROJECT, need
from mendflow.store.packing import unseal
from mendflow.store.queries import notices, outbox, owners
from mendflow.store.queries.outbox import ASIDE, OutboxMessage

log = logging.getLogger("mendflow.notifications")

_TIMEOUT = 30
_LEASE = 4 * _TIMEOUT  # matters only if a relay hangs; one that dies is noticed at once
_LONGEST_PAUSE = 300
_ATTEMPTS_UNTIL_INCIDENT = 10
_GIVE_UP_AFTER = 86_400


class OutboxRelay:
    """Sends a project's outbox messages, with one task for each channel, and retries them with backoff."""

    def __init__(self, core: Core) -> None:
        self.others: list[Core] = []
        self._core = core
        self._id: str | None = None
        self._rounds: dict[str, asyncio.Task[None]] = {}  # by channel
        self._inputs: dict[str, other_projects.Inputs] = {}  # by channel, while it has messages
        self._looking: asyncio.Task[None] | None = None
        self._look_again = False
        self._timer: asyncio.TimerHandle | None = None
        self._tried = 0
        self._closed = False

    def wake(self) -> None:
        """Looks for due messages in the background."""
        self._look_again = True
        if not self._closed and (self._looking is None or self._looking.done()):
            self._looking = asyncio.create_task(self._look())

    async def idle(self) -> bool:
        """Waits until no delivery is in progress, and returns whether any was attempted meanwhile."""
        tried = self._tried
        while busy := [task for task in (self._looking, *self._rounds.values()) if task and not task.done()]:
            await asyncio.wait(busy)
        return self._tried != tried

    def next_due(self, db: Db) -> float | None:
        """When the next unclaimed message that this process can deliver is due, or None."""
        heads = outbox.heads(db, self._core.project)
        return min((each.due for each in heads if each.carrier is None and self._can_carry(each)), default=None)

    async def close(self, grace: float) -> None:
        """Gives deliveries in progress `grace` seconds, then cancels them. Unsent messages stay in the outbox."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(grace):
                await self.idle()
        self._closed = True
        for pending in (self._timer, self._looking, *self._rounds.values()):
            if pending is not None:
                pending.cancel()
        await self.idle()
        if self._id is not None:
            await self._core.store.database.let_go(self._id)

    async def send(self, message: OutboxMessage) -> None:
        """Makes one attempt to deliver a message to a watching project, a Nexus endpoint or a notification channel."""
        body = self._body(message)
        if watcher := self._watcher(message):
            inputs = self._inputs.setdefault(message.channel, other_projects.Inputs(self._core))
            await inputs.fill(body)
            await watcher.transact(lambda tx: other_projects.receive(tx, message.id, body, inputs.known))
        elif message.channel.startswith(nexus.CHANNEL):
            from mendflow.engine.nexus import outgoing

            await outgoing.send(self._core, message, body)
        else:
            from mendflow.engine.notifications import channels

            await channels.send(self._core, message, body)

    def _body(self, message: OutboxMessage) -> Json:
        return decode(unseal(self._core.vault, message.body))

    def _watcher(self, message: OutboxMessage) -> Core | None:
        return next(
            (other for other in self.others if other_projects.CHANNEL + other.catalog.name == message.channel), None
        )

    def _can_carry(self, message: OutboxMessage) -> bool:
        return not message.channel.startswith(other_projects.CHANNEL) or self._watcher(message) is not None

    async def _look(self) -> None:
        core = self._core
        while self._look_again:
            self._look_again, later = False, []
            try:
                heads = await core.store.read(lambda db: outbox.heads(db, core.project))
                self._inputs = {
                    each.channel: self._inputs[each.channel] for each in heads if each.channel in self._inputs
                }
                for message in heads:
                    if message.channel in self._rounds or not self._can_carry(message):
                        continue
                    if message.due <= core.now() or await self._is_abandoned(message):
                        await self._begin_round(message)
                    else:
                        later.append(message.due - core.now())
            except StoreError:
                later.append(1)
            if self._timer is not None:
                self._timer.cancel()
            self._timer = asyncio.get_running_loop().call_later(min(later), self.wake) if later else None

    async def _is_abandoned(self, message: OutboxMessage) -> bool:
        if message.carrier is None or message.carrier == self._id:
            return message.carrier is not None
        return await owners.is_gone(self._core.store.database, message.carrier)

    async def _begin_round(self, message: OutboxMessage) -> None:
        if self._id is None:
            await self._core.store.database.hold(id := new_id())
            self._id = id
        self._rounds[message.channel] = asyncio.create_task(self._round(message))

    async def _round(self, seen: OutboxMessage) -> None:
        transact = partial(self._core.transact, sharing=(f"channel {seen.main_channel}",))
        try:
            message = await transact(lambda tx: self._take(tx, seen.channel, seen))
            while message is not None:
                message = await transact(partial(self._settle, message, await self._attempt(message)))
        except Exception as error:
            log.error("The outbox cannot be worked on, and will be tried again: %s", error)
            self._timer = asyncio.get_running_loop().call_later(5, self.wake)
        else:
            self.wake()
        finally:
            del self._rounds[seen.channel]

    def _take(self, tx: Tx, channel: str, takeable: OutboxMessage | None = None) -> OutboxMessage | None:
        message = outbox.head(tx.db, tx.core.project, channel)
        while message and channel.endswith(ASIDE) and events.is_outdated(tx, self._body(message)["message"]):
            outbox.remove(tx.db, message.id)
            message = outbox.head(tx.db, tx.core.project, channel)
        if message is None or (message.due > tx.now and message != takeable) or not self._can_carry(message):
            return None
        message.carrier, message.due = self._id, tx.now + _LEASE
        outbox.update(tx.db, message)
        return message

    async def _attempt(self, message: OutboxMessage) -> Failure | None:
        self._tried += 1
        if (error := await attempt(self._core, self.send(message))) is not None:
            log.warning("A notification by %s failed: %s", message.kind, error.message)
        return error

    def _settle(self, message: OutboxMessage, error: Failure | None, tx: Tx) -> OutboxMessage | None:
        """Records an attempt's outcome, and claims the channel's next message if that is due."""
        if error is None:
            outbox.remove(tx.db, message.id)
            tx.count("notifications", "sent")
            conditions.clear(tx, f"late {message.main_channel}")
        else:
            self._after_failure(tx, message, error)
        return self._take(tx, message.channel)

    def _after_failure(self, tx: Tx, message: OutboxMessage, error: Failure) -> None:
        body = self._body(message)
        about = body.get("message") or {"workflow": body["incident"]["workflow"]}
        group = events.announced_group(about)
        # A notice of lost messages is retried for as long as it is true, as it may be the only way to learn of them.
        is_complaint = about.get("type") == UNDELIVERED
        insists = is_complaint and group is not None
        has_hope = error.retryable and tx.now - message.created_at < _GIVE_UP_AFTER
        if has_hope or insists or message.channel.startswith(other_projects.CHANNEL):
            pause = max(min(2 ** min(message.attempts, 20), _LONGEST_PAUSE), min(error.retry_after or 0, 3600))
            again = replace(message, due=tx.now + pause, attempts=message.attempts + 1, carrier=None)
            outbox.update(tx.db, again)
            needs_no_order = message.channel.startswith(nexus.CHANNEL) or (insists and not has_hope)
            if needs_no_order and not message.channel.endswith(ASIDE):
                outbox.move(tx.db, message.id, message.channel + ASIDE)
            tx.count("notifications", "retried")
            if again.attempts == _ATTEMPTS_UNTIL_INCIDENT and not is_complaint:
                _complain(tx, "late", message, about, error, "are held up, and are still being tried")
            return
        need(tx.db, PROJECT)  # this changes what a group's channels were told, and adds to an incident
        outbox.remove(tx.db, message.id)
        tx.count("notifications", "lost")
        if group is not None:
            notices.withdraw(tx.db, message.project, group, message.main_channel)
        if not is_complaint:  # or a broken channel would open incidents about its own failure notices
            what = "were given up; mend the cause, then redrive this incident to send them again"
            incident = _complain(tx, "lost", message, about, error, what)
            notices.keep_lost(tx.db, incident, group or message.id, message)


async def attempt(core: Core, sending: Awaitable[None]) -> Failure | None:
    """Awaits one delivery, for a limited time. Gives its error, with secrets masked."""
    try:
        async with asyncio.timeout(_TIMEOUT):
            await sending
    except TimeoutError:
        return Failure("TimeoutError", f"No answer came within {_TIMEOUT}s", retryable=True)
    except Exception as raised:
        return masked(core, Failure.of(raised))
    return None


def _complain(tx: Tx, condition: str, message: OutboxMessage, about: Json, cause: Failure, what: str) -> str:
    text = f"Notifications by {message.kind} {what}: {cause.message}"
    error = Failure(UNDELIVERED, text, "server", details={"first": about}, cause=cause)
    draft = error_workflows.about(tx.core, "stuck", about["workflow"], error)
    return conditions.sound(tx, f"{condition} {message.main_channel}", draft)
