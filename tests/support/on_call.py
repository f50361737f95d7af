"""A lab whose actions reach the service that misbehaves, and an operator who looks there before answering."""

import asyncio
import contextlib
import re
from unittest import mock

from support.proving import Witness
from support.service import AFTER, Service

from mendflow import Refused
from mendflow.actions.outbound import Outbound


class OnCall(Witness):
    def __init__(self, folder, mood, **workflows):
        super().__init__(folder, **workflows)
        self.service = Service(mood)
        self.assumed = {}  # by path, the doubts that were answered without an output

    def opened(self, engine):
        """Every action is the real one."""

    def within(self, command):
        async def send(_, context, method, url, headers, content, **options):
            if self._process.death.done():
                self._process.die()
            return await self.service.send(context, method, url, headers, content)

        with mock.patch.object(Outbound, "send", send):
            return super().within(command)

    def act(self, command):
        """Awaits `command(engine)` once every request has landed, and lets the work end. It may be refused."""

        async def patiently(engine):
            await asyncio.sleep(AFTER)
            with contextlib.suppress(Refused):
                await command(engine)
            await engine.idle()

        self.through_faults(lambda: self.within(patiently))

    def truth(self, doubt):
        """The options that say what became of an action in doubt."""
        found = self.service.find(doubt.idempotency_key)
        return {"assume": "applied", "output": {"body": found}} if found else {"assume": "not-applied"}

    async def settle(self, engine, incident):
        """Answers for each action, also where `assume` has left it without an output."""
        for doubt in incident.doubts:
            await engine.settle(incident.id, doubt.path, **self.truth(doubt))
            self.service.seen["settled"] += 1

    def close_all(self, verb):
        """With the service mended, true answers and that verb close every incident."""
        self.service.mend()
        refusals = []

        async def close(engine):
            for incident in await engine.incidents():
                try:
                    await self.settle(engine, incident)
                    owes_undo = incident.error.type == "InconsistencyError" or refusals
                    await getattr(engine, "rollback" if owes_undo else verb)(incident.id)
                except Refused as refusal:
                    refusals.append(str(refusal))
                    if asked := re.search(r"has no output.* settle INCIDENT (\S+)", str(refusal)):
                        await engine.settle(incident.id, asked[1], **self.truth(self.assumed[asked[1]]))

        for _ in range(6):
            if not (left := self.incidents()):
                return
            self.act(close)
        raise AssertionError(f"Nothing closes these: {[each.error.message for each in left]}, {refusals}")
