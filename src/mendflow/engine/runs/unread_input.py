"""A large input that no expression reads stays JSON text, as Python's objects would take up to 30 times the memory."""

from dataclasses import fields, is_dataclass
from functools import lru_cache
from itertools import accumulate

import msgspec

from mendflow.base import json_parts
from mendflow.base.values import DEEPEST, decode, encode
from mendflow.definition.tree import Workflow

_WINDOW = json_parts.WINDOW
_UP_OR_DOWN = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")
_NOT_BRACKETS = bytes(set(range(256)) - set(b"[{]}"))
_TO_SPACES = bytes.maketrans(b"[{]}:,", b"      ")


@lru_cache(maxsize=1024)
def reads_input(workflow: Workflow) -> bool:
    """Whether a schema or any expression of a run needs the input as a value."""
    wanted = set(workflow.input_names)

    def reads(part: object) -> bool:
        if hasattr(part, "render"):
            return not wanted.isdisjoint(part.names)  # type: ignore[attr-defined]
        if is_dataclass(part):
            return any(reads(getattr(part, field.name)) for field in fields(part))
        return isinstance(part, tuple | list) and any(map(reads, part))

    parts = (
        workflow.steps,
        workflow.on_error,
        workflow.finalize,
        workflow.output,
        workflow.labels,
        workflow.keyed_rules(),
    )
    return workflow.input_schema is not None or workflow.body is not None or reads(parts)


def normalized(raw: msgspec.Raw) -> bytes:
    """This JSON with its texts spelt as `encode` spells them, which the search for secrets relies on.

    It is decoded a window at a time. Raises `ValueError` if the whole could not be decoded, or is nested too deeply.
    """
    data = json_parts.compacted(bytes(raw))
    if b"\\" in data:
        # Valid JSON holds no control character, so two can stand for the escapes that hide where a text ends.
        data = data.replace(b"\\\\", b"\x01").replace(b'\\"', b"\x02")
    done, start, depth = [], 0, 0
    while start < len(data):
        end = data.find(b",", start + _WINDOW) + 1 or len(data)
        if data.count(b'"', start, end) % 2:
            end = data.index(b'"', end) + 1
        parts, start = data[start:end].split(b'"'), end
        between = b"".join(parts[::2])
        steps = memoryview(between.translate(_UP_OR_DOWN, _NOT_BRACKETS)).cast("b")
        if max(accumulate(steps, initial=depth)) > DEEPEST:
            raise ValueError(f"it is nested more than {DEEPEST} levels deep")
        depth += sum(steps)
        decode(b"[%s]" % b",".join(between.translate(_TO_SPACES).split()))  # a number may be out of range
        if texts := parts[1::2]:
            listed = (b'["%s"]' % b'","'.join(texts)).replace(b"\x01", b"\\\\").replace(b"\x02", b'\\"')
            parts[1::2] = map(encode, decode(listed))
        done.append(b"".join(parts))
    return b"".join(done)
