"""JSON values: the only data that passes between steps."""

import math
import os
import random
from collections.abc import Iterable
from datetime import UTC, datetime
from decimal import Decimal
from functools import lru_cache
from itertools import chain
from typing import TYPE_CHECKING, Any, TypeAlias

import msgspec

from mendflow.base import bulky, json_parts
from mendflow.base.long_text import LongText
from mendflow.base.steady_clock import SteadyClock

# JSON as users and expressions meet it. It is not checked, so that `run.output["id"]` needs no cast.
Json: TypeAlias = Any

# The user's data as the journal and the walk carry it. mypy lets them pass it on, but not look inside unchecked.
if TYPE_CHECKING:
    Data: TypeAlias = object
else:
    Data = Any  # msgspec would take `object` for a class of ours, and check each value

DEEPEST = 200
_BUILT_IN = {dict, list, tuple, str, int, float, bool, type(None)}

_SURE_DIGITS = 15  # a float holds any number of this many digits
_DIGITS_AS_ZEROS = bytes.maketrans(b"123456789.", b"0" * 10)
_WORTH_A_SEARCH = 512
_BYTES_PER_FLOAT = 64
_WINDOW = 1 << 18


class LongNumber(float):
    """A number with more digits than a float holds. It computes as the nearest float, and is written as it came."""

    __slots__ = ("text",)

    def __init__(self, text: str) -> None:
        self.text = text

    def __repr__(self) -> str:
        return self.text

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return LongNumber, (self.text,)

    def __int__(self) -> int:
        return int(Decimal(self.text))

    def is_integer(self) -> bool:
        """Whether the exact number, not its nearest float, is whole."""
        return Decimal(self.text) == int(self)


SCALARS = frozenset({str, int, float, bool, type(None), LongNumber})

_encode_plain = msgspec.json.Encoder().encode


def read_number(text: str) -> float:
    """The float that the text spells, or a `LongNumber` if that float would be written with other digits."""
    number = float(text)
    if not math.isfinite(number):
        raise ValueError("Number out of range")
    if len(text) <= _SURE_DIGITS or not number or (shortest := _encode_plain(number).decode()) == text:
        return number
    exact = Decimal(text)
    return number if exact == Decimal(shortest) else LongNumber(str(exact))


def decoder(kind: Any = Any) -> "msgspec.json.Decoder[Any]":
    """Reads JSON as that type, and rounds no number in its untyped parts."""
    return msgspec.json.Decoder(kind, float_hook=read_number)


_decode_exactly = decoder().decode
_decode_quickly = msgspec.json.Decoder().decode


def decode(data: bytes | str | msgspec.Raw) -> Json:
    """The value of that JSON, with no number rounded."""
    if len(data) < _WORTH_A_SEARCH:
        return _decode_exactly(data)
    if not isinstance(data, bytes):
        return decode(data.encode()) if isinstance(data, str) and len(data) > bulky.BYTES else _decode_exactly(data)
    return _decode_bytes(data) if len(data) <= bulky.BYTES else json_parts.decoded(data, _decode_bytes)


def decode_in_parts(data: bytes) -> Json:
    """Like `decode`, for a thread that has a piece of a bulky value."""
    return decode(data) if len(data) <= 2 * json_parts.WINDOW else json_parts.decoded(data, _decode_bytes)


def _decode_bytes(data: bytes) -> Json:
    if len(data) < _WINDOW and data.count(b".") * _BYTES_PER_FLOAT < len(data):
        return _decode_exactly(data)
    # With many floats, a search for a long row of digits costs far less than a call for each.
    row = b"0" * (_SURE_DIGITS + 1)
    for start in range(0, len(data), _WINDOW):
        if row in data[start : start + _WINDOW + len(row)].translate(_DIGITS_AS_ZEROS):
            return _decode_long_rows(data)
    return _decode_quickly(data)


def _decode_long_rows(data: bytes) -> Json:
    """Decodes JSON with long runs of digits. If it has many floats, a round trip shows whether any was rounded."""
    if data.count(b".") * _BYTES_PER_FLOAT > len(data):
        value = _decode_quickly(data)
        if _encode_plain(value) == data:
            return value
        del value
    return _decode_exactly(data)


def to_builtins(value: object) -> Json:
    """A struct as maps and lists."""
    return msgspec.to_builtins(value, builtin_types=(LongNumber,), enc_hook=_plain)


def copy_of(data: Json) -> Json:
    """A copy of JSON data that may be changed. It shares its texts and numbers with the original."""
    if type(data) is dict and SCALARS.issuperset(map(type, data.values())):
        return data.copy()
    return data if type(data) in SCALARS else to_builtins(data)


def _plain(value: object) -> Json:
    if type(value) is LongNumber:
        return msgspec.Raw(value.text)
    if type(value) is LongText:
        return str(value)
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json")
    for base in (str, int, float):
        if isinstance(value, base):
            return base(value)
    raise TypeError(f"a value of type {type(value).__name__} has no JSON form")


encode = msgspec.json.Encoder(enc_hook=_plain).encode
encode_sorted = msgspec.json.Encoder(enc_hook=_plain, order="sorted").encode


def encode_in_parts(value: object) -> bytes:
    """Like `encode`, for a thread that has a bulky value."""
    return json_parts.encoded(value, lambda part, _: encode(part))


def encode_exactly(value: object) -> bytes:
    """Like `encode`, but refuses what would not come back the same: NaN, infinity and very deep nesting."""
    try:
        if bulky.held and bulky.is_bulky(value):
            return json_parts.encoded(value, _encode_part)
        data = encode(value)
        # `in` would first try the bytes as a number, and build the error for that.
        if data.find(b"null") >= 0 or (len(data) > 2 * DEEPEST and data.count(b"[") + data.count(b"{") > DEEPEST):
            _look_into(value, DEEPEST)
        return data
    except (TypeError, ValueError) as error:
        if isinstance(error, _TooDeep) or not (path := _path_to_fault(value)):
            raise
        raise ValueError(f"{'.'.join(map(str, path))}: {error}") from None


def _encode_part(part: object, depth: int) -> bytes:
    data, room = encode(part), DEEPEST - depth
    if b"null" in data or data.count(b"[") + data.count(b"{") > room:
        _look_into(part, room)
    return data


class _TooDeep(ValueError):
    pass


def _path_to_fault(value: object) -> list[object]:
    for key, part in value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ():
        try:
            _encode_part(part, 0)
        except (TypeError, ValueError):
            return [key, *_path_to_fault(part)]
    return []


def _look_into(value: object, room: int) -> None:
    """Raises for NaN, infinity or deep nesting. It goes level by level, to avoid a Python loop over each value."""
    level: list[Any] = [value]
    for _ in range(room + 1):
        kinds = set(map(type, level))
        if not kinds <= _BUILT_IN:
            level = [part if type(part) in _BUILT_IN else to_builtins(part) for part in level]
            kinds = set(map(type, level))
        if float in kinds and not all(map(math.isfinite, filter(float.__instancecheck__, level))):
            raise ValueError("NaN and infinity have no JSON form")
        inner: list[Iterable[Any]] = [map(dict.values, filter(dict.__instancecheck__, level))] if dict in kinds else []
        inner += [filter(kind.__instancecheck__, level) for kind in kinds & {list, tuple}]
        if not inner:
            return
        level = list(chain.from_iterable(chain(*inner)))
    raise _TooDeep(f"it is nested more than {DEEPEST} levels deep")


def merge_patch(target: Json, patch: Json) -> Json:
    """Applies a JSON merge patch (RFC 7386) to a copy of `target`."""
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
    """A Unix time as ISO 8601 text in UTC, with milliseconds."""
    seconds, microseconds = divmod(round(moment * 1_000_000), 1_000_000)
    return f"{_iso_second(seconds)}.{microseconds // 1000:03}Z"


@lru_cache(maxsize=8)
def _iso_second(seconds: int) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat()[:-6]


_last_tick = 0
_clock = SteadyClock()
_clock_offset = 0
_random = random.Random()  # not the module's own, which a program may seed
os.register_at_fork(after_in_child=_random.seed)


def align_ids(now: float) -> None:
    """Makes ids follow the store's clock, which shows `now`, so all workers' ids sort alike."""
    global _clock_offset, _last_tick
    offset = now - _clock.now()
    if abs(offset * 1e6 - _clock_offset) > 1e6:
        _last_tick = 0
    _clock_offset = int(offset * 1e6)


def new_id() -> str:
    """A new id. Ids sort by the time they were made, which keeps lists ordered and index writes together."""
    global _last_tick
    _last_tick = tick = max(int(_clock.now() * 1e6) + _clock_offset, _last_tick + 1)
    return f"{tick:013x}{_random.getrandbits(28):07x}"
