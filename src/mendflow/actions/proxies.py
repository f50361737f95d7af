"""Which proxy a request goes through, by `HTTPS_PROXY`, `HTTP_PROXY` and `NO_PROXY`."""

from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from urllib import request

from yarl import URL

from mendflow.actions.failures import failed, unfit
from mendflow.actions.origins import Origin, addresses_of, blocked, is_public


class Proxies:
    """The variables as they were when it was made."""

    def __init__(self) -> None:
        self._variables = request.getproxies_environment()

    def of(self, origin: Origin) -> URL | None:
        """The proxy for this origin, or None for a direct connection."""
        written = self._variables.get(origin.scheme, "").strip()
        if not written or self._is_exempt(origin):
            return None
        with suppress(ValueError):
            proxy = URL(written if "://" in written else f"http://{written}")
            if proxy.scheme in ("http", "https") and proxy.host:
                return proxy
        # The value may hold a password, so it is not shown.
        raise unfit(f"{origin.scheme.upper()}_PROXY must be http://user:password@host:port or https://…")

    def _is_exempt(self, origin: Origin) -> bool:
        address = _literal_address(origin)
        if origin.host == "localhost" or (address and address.is_loopback):  # the proxy's loopback is another one
            return True
        for entry in self._variables.get("no", "").split(","):
            with suppress(ValueError):
                if address and address in ip_network(entry.strip(), strict=False):
                    return True
        return bool(request.proxy_bypass_environment(f"{origin.host}:{origin.port}", self._variables))  # type: ignore[attr-defined]


async def check_public(origin: Origin) -> None:
    """Refuses an origin that a proxy, which looks up the name for itself, could find at a private address."""
    # A name's owner can give the proxy another answer than us. Over TLS, the certificate then gives that away.
    if origin.scheme == "http" and not _literal_address(origin):
        raise failed(
            "DataError",
            f"{origin} is not named by the project, and through a proxy only https:// shows where a name leads; "
            "use https://, or list it under hosts",
        )
    if not all(map(is_public, await addresses_of(origin))):
        raise blocked(origin)


def _literal_address(origin: Origin) -> IPv4Address | IPv6Address | None:
    try:
        return ip_address(origin.host.strip("[]"))
    except ValueError:
        return None
