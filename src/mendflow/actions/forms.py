"""A map as the body of a request: URL-encoded or multipart."""

import hashlib
from collections.abc import Iterator
from urllib.parse import urlencode

import msgspec

from mendflow.actions.failures import unfit
from mendflow.actions.parameters import as_text
from mendflow.actions.uploads import File
from mendflow.base.files import is_file
from mendflow.base.values import Json

_QUOTED = str.maketrans({'"': "%22", "\r": "%0D", "\n": "%0A", "\\": "%5C"})


def urlencoded(form: dict[str, Json]) -> bytes:
    """The form as `application/x-www-form-urlencoded`."""
    fields = list(_fields(form))
    for name, value in fields:
        if isinstance(value, dict):
            raise unfit(f"`form.{name}` is a file; send it with `multipart`, or give its `.base64` as text")
    return urlencode([(name, as_text(value)) for name, value in fields]).encode()


def multipart(form: dict[str, Json]) -> tuple[bytes, str]:
    """The form as `multipart/form-data` (RFC 7578), and its boundary."""
    parts = [_part(name, value) for name, value in _fields(form)]
    # No part can hold its own hash, and a retry sends the same bytes, which a service may compare under its key.
    boundary = hashlib.sha256(b"".join(parts)).hexdigest()[:40]
    mark = f"--{boundary}".encode()
    return b"".join(b"%b\r\n%b\r\n" % (mark, part) for part in parts) + mark + b"--\r\n", boundary


def _part(name: str, value: Json) -> bytes:
    head = f'Content-Disposition: form-data; name="{name.translate(_QUOTED)}"'
    if not isinstance(value, dict):
        return f"{head}\r\n\r\n{as_text(value)}".encode()
    file = msgspec.convert(value, File)
    data, media = file.read(f"multipart.{name}")
    filename = (file.filename or name).translate(_QUOTED)  # without one, servers take the part for text
    return f'{head}; filename="{filename}"\r\nContent-Type: {media}\r\n\r\n'.encode() + data


def _fields(form: dict[str, Json]) -> Iterator[tuple[str, Json]]:
    """Each plain value or file, with its name. A list of those repeats its name; all else is named with brackets."""
    for name, value in form.items():
        repeats = isinstance(value, list) and not any(map(_is_nested, value))
        for each in value if repeats else [value]:
            yield from _flattened(name, each)


def _flattened(name: str, value: Json) -> Iterator[tuple[str, Json]]:
    if not _is_nested(value):
        yield from () if value is None else [(name, value)]
    elif isinstance(value, dict) and "base64" in value:
        raise unfit(f"`{name}` has `base64` but is no file, which holds only the texts base64, filename, content_type")
    else:
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _flattened(f"{name}[{key}]", inner)


def _is_nested(value: Json) -> bool:
    return isinstance(value, dict | list) and not is_file(value)
