"""A total that many runs change is the sum of several rows, so that processes need not wait for one row's lock."""

import os

_SHARDS = 64

# The row that this process adds to. Two processes that draw the same one still count correctly.
OWN = os.urandom(1)[0] % _SHARDS


def draw_again() -> None:
    """Moves this process to another row. It is called after a conflict, which may have been over this one."""
    global OWN
    OWN = os.urandom(1)[0] % _SHARDS
