"""ByteChef's file entries, `{name, extension, mimeType, url}`, whose place a file value takes."""

from collections.abc import Sequence

from mendflow.base.values import Json
from mendflow.importers.code import Code, Key, Unconvertible
from mendflow.importers.draft import Draft, Reader


def reader(file: Code, draft: Draft, *, has_type: bool) -> Reader:
    """Reads a file value as the entry that it stands for. `has_type` says that it has a `content_type`."""
    name = file.at("filename")
    fields = {"name": name, "extension": name.pipe("regex_search", r"\.([^.]*)$")}
    fields |= {"mimeType": file.at("content_type")} if has_type else {}

    def read(keys: Sequence[Key]) -> Code:
        if not keys:
            return file
        if isinstance(keys[0], str) and keys[0] in fields:
            return fields[keys[0]]
        return draft.stand_in("file", {"file": file}, "a file has only `base64`, `filename` and `content_type` here")

    return read


def refuse_stored(value: Json) -> None:
    """An entry that is written out only points into ByteChef's storage, and the export lacks its bytes."""
    if isinstance(value, dict) and {"name", "url"} <= value.keys() <= {"name", "extension", "mimeType", "url"}:
        raise Unconvertible("it names a file in ByteChef's storage; give that as `{base64, filename}`")
    for part in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        refuse_stored(part)
