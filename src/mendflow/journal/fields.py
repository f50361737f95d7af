"""The records that a step can have, each with its type. A step's address and a field give one record's address."""

from functools import lru_cache
from typing import Generic, Self, TypeVar

from mendflow.journal import records

R = TypeVar("R", bound=records.Record, covariant=True)


class Field(str, Generic[R]):
    """The suffix that turns a step's key into a record's key, with the type of that record."""

    kind: type[R]

    def __new__(cls, suffix: str, kind: type[R]) -> Self:
        field = super().__new__(cls, suffix)
        field.kind = kind
        return field


STARTED = Field("", records.Started)
ENDED = Field(":end", records.Ended)
DECISION = Field(":decision", records.Decision)
HALT = Field(":halt", records.Halt)
TRY_HALT = Field(":try:halt", records.Halt)  # the halt of a `try` list, from its step
ITEMS_HALT = Field(":items:halt", records.Halt)  # the halt of a loop's items, from its step
CARRY = Field(":carry", records.Carry)
DOUBTED = Field(":doubt", records.Doubted)
ANSWER = Field(":answer", records.Answer)
UNDO = Field(":owed", records.PendingUndo)
PARKED = Field(":parked", records.Parked)
CHILD_PARKS = Field(":children", records.Parked)  # what a call's child has parked
CURSOR = Field(":cursor", records.Cursor)
PREVIOUS = Field(":previous", records.Item)  # in a round's scope: the output of the round before
MENDED = Field(":mended", records.Item)  # of a body's loop: its list, if an item differs from that in `STARTED`
OUTPUT = Field("", records.Item)  # at `Address.output_of`
TAKEN = Field(":taken", records.Taken)
REMINDERS = Field(":reminders", records.Item)  # their `count`, and when the next is `due`: null while one runs
REJECTED = Field(":rejected", records.Taken)  # of a message's aside
ESCAPED = Field(":escaped", records.Escaped)  # of the workflow, or of an `each` in its item's scope

# At `Park.sequel`, each with the id of a run.
REDRIVEN = Field(":redriven", records.Item)  # the redrive of that parked work
SUPERSEDED = Field(":superseded", records.Item)  # a redrive of the work around it, which runs it anew

# Only the workflow has these.
TALLY = Field(":tally", records.Tally)
DECLARED = Field(":declared", records.Declared)
OUTCOME = Field(":outcome", records.Outcome)
FOCUS = Field(":focus", records.Focus)
EDITED = Field(":edits", records.Edited)
REQUEST = Field(":rollback", records.Item)  # the id of the latest request that reopened the run
ENVIRONMENT = Field(":environment", records.Item)  # the variables that it has used, if its version lacks some
RELISTED = Field(":relisted", records.Item)  # the steps that had happened in loops whose lists `--from` has read anew
REOPENED = Field(":reopened", records.Reopened)


@lru_cache(maxsize=1024)
def attempt(number: int) -> Field[records.Attempt]:
    """The step's failed attempt with this number, from 1."""
    return Field(f":{number}", records.Attempt)


@lru_cache(maxsize=1024)
def choice(site: str) -> Field[records.Choice]:
    """How one of the step's conditions was judged. `site` names the condition."""
    return Field(f":{site}", records.Choice)


def route(index: int | None) -> Field[records.Choice]:
    """Whether this route of a router matched."""
    return choice(f"route{index}")


def drawn(site: str) -> Field[records.Drawn]:
    """What `now()` and `uuid()` gave in one of the step's expressions."""
    return Field(f":drawn{site}", records.Drawn)


def site_of(field: Field[records.Choice]) -> str:
    """The name of the condition that a choice is about."""
    return field[1:]


def changed(name: str) -> Field[records.Choice]:
    """What `changed(name)` answered in a body."""
    return choice(f"changed{name.encode().hex()}")


def retried(part: int | None) -> Field[records.Focus]:
    """Says that a redrive tries the parked work in this part of the step again."""
    return Field(f":retried{part}", records.Focus)


BRANCH = choice("if")
UNTIL = choice("until")
