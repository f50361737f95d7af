"""What the text of a module that could not be imported shows of its workflows. It may not even be valid Python."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from mendflow.base.errors import Finding
from mendflow.definition.found import Module

_IMPORT = re.compile(r"^[ \t]*(?:from +(\.*)([\w.]*) +)?import +(\([^)]*|.*)", re.MULTILINE)
_ALIAS = re.compile(r"\bworkflow +as +(\w+)")
_FUNCTION = re.compile(r"\bdef +(\w+)")
_ID = re.compile(r"""\bid *= *(?:["']([^"'/\n]+)|(?:\w+\.)*(\w+))""")
_LITERAL = re.compile(r""""[^"\n]*"|'[^'\n]*'|#.*|\w+ *=|\b(?:True|False|None|async|\d\w*)\b""")


class Declared(NamedTuple):
    """A function with `@workflow`. `triggers` is all the text in which its triggers may be written."""

    id: str
    file: str
    triggers: str


class Unimported(NamedTuple):
    """A module's file, its error, and the workflows that it seems to define or import."""

    file: str
    error: Finding
    workflows: list[Declared]


def read_modules(modules: Iterable[Module], errors: list[Finding], folder: Path) -> Iterator[Unimported]:
    """The modules that these errors are of."""
    files = {f"cannot import {each.name!r}": _file(each.name, folder) for each in modules}
    for error in errors:
        file = files.get(error.message.partition(":")[0]) or str(error.file)
        texts = _with_imports(file, folder) if file.endswith(".py") else {}
        yield Unimported(file, error, list(_declared(file, texts)))


def text_of(file: Path) -> str:
    """The file's text, whatever its encoding, or none if it cannot be read."""
    with suppress(OSError):
        return file.read_bytes().replace(b"\0", b"").decode(errors="replace")  # it may be UTF-16
    return ""


def _file(module: str, folder: Path) -> str | None:
    path = "/".join(filter(None, module.split(".")))
    files = (f"{path}/__init__.py", f"{path}.py") if path else ()
    return next((file for file in files if os.path.isfile(folder / file)), None)  # noqa: PTH113 (it never raises)


def _with_imports(first: str, folder: Path) -> dict[str, str]:
    """The text of a file, and of the project's files that it imports, by their paths."""
    texts, files = {}, [first]
    for file in files:
        texts[file] = text_of(folder / file)
        for dots, parent, names in _IMPORT.findall(texts[file]):
            package = ".".join([*file.split("/")[: -len(dots)], parent]) if dots else parent
            for name in ("", *re.findall(r"[\w.]+", names)):
                if (imported := _file(f"{package}.{name}", folder)) and imported not in files:
                    files.append(imported)
    return texts


def _declared(module: str, texts: dict[str, str]) -> Iterator[Declared]:
    whole = "\n".join(texts.values())
    for file, text in texts.items():
        names = "|".join(["workflow", *_ALIAS.findall(text)])
        for decorated in re.split(rf"(?m)^@[\w.]*(?:{names})\b", text)[1:]:
            if (function := _FUNCTION.search(decorated)) and re.search(rf"\b{function[1]}\b", texts[module]):
                keys = decorated[: function.start()]
                is_elsewhere = re.search(r"\btriggers\b|\*\*", keys) and re.search(r"\w", _LITERAL.sub("", keys))
                yield Declared(_id(keys, f"{text}\n{whole}") or function[1], file, whole if is_elsewhere else keys)


def _id(keys: str, text: str) -> str | None:
    """The `id` among the keys, written in place or as a constant."""
    id = _ID.search(keys)
    if id and id[2]:
        id = re.search(rf"""(?m)^{id[2]}\b[^=\n]*= *["']([^"'/\n]+)""", text)
    return id[1] if id else None
