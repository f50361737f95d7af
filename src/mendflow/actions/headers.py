"""HTTP headers as a workflow gives them."""

import re

from mendflow.actions.failures import unfit
from mendflow.actions.parameters import as_text
from mendflow.base.values import Json

_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")
# These frame the message, so a wrong one would turn part of the body into another request.
_FRAMING = ("Content-Length", "Transfer-Encoding")


def checked_headers(given: dict[str, Json]) -> dict[str, str]:
    """Of two spellings of a name the later one wins, and null leaves a header out."""
    headers = {}
    for key, (name, value) in {name.title(): (name, value) for name, value in given.items()}.items():
        if value is None or key in _FRAMING:
            continue
        if not _NAME.fullmatch(name):
            raise unfit(f"{name!r} is not a valid header name")
        headers[key if key == "Authorization" else name] = text = as_text(value).strip()
        if _CONTROL.search(text):
            raise unfit(f"the header {name} holds a line break or another control character")
    return headers
