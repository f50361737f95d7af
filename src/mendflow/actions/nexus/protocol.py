"""Addresses, headers and the ways that an operation ends."""

import re
from typing import Literal
from urllib.parse import quote, urlsplit

import msgspec

from mendflow.actions.failures import unfit
from mendflow.base.errors import Failure
from mendflow.base.values import Json

REQUEST_ID = "nexus-request-id"
STATE = "nexus-operation-state"
TOKEN = "nexus-operation-token"
REQUEST_TIMEOUT = "request-timeout"
OPERATION_TIMEOUT = "operation-timeout"
CALLBACK_PREFIX = "nexus-callback-"
JSON = "application/json"  # Temporal does not decode it if a charset follows
LONGEST_TOKEN = 4096

State = Literal["succeeded", "failed", "canceled"]

_UNITS = {"ms": 0.001, "s": 1, "m": 60}
_TIMEOUT = re.compile(r"(\d{1,15}(?:\.\d+)?)(ms|s|m)", re.ASCII)


class Ending(msgspec.Struct, omit_defaults=True):
    state: State
    result: Json = None
    error: Failure | None = None


def address(endpoint: str, *names: str) -> str:
    """Of an operation, or of something under it."""
    if re.search("[?#]", endpoint):
        raise unfit("a Nexus endpoint is a URL with no query, which the service and the operation are added to")
    if any(name in ("", ".", "..") for name in names):
        raise unfit("a Nexus service or operation needs a name, and one that is not only dots")
    return "/".join([endpoint.strip().rstrip("/"), *(quote(name, safe="") for name in names)])


def without_login(endpoint: str) -> str:
    try:
        parts = urlsplit(endpoint.strip().rstrip("/"))
    except ValueError:
        return ""
    return parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()


def timeout_text(seconds: float) -> str:
    return f"{max(round(seconds * 1000), 1)}ms"


def timeout_seconds(text: str) -> float | None:
    found = _TIMEOUT.fullmatch(text.strip())
    return found and float(found[1]) * _UNITS[found[2]]
