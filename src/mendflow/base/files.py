"""Files as JSON values: `{base64, filename, content_type}`, of which the last two are optional."""

from base64 import b64decode, b64encode
from typing import NotRequired, TypedDict, TypeGuard


class File(TypedDict):
    """Bytes in the form in which they pass between steps."""

    base64: str
    filename: NotRequired[str | None]
    content_type: NotRequired[str | None]


def to_file(data: bytes | bytearray | memoryview, filename: str | None = None, content_type: str | None = None) -> File:
    """The file that holds these bytes."""
    file = File(base64=b64encode(data).decode())
    if filename:
        file["filename"] = filename
    if content_type:
        file["content_type"] = content_type
    return file


def is_file(value: object) -> TypeGuard[File]:
    """Whether the value has a file's shape. A map with any further key is ordinary data."""
    return (
        isinstance(value, dict)
        and isinstance(value.get("base64"), str)
        and value.keys() <= File.__annotations__.keys()
        and all(isinstance(part, str | None) for part in value.values())
    )


def file_bytes(value: object) -> bytes:
    """The bytes that a file holds. Raises `ValueError` for anything else, text included."""
    if not is_file(value):
        given = "text" if isinstance(value, str) else "this"
        raise ValueError(f"{given} is not a file; write a file as `{{base64, filename, content_type}}`")
    try:
        # Mail and the `base64` command break their lines.
        return b64decode("".join(value["base64"].split()), validate=True)
    except ValueError as error:
        raise ValueError(f"the file's `base64` is not valid: {error}") from None
