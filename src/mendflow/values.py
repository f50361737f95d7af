"""JSON values: the only data that passes between steps."""

import math
import os
import random
import time
from collections.abc import Iterable
from datetime import UTC, datetime
from itertools import chain
from typing import Any, TypeAlias

import msgspec

Json: TypeAlias = Any

DEEPEST = 200
_BUILT_IN = {dict, list, tuple, str, int, float, bool, type(None)}

decode = msgspec.json.Decoder().decode


def _plain(value: object) -> Json:
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json")
    for base in (str, int, float):
        if isinstance(value, base):
            return base(value)
    raise TypeError(f"a value of type {type(value).__name__} has no JSON form")


encode = msgspec.json.Encoder(enc_hook=_plain).encode


def encode_exactly(value: object) -> bytes:
    """Like `encode`, but refuses what would not come back the same: NaN, infinity and very deep nesting."""
    data = encode(value)
    if b"null" in data or (len(data) > 2 * DEEPEST and data.count(b"[") + data.count(b"{") > DEEPEST):
        _look_into(value)
    return data


def _look_into(value: object) -> None:
    """Level by level, so that a million values need no loop in Python."""
    level: list[Any] = [value]
    for _ in range(DEEPEST + 1):
        kinds = set(map(type, level))
        if not kinds <= _BUILT_IN:
            level = [part if type(part) in _BUILT_IN else msgspec.to_builtins(part, enc_hook=_plain) for part in level]
            kinds = set(map(type, level))
        if float in kinds and not all(map(math.isfinite, filter(float.__instancecheck__, level))):
            raise ValueError("NaN and infinity have no JSON form")
        inner: list[Iterable[Any]] = [map(dict.values, filter(dict.__instancecheck__, level))] if dict in kinds else []
        inner += [filter(kind.__instancecheck__, level) for kind in kinds & {list, tuple}]
        if not inner:
            return
        level = list(chain.from_iterable(chain(*inner)))
    raise ValueError(f"it is nested more than {DEEPEST} levels deep")


def merge_patch(target: Json, patch: Json) -> Json:
    """RFC 7386."""
    if not isinstance(patch, dict):
        return patch
    merged = dict(target) if isinstance(target, dict) else {}
    for key, value in patch.items():
        if value is None:
            merged.pop(key, None)
        else:
            merged[key] = merge_patch(merged.get(key), value)
    return merged


def iso(moment: float) -> str:
    return datetime.fromtimestamp(moment, UTC).isoformat("T", "milliseconds")[:-6] + "Z"


_last_tick = 0
_clock_offset = 0
_random = random.Random()  # not the module's own, which a program may seed
os.register_at_fork(after_in_child=_random.seed)


def align_ids(offset: float) -> None:
    """Makes ids follow a clock that is that many seconds ahead of this machine's, so all workers' ids sort alike."""
    global _clock_offset, _last_tick
    if abs(offset * 1e6 - _clock_offset) > 1e6:
        _last_tick = 0
    _clock_offset = int(offset * 1e6)


def new_id() -> str:
    """Ids sort by the time they were made, which keeps lists ordered and index writes together."""
    global _last_tick
    _last_tick = tick = max(time.time_ns() // 1000 + _clock_offset, _last_tick + 1)
    return f"{tick:013x}{_random.getrandbits(28):07x}"
