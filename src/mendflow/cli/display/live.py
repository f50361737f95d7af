"""What changes on a terminal while a command works. It is wiped when the command gives its result."""

import asyncio
import contextlib
import time
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from typing import TYPE_CHECKING

from rich.console import Console, RenderableType
from rich.live import Live
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn
from rich.segment import Segment, Segments
from rich.style import Style

from mendflow.cli.display.lines import Line, line
from mendflow.cli.display.streams import Streams
from mendflow.cli.display.text import printable
from mendflow.cli.display.tree import Relatives, run_tree

if TYPE_CHECKING:
    from mendflow.api.protocol import Api

_LATEST_STEPS = 50
_MOST_HELD = 200
_AT_ONCE_A_SECOND = 50
_SHORTEST_PAUSE = 0.1
_SHARE_OF_TIME = 0.05  # the most that watching may take from the run


def styled(lines: Iterable[Line], width: int | None) -> Segments:
    """Styles the lines and cuts them to `width`. Letting rich lay them out again would take several times as long."""
    segments = []
    for pieces in lines:
        row = [Segment(printable(text), Style.parse(style)) for text, style in pieces if text]
        if width is not None and Segment.get_line_length(row) > width:
            row = [*Segment.adjust_line_length(row, width - 1), Segment("…")]
        segments += [*row, Segment.line()]
    return Segments(segments)


class _Region(Live):
    """Whatever is printed above it has it drawn anew, so most of a flood of lines is saved up for the next frame."""

    def __init__(self, console: Console, content: RenderableType) -> None:
        super().__init__(
            content, console=console, transient=True, refresh_per_second=8, redirect_stdout=False, redirect_stderr=False
        )
        self._held: list[Segment] = []
        self._printed: deque[float] = deque(maxlen=_AT_ONCE_A_SECOND)

    def print_above(self, lines: str) -> None:
        with self._lock:
            self._held.append(Segment(lines))
            calm = len(self._printed) < _AT_ONCE_A_SECOND or time.monotonic() - self._printed[0] > 1
            if calm or len(self._held) > _MOST_HELD:  # a line that is held is lost if the process dies
                self._printed.append(time.monotonic())
                self.refresh()

    def refresh(self) -> None:
        with self._lock:
            if self._held:
                held, self._held = self._held, []
                self.console.print(Segments(held), crop=False)
            super().refresh()


@contextlib.contextmanager
def _region(console: Console, streams: Streams, content: RenderableType) -> Iterator[Live]:
    live = _Region(console, content)
    with live:
        streams.divert = live.print_above
        try:
            yield live
        finally:
            streams.settle()
            streams.divert = None
            live.refresh()


@contextlib.asynccontextmanager
async def tree(console: Console, streams: Streams, engine: "Api", id: str) -> AsyncIterator[None]:
    async def watch(live: Live) -> None:
        relatives, pause = Relatives(), _SHORTEST_PAUSE
        while True:
            await asyncio.sleep(pause)
            began = time.monotonic()
            run = await engine.omitting_over(0).show(id, last_steps=_LATEST_STEPS)
            lines = list(run_tree(run, await relatives.gather(engine, run)).lines())
            if (over := len(lines) - max(console.height - 3, 3)) > 0:
                lines[1 : over + 1] = [line(f"⋮  {over:,} lines", "dim")]
            live.update(styled(lines, console.width))
            pause = max(_SHORTEST_PAUSE, (time.monotonic() - began) / _SHARE_OF_TIME)

    with _region(console, streams, "") as live:
        watching = asyncio.create_task(watch(live))
        try:
            yield
        finally:
            watching.cancel()
            await asyncio.gather(watching, return_exceptions=True)  # the final report meets the same fault, and says so


@contextlib.contextmanager
def progress(console: Console, streams: Streams, title: str) -> Iterator[Callable[[int, int | None], None]]:
    bar = Progress(TextColumn(title), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), console=console)
    task = bar.add_task(title, total=None)
    with _region(console, streams, bar):
        yield lambda done, total: bar.update(task, completed=done, total=total)
