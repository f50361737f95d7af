"""Which schedule slots must be accounted for. It goes by the operator's moves, not by what the engine counted."""

import math
from collections import defaultdict

from support.operating.folders import EVERY

_MARGIN = 20  # a server has looked at the clock within this time
_WRITERS_PAUSE = 1  # a server that was cut off has tried the store again within this time


class OwedSlots:
    """A schedule is owed from when a server has it until a release drops it, through any downtime."""

    def __init__(self):
        self.overlaps = {}
        self._since, self._served = {}, {}
        self._spans = []
        self._release, self._released = None, set()
        self._pauses = defaultdict(list)
        self._outages = []

    def see_served(self, servers, now):
        for server in servers:
            catalog = server.engine.core.catalog
            for id, workflow in catalog.project.workflows.items() if catalog.project else ():
                if workflow.schedules and catalog.is_enabled(workflow):
                    self.overlaps[id] = workflow.schedules[0].overlap
                    self._since.setdefault(id, now)
                    self._served[id] = now - _MARGIN

    async def see_release(self, server):
        core = server.engine.core
        if await core.store.read(core.catalog.is_newest) and core.catalog.project.version != self._release:
            self._release, self._released = core.catalog.project.version, set(core.catalog.project.workflows)
        self.interrupt()

    def interrupt(self):
        """A schedule that the newest release lacks is owed only for as long as its own server runs undisturbed."""
        for id in self._since.keys() - self._released:
            self._spans.append((id, self._since.pop(id), self._served[id]))

    def see_pause(self, id, paused, now):
        if paused:
            self._pauses[id].append([now, math.inf])
        elif self._pauses[id]:
            self._pauses[id][-1][1] = now

    def was_paused(self, id, at):
        return any(begin < at < end - _MARGIN for begin, end in self._pauses[id])

    def see_outage(self, now, seconds):
        self._outages.append((now, now + seconds + _WRITERS_PAUSE))

    def stored_by(self, at):
        """A run that ends while its server is cut off is still open in the store."""
        return max([at, *(end for begin, end in self._outages if begin <= at <= end)])

    def until(self, end):
        """Each as its workflow and its time."""
        for id, first, last in [*self._spans, *((id, since, end) for id, since in self._since.items())]:
            for number in range(int(first // EVERY) + 1, int(min(last, end) // EVERY) + 1):
                yield id, number * EVERY
