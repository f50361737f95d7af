"""Whether the store, the timers and the dispatcher are doing their work."""

import asyncio
import math

from mendflow.api.views import Health
from mendflow.engine.transaction import TxCore
from mendflow.store.database import StoreError
from mendflow.store.queries import health, timers

STALLED_AFTER = 15
_STORE_TIMEOUT = 3
_PROBE_EVERY = 1  # anybody may ask, and must not be able to keep the disk busy


class Pulse:
    """Answers health checks."""

    def __init__(self, core: TxCore) -> None:
        self._core = core
        self._time_kept_at: float | None = None
        self._probe: asyncio.Task[list[str]] | None = None
        self._probed_at = -math.inf
        self._opened_at = core.now()

    def time_kept(self) -> None:
        """Records that the scheduler has just completed a round."""
        self._time_kept_at = asyncio.get_running_loop().time()

    async def health(self) -> Health:
        """Checks that the store takes writes, and that schedules, timers and the dispatcher are not stalled."""
        now = asyncio.get_running_loop().time()
        if self._probe is None or (self._probe.done() and now - self._probed_at >= _PROBE_EVERY):
            self._probe, self._probed_at = asyncio.create_task(self._try_store()), now
        try:
            reasons = [*await asyncio.wait_for(asyncio.shield(self._probe), _STORE_TIMEOUT)]
        except TimeoutError:
            reasons = [f"The store has not answered for {_STORE_TIMEOUT}s"]
        if self._time_kept_at is not None and (quiet := now - self._time_kept_at) > STALLED_AFTER:
            reasons.append(f"Schedules have not been looked at for {quiet:.0f}s")
        if outage := self._core.dispatcher.outage():
            reasons.append(outage)
        return Health(not reasons, reasons)

    async def _try_store(self) -> list[str]:
        core = self._core
        try:
            await core.store.write(lambda db: health.probe(db, core.project, core.now()), sharing=("health",))
            pending = await core.store.read(lambda db: timers.earliest(db, core.project, 1))
        except StoreError as error:
            return [str(error)]
        late = core.now() - max(pending[0].due, self._opened_at) if pending and self._time_kept_at is not None else 0
        return [f"A {pending[0].kind} timer is {late:.0f}s late"] if late > STALLED_AFTER else []
