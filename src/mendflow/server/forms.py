"""URL-encoded and multipart forms."""

import email.parser
import email.utils
import re
from collections.abc import Iterable
from urllib.parse import unquote_to_bytes

from mendflow.base.errors import Refused
from mendflow.base.files import to_file
from mendflow.base.media import is_binary
from mendflow.base.values import Json

_MOST_FIELDS = 10_000
_LONGEST_HEAD = 16_384
# The library keeps an object for each escape, so it gets a long value in pieces that end before one.
_PIECE = re.compile(rb".{1,65536}[^%]*", re.DOTALL)
_BLANK_LINE = re.compile(rb"\n\r?\n")


def pairs(data: bytes, charset: str = "utf-8", errors: str = "strict") -> list[tuple[str, str]]:
    """The names and values of a URL-encoded form or a query."""

    def text(quoted: bytes) -> str:
        return b"".join(map(unquote_to_bytes, _PIECE.findall(quoted.replace(b"+", b" ")))).decode(charset, errors)

    _count(data.count(b"&") + 1)
    fields = (field.partition(b"=") for field in data.split(b"&") if field)
    return [(text(name), text(value)) for name, _, value in fields]


def multipart(body: bytes, boundary: str) -> list[tuple[str, Json]]:
    """The names and values of a multipart form. The mail parser gets only the heads, as it would alter a mail file."""
    mark = b"--" + boundary.encode()
    _count(body.count(mark) - 1)
    _, *parts = re.split(rb"(?:\A|\r?\n)%s(?=--|[ \t]*\r?\n)" % re.escape(mark), body)
    if not parts or not parts.pop().startswith(b"--"):
        raise ValueError("its parts are not marked as it says, or it is cut off")
    return [_field(part) for part in parts]


def gathered(fields: Iterable[tuple[str, Json]]) -> dict[str, Json]:
    """The fields as a map, in which a name that is repeated gives a list."""
    found: dict[str, list[Json]] = {}
    for name, value in fields:
        found.setdefault(name, []).append(value)
    return {name: values if len(values) > 1 else values[0] for name, values in found.items()}


def _count(fields: int) -> None:
    if fields > _MOST_FIELDS:
        raise Refused(f"The form is over the limit of {_MOST_FIELDS:,} fields", code="PAYLOAD_TOO_LARGE")


def _field(part: bytes) -> tuple[str, Json]:
    if (blank := _BLANK_LINE.search(part, 0, _LONGEST_HEAD)) is None:
        raise ValueError(f"a part has no blank line in its first {_LONGEST_HEAD:,} bytes")
    head = email.parser.HeaderParser().parsestr(part[: blank.end()].lstrip().decode())
    data: Json = part[blank.end() :]
    if head.get("content-transfer-encoding", "").lower() in ("base64", "quoted-printable"):
        head.set_payload(data)
        data = head.get_payload(decode=True)
    name = email.utils.collapse_rfc2231_value(head.get_param("name", "", "content-disposition"))
    if (filename := head.get_filename()) is None and not is_binary(head.get_content_type()):
        return name, data.decode(head.get_content_charset("utf-8"))
    return name, to_file(data, content_type=head.get_content_type()) | {"filename": filename}
