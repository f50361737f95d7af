"""A test case: what a run is given, how its actions reply, and what must come of it."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field

from mendflow.base.errors import Failure
from mendflow.base.values import Json
from mendflow.definition.documents import Pointer


@dataclass(slots=True, frozen=True)
class Reply:
    """What one call of an action does."""

    output: Json = None
    error: Failure | None = None
    takes: float = 0  # seconds; for ever, to run into the step's timeout
    beats: float = 0  # for how long a call that takes for ever keeps up its heartbeat
    as_usual: bool = False  # after that time, it does what it would with no mock


@dataclass(slots=True, frozen=True)
class Message:
    name: str
    body: Json = None
    after: float = 0  # seconds since the run's start


@dataclass(slots=True, kw_only=True)
class Case:
    workflow: str
    name: str = ""
    input: Json = field(default_factory=dict)
    mocks: Mapping[str, tuple[Reply, ...]] = field(default_factory=dict)  # the last reply repeats
    messages: tuple[Message, ...] = ()
    secrets: Mapping[str, str] = field(default_factory=dict)
    datastore: Mapping[str, Mapping[str, Json]] = field(default_factory=dict)  # by table and key
    functions: Mapping[str, Callable[..., object] | BaseException] = field(default_factory=dict)  # mocks in Python
    real: bool | Collection[str] = False  # the Python functions that are called, if they have no mock
    most_events: int | None = None  # calls and runs, if fewer than usual
    now: float | None = None
    expect: Mapping[str, Json] = field(default_factory=dict)
    file: str | None = None
    lines: Mapping[Pointer, int] = field(default_factory=dict)  # of the test, at (), and of each expectation
