"""Raises the limit on open files. Each running call needs a socket, and the usual 1,024 are too few."""

import contextlib
import resource
from collections.abc import Iterator

# Not the hard limit: that can be a billion, and some programs that a step may start close every possible file.
_WANTED = (65_536, 10_240)  # macOS may refuse the first


_engines = 0
_raised: tuple[int, int] | None = None  # from what, and to what


@contextlib.contextmanager
def raised_limit() -> Iterator[None]:
    """Raises the limit for the block. The last engine to close restores it, unless the program has set it since."""
    global _engines, _raised
    before = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    _raise_limit()
    if (after := resource.getrlimit(resource.RLIMIT_NOFILE)[0]) != before:
        _raised = before, after
    _engines += 1
    try:
        yield
    finally:
        _engines -= 1
        if not _engines and _raised is not None:
            soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
            if soft == _raised[1]:
                resource.setrlimit(resource.RLIMIT_NOFILE, (_raised[0], hard))
            _raised = None


def _raise_limit() -> None:
    """Raises the soft limit as far as is useful and allowed. It never lowers it."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    for wanted in _WANTED:
        limit = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
        if soft == resource.RLIM_INFINITY or soft >= limit:
            return
        with contextlib.suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (limit, hard))
            return
