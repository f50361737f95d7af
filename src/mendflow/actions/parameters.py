"""The names that an action takes, and how a built-in declares its parameters."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

import msgspec

from mendflow.actions.failures import suggestion, unfit
from mendflow.base.values import Json, encode


class Fields(msgspec.Struct, forbid_unknown_fields=True):
    pass


def about(description: str) -> msgspec.Meta:
    return msgspec.Meta(description=description)


def as_text(value: Json) -> str:
    """Text as it is, and anything else as JSON, just as inside a longer expression."""
    return value if isinstance(value, str) else encode(value).decode()


@dataclass(slots=True, frozen=True)
class ParameterNames:
    action: str
    known: frozenset[str]
    required: frozenset[str]
    takes_any: bool = False

    def mistakes(self, given: Collection[str]) -> Iterator[str]:
        for name in given:
            if name not in self.known and not self.takes_any:
                hint = suggestion(name, self.known) or f"; it takes {', '.join(sorted(self.known)) or 'none'}"
                yield f"{self.action} has no parameter {name!r}{hint}"
        for name in sorted(self.required.difference(given)):
            yield f"{self.action} needs the parameter {name!r}"

    def check(self, params: Json) -> dict[str, Json]:
        if params is None:
            params = {}
        elif not isinstance(params, dict):
            raise unfit(f"`with` of {self.action} must be a map of parameters, not {type(params).__name__}")
        if not (params.keys() >= self.required and (self.takes_any or self.known.issuperset(params))):
            raise unfit(". ".join(self.mistakes(params)))
        checked: dict[str, Json] = params
        return checked
