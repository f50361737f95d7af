"""Which addresses a workflow may reach: public ones, and private ones whose origin the project names."""

import asyncio
import ipaddress
import socket
from collections.abc import Collection
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import urlsplit

from mendflow.actions.failures import failed
from mendflow.base.errors import Failed
from mendflow.definition.origins import PORTS, origin, written_origins

# IPv6 forms that lead to the IPv4 address in their last four bytes: mapped, compatible, translated and NAT64.
_WRAPPERS = tuple(map(ipaddress.IPv6Network, ("::ffff:0:0/96", "::/96", "::ffff:0:0:0/96", "64:ff9b::/96")))
_LOCAL_NAT64 = ipaddress.IPv6Network("64:ff9b:1::/48")


class Origin(NamedTuple):
    scheme: str
    host: str  # an IPv6 address is in brackets
    port: int

    @classmethod
    def of(cls, url: str) -> "Origin":
        """Raises ValueError if the URL has no usable origin."""
        parts = urlsplit(url)
        if parts.scheme not in PORTS or not parts.hostname:
            raise ValueError("it needs a scheme and a host")
        host = f"[{parts.hostname}]" if ":" in parts.hostname else parts.hostname
        host = host if host.isascii() else host.encode("idna").decode()
        return cls(parts.scheme, host, PORTS[parts.scheme] if parts.port is None else parts.port)

    def __str__(self) -> str:
        return f"{self.scheme}://{self.host}:{self.port}"

    @property
    def address(self) -> str:
        """The host, with the port unless that is the scheme's own."""
        return self.host if self.port == PORTS[self.scheme] else f"{self.host}:{self.port}"

    def is_among(self, written: Collection[str]) -> bool:
        return (
            str(self) in written
            or f"{self.scheme}://{self.address}" in written
            or f"{self.host}:{self.port}" in written
            or self.host in written
        )


@lru_cache(maxsize=16)
def origins_in_secrets(values: frozenset[str]) -> frozenset[str]:
    whole = {origin(value.strip()) for value in values if "://" in value}  # whatever its password holds
    return written_origins(list(values)).union(filter(None, whole))


def is_public(address: str) -> bool:
    ip = ipaddress.ip_address(address)
    if isinstance(ip, ipaddress.IPv6Address):
        if ip.is_site_local or ip in _LOCAL_NAT64:
            return False
        wrapped = any(ip in network for network in _WRAPPERS)
        ip = ipaddress.IPv4Address(ip.packed[-4:]) if wrapped else ip.sixtofour or ip
    return ip.is_global and not ip.is_multicast


def blocked(origin: Origin) -> Failed:
    return failed(
        "DataError",
        f"{origin} is a loopback, private or link-local address that the project does not name; "
        "to allow it, write it in a workflow, in vars, in a secret or under hosts",
    )


async def addresses_of(origin: Origin) -> list[str]:
    """All that its host resolves to."""
    try:
        found = await asyncio.get_running_loop().getaddrinfo(origin.host.strip("[]"), None, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError) as error:
        raise failed("ConnectionError", f"cannot find {origin.host}: {error}", retryable=True) from None
    return [str(address) for *_, (address, *_) in found]


async def public_address(origin: Origin) -> str:
    """For clients that open their own connection: they connect to this address, not to the name."""
    for address in await addresses_of(origin):
        if is_public(address):
            return address
    raise blocked(origin)
