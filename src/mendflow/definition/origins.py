"""The origins that a project names in so many words, and may therefore reach even on a private network."""

import re
from collections.abc import Iterable
from urllib.parse import urlsplit

from mendflow.base.values import Json
from mendflow.definition.expressions.template import texts

PORTS = {"http": 80, "https": 443, "smtp": 587, "smtps": 465, "postgres": 5432, "postgresql": 5432}
# A host or port that an expression completes is not written out.
_URL = re.compile(
    r"(?<![\w+.-])([a-z][a-z0-9+.-]*+)://(?:(?:\{\{[^{}]*\}\}|[^\s/?#@{'\"])*+@)?"
    r"((?:\[[0-9a-f:.]++\]|[\w.-]++)(?::[0-9]++)?+)(?![:@]|(?<=[.-])[{$])",
    re.IGNORECASE,
)


def written_origins(value: Json, hosts: Iterable[str] = ()) -> frozenset[str]:
    urls = {f"{scheme}://{host}" for _, text in texts(value) if "://" in text for scheme, host in _URL.findall(text)}
    return frozenset(filter(None, map(origin, (*urls, *hosts))))


def origin(address: str) -> str | None:
    """`scheme://host:port` for a URL, `host` or `host:port` without a scheme, and None for anything else."""
    try:
        parts = urlsplit(address if "://" in address else f"//{address}")
        host, port = parts.hostname, parts.port or PORTS.get(parts.scheme)
        if not host or not re.fullmatch(r"[\w.:-]+", host):
            return None
        host = f"[{host}]" if ":" in host else host if host.isascii() else host.encode("idna").decode()
    except ValueError:
        return None
    return (f"{parts.scheme}://" if parts.scheme else "") + host + (f":{port}" if port else "")
