"""The time of day, without the brief jumps of a clock that is being set.

One reading of a clock that is a day ahead would fire tomorrow's schedules, end every wait and prune a day's history.
"""

import time
from functools import partial

SETTLES_AFTER = 15  # seconds for which a new time must last before it is believed
EARLIEST = 1_735_689_600  # the start of 2025; a clock that shows less has lost its setting
LEAST_STEP_BACK = 30  # seconds; after a step back this large, stored times are corrected
_DRIFT = 2  # a smaller change is followed at once

# Seconds from an arbitrary start, which nobody can set, and which go on while the machine sleeps.
elapsed = partial(time.clock_gettime, getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC))


class SteadyClock:
    """Follows a clock that may be set, and keeps its own pace until a jump has lasted."""

    def __init__(self) -> None:
        self.offset: float | None = None  # from `elapsed` to the time of day
        self.jump = 0.0  # by how much the other clock differs, while that is not believed yet
        self._jumped_at: float | None = None
        self._agreed_at = 0.0  # the machine's time when it last was the time to go by

    def follow(self, offset: float, at: float) -> float:
        """Takes a reading of the other clock's offset, made when `elapsed` was `at`. Gives the offset to go by."""
        own, jumped_at = self.offset, self._jumped_at
        if own is None or abs(offset - own) < _DRIFT or (jumped_at is not None and at - jumped_at >= SETTLES_AFTER):
            self.offset, self.jump, self._jumped_at = offset, 0, None
            return offset
        if jumped_at is None:
            self._jumped_at = at
        self.jump = offset - own
        return own

    def believe(self) -> None:
        """Follows the jump now, without waiting for it to last."""
        self.offset, self.jump, self._jumped_at = (self.offset or 0) + self.jump, 0, None

    def now(self) -> float:
        """This machine's time, in seconds since 1970."""
        shown = time.time()
        if 0 <= shown - self._agreed_at < 1:  # it cannot have jumped
            return shown
        at = elapsed()
        offset = self.follow(shown - at, at)
        self._agreed_at = 0 if self.jump else shown
        return at + offset if self.jump else shown
