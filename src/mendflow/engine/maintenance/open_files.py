"""Raises the limit on open files. Each running call needs a socket, and the usual 1,024 are too few."""

import contextlib
import resource

# Not the hard limit: that can be a billion, and some programs that a step may start close every possible file.
_WANTED = (65_536, 10_240)  # macOS may refuse the first


def raise_limit() -> None:
    """Raises the soft limit as far as is useful and allowed. It never lowers it."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    for wanted in _WANTED:
        limit = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
        if soft == resource.RLIM_INFINITY or soft >= limit:
            return
        with contextlib.suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (limit, hard))
            return
