"""Ports for servers that must know their address before they start, or that start on it again."""

import contextlib
import random
import socket
from atexit import register

# Below the range that the system deals out, so that no connection and no server on port 0 takes one meanwhile.
_PORTS = range(20_000, 32_000)


def own_port():
    """A free TCP port that no other test gets while this process lives."""
    for port in random.SystemRandom().sample(_PORTS, 100):
        claim = socket.socket(type=socket.SOCK_DGRAM)  # the UDP port of the same number serves as a lock
        register(claim.close)
        with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", port)):
            claim.bind(("127.0.0.1", port))
            return port
    raise OSError(f"None of 100 ports in {_PORTS} is free")
