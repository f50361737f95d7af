"""`MENDFLOW_VAR_NAME` in the environment replaces the entry of `vars` with that name."""

import os
from collections.abc import Mapping
from typing import NamedTuple

import msgspec

from mendflow.base.values import Json, decode

PREFIX = "MENDFLOW_VAR_"

_FLAGS = {"true": True, "yes": True, "on": True, "1": True, "false": False, "no": False, "off": False, "0": False}


class Applied(NamedTuple):
    """What the environment makes of a project's `vars`."""

    vars: Mapping[str, Json]
    used: tuple[str, ...] = ()  # the variables that replace an entry, by `variable_of`
    unused: tuple[str, ...] = ()  # those that name no entry, as they are spelt
    mistakes: tuple[str, ...] = ()


def variable_of(name: str) -> str:
    """The usual spelling of the variable for this entry."""
    return PREFIX + name.upper().replace("-", "_")


def given() -> dict[str, str]:
    """This process's variables, by what follows the prefix."""
    return {name[len(PREFIX) :]: os.environ[name] for name in os.environ if name.upper().startswith(PREFIX)}


def apply(written: Mapping[str, Json]) -> Applied:
    """Replaces each entry that has a variable. One whose variable cannot be read stays, and is a mistake."""
    replaced: dict[str, Json] = {}
    unused, mistakes = [], []
    for name, text in sorted(given().items()):
        entries = [name] if name in written else [each for each in written if variable_of(each) == variable_of(name)]
        if not entries:
            unused.append(PREFIX + name)
            continue
        try:
            if len(entries) > 1:
                raise ValueError(f"could mean `{entries[0]}` or `{entries[1]}`; spell it as the entry is spelt")
            value = _read(text, written[entries[0]])
            if replaced.setdefault(entries[0], value) != value:
                raise ValueError("is also set in another letter case; keep one")
        except ValueError as error:
            mistakes.append(f"the environment variable {PREFIX}{name} {error}")
    used = tuple(sorted(set(map(variable_of, replaced))))
    return Applied({**written, **replaced} if replaced else written, used, tuple(unused), tuple(mistakes))


def _read(text: str, entry: Json) -> Json:
    """Reads the text as the type that the entry has."""
    if text != text.encode(errors="replace").decode():
        raise ValueError("is not UTF-8 text")
    if entry is None or isinstance(entry, str):
        return text
    if isinstance(entry, bool):
        if (flag := _FLAGS.get(text.strip().lower())) is None:
            raise ValueError("must be true or false, like its entry in `vars`")
        return flag
    try:
        value = decode(text.encode())
    except (msgspec.DecodeError, ValueError, RecursionError):
        value = None
    if _kind(value) != _kind(entry):
        raise ValueError(f"must be {_kind(entry)}, like its entry in `vars`")
    return value


def _kind(value: Json) -> str | None:
    if value is None or isinstance(value, str | bool):
        return None
    return "a list in JSON" if isinstance(value, list) else "a map in JSON" if isinstance(value, dict) else "a number"
