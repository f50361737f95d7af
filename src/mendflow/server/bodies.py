"""A webhook's body as a run's input."""

import codecs
import email.message
import re
from collections.abc import Callable

import msgspec

from mendflow.base import compression, json_parts, media
from mendflow.base.errors import Refused
from mendflow.base.files import to_file
from mendflow.base.values import Json, encode
from mendflow.server import forms
from mendflow.server.call import parse_json

_FORM = "application/x-www-form-urlencoded"
_LARGE = 1_000_000
# `curl -d` calls whatever it sends a form, so only the body's start tells.
_FORM_START = re.compile(rb'[^<{"\r\n=&]{0,1000}[=&]|[\w.%+-]+\Z')
_TABLE = re.compile(rb"sep=.\r?\n|[^=\n]*\n.")  # Excel's first line, or a first line that has no value
_JSON_START = re.compile(rb"\s*[\[{]")


def decompressed(body: bytes, encoding: str, limit: int) -> bytes:
    """The body without its `Content-Encoding`. It stops as soon as more than `limit` bytes have come out."""
    if not body or (encoding := encoding.strip().lower()) in ("", "identity"):
        return body
    if encoding not in compression.CODINGS:
        raise _unsupported(f"The Content-Encoding {encoding!r} is not supported; send gzip, deflate or none")
    try:
        return compression.decompress(body, encoding, limit)
    except compression.TooLarge as error:
        raise Refused(f"Once decompressed, the body is {error}", code="PAYLOAD_TOO_LARGE") from None
    except compression.TooManyMembers as error:
        raise Refused(f"The body is too large: {error}", code="PAYLOAD_TOO_LARGE") from None
    except ValueError as error:
        raise Refused(f"The body is not valid {encoding}: {error}") from None


def compact(body: bytes, content_type: str) -> Json:
    """Like `parse`, but gives a large value as `Raw` JSON, which the engine decodes only if the workflow reads it."""
    if len(body) <= _LARGE:
        return parse(body, content_type)
    value = parse(body, content_type, lambda data: msgspec.Raw(parse_json(data, json_parts.compacted)))
    return value if type(value) is msgspec.Raw else msgspec.Raw(encode(value))


def parse(body: bytes, content_type: str, from_json: Callable[[bytes], Json] = parse_json) -> Json:
    """JSON gives its value, a form a map, text a text, and anything else a file."""
    if not body:
        return {}
    header = email.message.Message()
    header["content-type"] = content_type
    kind = content_type.partition(";")[0].strip().lower()
    if media.is_binary(kind):
        return to_file(body, content_type=kind)
    charset = header.get_content_charset() or media.own_charset(body)
    try:
        return _read(body, kind, charset, header.get_boundary(""), from_json)
    except (ValueError, LookupError) as error:
        if kind == "multipart/form-data":
            raise _unsupported(f"The body is not a multipart form: {error}") from None
        if media.is_json(kind) or media.is_text(kind):
            at = f" (byte {error.start:,})" if isinstance(error, UnicodeDecodeError) and kind != _FORM else ""
            advice = "give its charset in the Content-Type, or send a file as application/octet-stream"
            raise _unsupported(f"The body is not {charset} text{at}; {advice}") from None
        return to_file(body, content_type=kind)


def _read(body: bytes, kind: str, charset: str, boundary: str, from_json: Callable[[bytes], Json]) -> Json:
    if kind == "multipart/form-data":
        return forms.gathered(forms.multipart(body, boundary))
    if is_utf8 := codecs.lookup(charset).name == "utf-8":
        body = body.removeprefix(codecs.BOM_UTF8)
    if media.is_json(kind) or (kind in ("", _FORM) and _JSON_START.match(body) and not _FORM_START.match(body)):
        try:
            return from_json(body if is_utf8 else media.text_of(body, charset).encode())
        except Refused:
            if kind:  # with no type at all, it is text that starts with a bracket
                raise
    if kind == _FORM:
        if not _FORM_START.match(body) or _TABLE.match(body):
            raise _unsupported("The body is not the form that its Content-Type says; give its own, such as text/csv")
        return forms.gathered(forms.pairs(body, charset))
    return media.text_of(body, charset)


def _unsupported(why: str) -> Refused:
    return Refused(why, code="UNSUPPORTED_MEDIA_TYPE")
