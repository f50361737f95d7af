"""Where a record lies in a run's journal. Only this package spells a scope or a key, or takes one apart.

A scope is the indexes of the loops around a step: `[3][0]`. A key is the step's id; the workflow's own is empty.
Steps that run because of another one lie in an aside of it: `charge!undo/refund`. A part of a step, such as its
`try` list, and each of its records but the first, follow a colon: `guard:try`, `charge:end`.
"""

import re
from collections.abc import Callable, Iterable, Mapping
from enum import StrEnum
from functools import partial
from typing import NamedTuple

_INDEX = re.compile(r"\d+")
_INDEXES = re.compile(r"(?:\[\d+\])+(?=/|$)")
_LABEL = re.compile(r"!\w+")
_ID = re.compile(r"(?:^|(?<=/))[^!:/]+")
_EARLIER = re.compile(r"[^!]*!earlier(\w+)/")
_OUTPUTS = "[]"
_AT_DEPTH = "#in"


class Aside(StrEnum):
    """Why steps run because of another step. The value begins the aside's label in a key."""

    HANDLER = "error"
    UNDO = "undo"
    FINALIZE = "finalize"
    MESSAGE = "message"
    VERIFY = "verify"
    REMIND = "remind"
    EARLIER = "earlier"  # holds the pending undos of steps whose records lie in another run; the label is that run


class Address(NamedTuple):
    """The position in a journal of a step, a part or an aside of one, or one of their records."""

    scope: str
    key: str

    # Going inward

    def aside(self, kind: Aside, label: object = "") -> "Address":
        """The aside of this step. `label` tells it from the others of its kind."""
        return Address(self.scope, f"{self.key}!{kind}{label}")

    def inner(self, id: str, scope: str) -> "Address":
        """The step with this id that lies in this aside, or in the workflow."""
        return address_of((scope, f"{self.key}/{id}" if self.key else id))

    def part(self, name: str, scope: str | None = None) -> "Address":
        """A part of this step. An item or a round has a scope of its own."""
        return Address(self.scope if scope is None else scope, f"{self.key}:{name}")

    def at(self, field: str) -> "Address":
        """The address of one of its records; `fields` names them."""
        return address_of((self.scope, self.key + field))

    def in_item(self, index: int) -> "Address":
        """This loop as seen from the scope of one of its items or rounds."""
        return Address(f"{self.scope}[{index}]", self.key)

    def in_scope(self, scope: str) -> "Address":
        """The same key in another scope."""
        return Address(scope, self.key)

    @property
    def outputs_scope(self) -> str:
        """The scope that holds the outputs of this loop's finished items."""
        return f"{self.scope}{self.key}{_OUTPUTS}"

    def output_of(self, index: int) -> "Address":
        """Where the output of this loop's item lies."""
        return Address(self.outputs_scope, str(index))

    def earlier(self, run: str, step: "Address") -> "Address":
        """Where the pending undo of another run's step lies, under this step or the workflow."""
        return self.aside(Aside.EARLIER, run).inner(step.key, step.scope)

    # Going outward

    def origin(self) -> tuple[str | None, "Address"]:
        """The run and the address that `earlier` was given; or else None and this address."""
        found = _EARLIER.match(self.key)
        return (found[1], Address(self.scope, self.key[found.end() :])) if found else (None, self)

    @property
    def step(self) -> str:
        """The id of the innermost step."""
        return self.key.rpartition("/")[2].partition(":")[0].partition("!")[0]

    @property
    def path(self) -> str:
        """The step as people name it: `send[3]`."""
        return path_of(self.step, self.scope)

    @property
    def ids(self) -> list[str]:
        """The ids of the steps in whose asides it lies, from the outermost, and then its own."""
        return _ID.findall(self.key)

    def split(self) -> tuple["Address", str]:
        """The step or aside that a record or a part belongs to, and the rest, which `at` puts back."""
        key, colon, rest = self.key.partition(":")
        return Address(self.scope, key), colon + rest

    @property
    def holder(self) -> "Address":
        """The aside that this step lies directly in; its key is empty for the workflow."""
        return Address(self.scope, self.key.rpartition("/")[0])

    def naming(self) -> tuple["Address | None", str, str]:
        """The aside that this step lies directly in, if any, the step's id, and its path."""
        scope, key = self
        if not scope and "/" not in key and _AT_DEPTH not in key:
            return None, key, key
        aside, _, id = key.rpartition("/")
        return Address(scope, aside) if aside else None, id, path_of(id, scope)

    @property
    def asides(self) -> list["Address"]:
        """Every aside on the way here, from the outermost, each with this scope."""
        if "!" not in self.key:
            return []
        return [Address(self.scope, self.key[: label.end()]) for label in _LABEL.finditer(self.key)]

    @property
    def holders(self) -> list["Address"]:
        """The workflow, then each aside on the way here that holds steps."""
        return [WORKFLOW, *(aside for aside in self.asides if self.is_step_of(aside))]

    @property
    def owner(self) -> "Address":
        """The step that this aside belongs to."""
        return Address(self.scope, self.key.rpartition("!")[0])

    @property
    def kind(self) -> Aside | None:
        """The kind of aside that this is, if it is one."""
        _, mark, label = self.key.rpartition("/")[2].rpartition("!")
        return next(kind for kind in Aside if label.startswith(kind)) if mark else None

    @property
    def is_output(self) -> bool:
        """Whether it lies among the outputs of a loop's items."""
        return self.scope.endswith(_OUTPUTS)

    # Comparing

    def lies_in(self, other: "Address") -> bool:
        """Whether it is that step or aside, one of its records or parts, or anything in its asides."""
        is_inside = self.key.startswith(other.key) and self.key[len(other.key) :][:1] in ("", ":", "!", "/")
        return is_inside and is_within(self.scope, other.scope)

    def is_step_of(self, aside: "Address") -> bool:
        """Whether it is one of that aside's steps or lies below one, and is no record of the aside itself."""
        return self.key.startswith(f"{aside.key}/")

    def lies_in_aside_of(self, step: "Address") -> bool:
        """Whether it lies in any aside of the step with that key."""
        return self.key.startswith(f"{step.key}!")

    def lies_in_aside(self, kind: Aside, below: "Address | None" = None) -> bool:
        """Whether an aside of this kind is on the way here; with `below`, on the way from there."""
        return f"!{kind}" in self.key[len(below.key) if below else 0 :]

    def renamed(self, ids: Mapping[str, str]) -> "Address":
        """A copy with each step's id replaced by its new one, if it has one."""
        return Address(self.scope, _ID.sub(lambda id: ids.get(id[0], id[0]), self.key))

    def as_seed(self, run: str) -> str:
        """What the idempotency key of the action here is a hash of."""
        return f"{run} {self.scope} {self.key}"


# An address from its scope and key as a pair. Each step makes some, and this takes half the time of calling the class.
address_of: Callable[[tuple[str, str]], Address] = partial(tuple.__new__, Address)

WORKFLOW = Address("", "")
NO_ITEM = "[?]"  # in a scope, stands for an item of another run that this one does not have; it is never stored


def indexes(scope: str) -> list[int]:
    """`[3][0]` gives 3 and 0."""
    return [int(index) for index in _INDEX.findall(scope)]


def scope_of(numbers: Iterable[int | str]) -> str:
    """3 and 0 give `[3][0]`."""
    return "".join(f"[{number}]" for number in numbers)


def scopes_to(scope: str) -> list[str]:
    """`[3][0]` gives the workflow's scope, `[3]` and `[3][0]`."""
    return ["", *(scope[: end.end()] for end in re.finditer("]", scope))]


def sequels_scope(scope: str) -> str:
    """The scope that says what became of the work that was parked in this one. A redrive does not copy it."""
    return f"{scope} parked{_OUTPUTS}"


def outer_scope(scope: str) -> str:
    """`[3][0]` gives `[3]`."""
    return scope.rpartition("[")[0]


def paths_of(step: str, scopes: Iterable[str]) -> list[str]:
    """The step with that id in each of these scopes, as people name it."""
    return [step + scope for scope in scopes]


def is_within(scope: str, outer: str) -> bool:
    """Whether the scope is that one, or lies inside it."""
    return scope.startswith(outer)


def without_indexes(path: str) -> str:
    """`order[2]/send[3][0]` gives `order/send`."""
    return _INDEXES.sub("", path)


def at_depth(id: str, depth: int) -> str:
    """Another id with the same path, for a body that calls one step inside different numbers of loops."""
    return f"{id}{_AT_DEPTH}{depth}"


def path_of(id: str, scope: str = "") -> str:
    """The step with this id as people name it: `send[3]`."""
    return id.partition(_AT_DEPTH)[0] + scope


def from_path(path: str) -> Address:
    """The address that a path such as `send[3]` stands for, outside any aside."""
    id, bracket, rest = path.partition("[")
    return Address(scope_of(indexes(bracket + rest)), id)
