"""A body that stays in memory while its run waits, so that the next waking need not replay it."""

from collections.abc import Callable

from mendflow.actions.python import Function
from mendflow.base.errors import Unavailable
from mendflow.code.replay import Replay
from mendflow.interpreter.walk import Walk

FEWEST_CALLS = 50  # fewer are replayed in less time than a run takes to wake

_BYTES_A_CALL = 1000
_paused: set[Replay] = set()  # if an engine is never closed, the garbage collector must not run their `finally`


class PausedBody:
    """A replay that has come to a wait. `find` gives the workflow's present function."""

    def __init__(self, replay: Replay, function: Function, find: Callable[[], Function]) -> None:
        self.replay, self.function, self._find = replay, function, find
        self.size = _BYTES_A_CALL * len(replay.history.calls)
        replay.host = None
        _paused.add(replay)

    def is_current(self) -> bool:
        """False once the code has been reloaded, since open runs use the current Python."""
        try:
            return self._find() is self.function
        except Unavailable:
            return False

    def resume(self, walk: Walk) -> Replay:
        """Gives the replay to a new walk over the same records."""
        _paused.remove(replay := self.replay)
        replay.workflow, replay.tally, replay.now = walk.workflow, walk.tally, walk.host.now
        return replay

    def discard(self) -> None:
        """Unwinds the body."""
        _paused.remove(self.replay)
        self.replay.unwind()
