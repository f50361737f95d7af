"""A compiled workflow: the tree that the interpreter walks. Durations are seconds."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, Protocol

from mendflow.base.values import Json
from mendflow.definition.documents import Pointer

Directive = Literal["resume", "ignore", "break", "commit", "rollback", "stop"]
Steps = tuple["Step", ...]
UNASSIGNED = ("inherit", "disabled")  # what `error_workflow` may say in place of an id


class Template(Protocol):
    """A value with expressions in it, or a condition (which renders as a bool)."""

    @property
    def source(self) -> Json: ...

    @property
    def names(self) -> frozenset[str]:
        """The top-level names that it reads; `now` and `uuid` are among them when it calls them."""

    def render(self, names: Mapping[str, Any]) -> Json:
        """Raises `Failed` with an `ExpressionError`. The result may share parts with `names`."""


@dataclass(slots=True, frozen=True, kw_only=True)
class Backoff:
    attempts: int = 3
    delay: float = 1
    backoff: float = 2
    max_delay: float = 100
    jitter: float = 0.1

    def wait_after(self, attempt: int) -> float:
        """The wait before jitter."""
        try:
            return min(self.delay * float(self.backoff) ** (attempt - 1), self.max_delay)
        except OverflowError:
            return self.max_delay


@dataclass(slots=True, frozen=True, kw_only=True)
class Retry(Backoff):
    errors: frozenset[str] | None = None
    excepted: frozenset[str] = frozenset()
    when: Template | None = None


@dataclass(slots=True, frozen=True, kw_only=True)
class Timeouts:
    attempt: float | None = None
    heartbeat: float | None = None
    queue: float | None = None
    total: float | None = None


@dataclass(slots=True, eq=False, kw_only=True)
class Handler:
    errors: frozenset[str] | None = None
    when: Template | None = None
    steps: Steps = ()
    then: Directive = "ignore"
    output: Template | None = None
    redrive: Backoff | None = None
    pointer: Pointer = ()


@dataclass(slots=True, eq=False, kw_only=True)
class Step:
    kind: ClassVar[str]

    id: str
    numbered: bool = False  # the id was made up from the kind and a count, so an edit can shift it
    name: str | None = None
    when: Template | None = None
    on_error: tuple[Handler, ...] = ()
    continue_on_error: bool = False
    finalize: Steps = ()
    pointer: Pointer = ()  # its place in the document; `Checked.place` turns that into a file and line

    def bodies(self) -> tuple[Steps, ...]:
        """The lists of steps that this one runs as its own work."""
        return ()

    def asides(self) -> tuple[Steps, ...]:
        """The lists of steps that run because of this one: handlers' routes, `finalize`, `undo` and `verify`."""
        return (*(handler.steps for handler in self.on_error), self.finalize)


@dataclass(slots=True, eq=False, kw_only=True)
class Effect(Step):
    """A step that reaches outside the run. `retry` and `timeout` have all defaults applied."""

    params: Template
    retry: Retry
    timeout: Timeouts
    undo: Steps = ()

    def asides(self) -> tuple[Steps, ...]:
        return (*Step.asides(self), self.undo)


@dataclass(slots=True, eq=False, kw_only=True)
class Verify:
    """Steps that find out whether an attempt with an unknown outcome took effect."""

    steps: Steps
    after: float | None = None  # the wait for a request that may still be on its way; None for the default
    pointer: Pointer = ()  # of the list of steps


@dataclass(slots=True, eq=False, kw_only=True)
class Action(Effect):
    kind = "action"

    action: str
    shown_params: Template | None = None  # `params` with `***` for each expression that reads a secret, if any does
    idempotent: Callable[[Json], bool]  # of the rendered parameters, as `http` depends on its method
    isolate: bool = False
    may_pend: bool = False  # an attempt may leave its work going on elsewhere
    cost: float = 1
    verify: Verify | None = None
    function: Any = None  # what a body has at hand, and so need not be found by its name

    def asides(self) -> tuple[Steps, ...]:
        return (*Effect.asides(self), self.verify.steps if self.verify else ())


@dataclass(slots=True, eq=False, kw_only=True)
class Call(Effect):
    kind = "call"

    workflow: Template
    wait: bool = True


@dataclass(slots=True, eq=False, kw_only=True)
class Set(Step):
    kind = "set"

    value: Template


@dataclass(slots=True, eq=False, kw_only=True)
class If(Step):
    kind = "if"

    condition: Template
    then: Steps = ()
    otherwise: Steps = ()

    def bodies(self) -> tuple[Steps, ...]:
        return (self.then, self.otherwise)


@dataclass(slots=True, eq=False, kw_only=True)
class Block(Step):
    """A step with one list of steps."""

    steps: Steps

    def bodies(self) -> tuple[Steps, ...]:
        return (self.steps,)


@dataclass(slots=True, eq=False, kw_only=True)
class Group(Block):
    kind = "group"


@dataclass(slots=True, eq=False, kw_only=True)
class Try(Block):
    kind = "try"

    catch: Steps = ()
    catch_when: Template | None = None

    def bodies(self) -> tuple[Steps, ...]:
        return (self.steps, self.catch)


@dataclass(slots=True, eq=False, kw_only=True)
class Route:
    steps: Steps
    when: Template | None = None
    fallback: bool = False
    pointer: Pointer = ()


@dataclass(slots=True, eq=False, kw_only=True)
class Router(Step):
    kind = "router"

    routes: tuple[Route, ...]

    def bodies(self) -> tuple[Steps, ...]:
        return tuple(route.steps for route in self.routes)


@dataclass(slots=True, eq=False, kw_only=True)
class Parallel(Block):
    kind = "parallel"

    def bodies(self) -> tuple[Steps, ...]:
        return tuple((branch,) for branch in self.steps)


@dataclass(slots=True, eq=False, kw_only=True)
class ForEach(Block):
    kind = "for_each"

    items: Template
    alias: str | None = None  # `as`: a second name for `item`
    concurrency: int = 1
    max_errors: Callable[[int], float] | None = None  # of the number of items


@dataclass(slots=True, eq=False, kw_only=True)
class Repeat(Block):
    kind = "repeat"

    until: Template | None = None
    max: int = 10_000


@dataclass(slots=True, eq=False, kw_only=True)
class Sleep(Step):
    kind = "sleep"

    seconds: Template  # renders as a number; a value that is no duration raises a `DataError`


@dataclass(slots=True, eq=False, kw_only=True)
class Remind:
    """Steps that run at intervals while a `wait_for` has no message."""

    every: float
    steps: Steps


@dataclass(slots=True, eq=False, kw_only=True)
class WaitFor(Block):
    kind = "wait_for"

    message: Template  # renders as the message's name
    timeout: Template | None = None  # like `Sleep.seconds`
    remind: Remind | None = None

    def asides(self) -> tuple[Steps, ...]:
        return (*Step.asides(self), self.remind.steps if self.remind else ())


@dataclass(slots=True, eq=False, kw_only=True)
class Fail(Step):
    kind = "fail"

    error: Template  # renders as {type, message, details}, the first two as text


@dataclass(slots=True, eq=False, kw_only=True)
class Exit(Step):
    kind = "exit"

    target: Literal["route", "loop", "workflow"]


@dataclass(slots=True, frozen=True, kw_only=True)
class Throttle:
    every: float
    by: Literal["group", "workflow", "all"] = "group"


@dataclass(slots=True, frozen=True, kw_only=True)
class ErrorTrigger:
    watch: tuple[str, ...] | Literal["all"] | None = None
    include_data: bool = True
    kinds: frozenset[str] = frozenset()  # the compiler spells out `all`, and the default
    throttle: Throttle | None = None
    pointer: Pointer = ()


@dataclass(slots=True, frozen=True, kw_only=True)
class PlainHmac:
    """An HMAC of the body alone, which the sender puts in a header."""

    header: str
    hash: str = "sha256"
    encoding: Literal["hex", "base64"] = "hex"
    prefix: str = ""


@dataclass(slots=True, frozen=True, kw_only=True)
class WebhookTrigger:
    path: str  # with no slash at either end
    key: Template | None = None
    methods: tuple[str, ...] = ("POST",)
    auth: Literal["bearer", "none", "token", "hmac"] = "bearer"
    header: str | None = None  # that holds the token, or a plain HMAC
    signing: str | PlainHmac | None = None  # for `hmac`; a text names a sender's style
    secret: str | None = None  # a secret's name; for `bearer`, none means the server's own tokens
    wait: bool = False
    pointer: Pointer = ()

    @property
    def address(self) -> str:
        return f"hooks/{self.path}"


@dataclass(slots=True, frozen=True, kw_only=True)
class ScheduleTrigger:
    cron: str | None = None
    every: float | None = None
    timezone: str = "UTC"
    catchup: float = 3600
    overlap: Literal["skip", "queue", "allow"] = "skip"
    expect_within: float | None = None
    pointer: Pointer = ()


@dataclass(slots=True, frozen=True, kw_only=True)
class NexusTrigger:
    operation: str
    auth: Literal["bearer", "none"] = "bearer"
    secret: str | None = None  # as a webhook's
    pointer: Pointer = ()

    @property
    def address(self) -> str:
        return f"nexus/{self.operation}"


@dataclass(slots=True, frozen=True)
class KeyLimit:
    """`concurrency` or `sequential` with a `key`: the limit holds for the runs of each key apart."""

    key: Template
    limit: int = 1
    sequential: bool = False

    @property
    def written_as(self) -> str:
        """The workflow's key that it stands under."""
        return "sequential" if self.sequential else "concurrency"


@dataclass(slots=True, frozen=True)
class Debounce:
    """Starts with one `key` are one run, which begins after `period` seconds without another, or after `max`."""

    key: Template
    period: float
    max: float | None = None
    written_as: str = "debounce"


@dataclass(slots=True, eq=False, kw_only=True)
class Workflow:
    id: str
    version: str  # a hash of `source`
    source: Json  # all that `compile_workflow` needs to make this again: id, document, project defaults and vars
    name: str
    steps: Steps
    body: str | None = None  # `module:function` of a workflow in Python, whose steps are known only from a run
    vars: Mapping[str, Json] = field(default_factory=dict)
    trigger_ids: tuple[str, ...] = ()
    error_trigger: ErrorTrigger | None = None
    input_schema: Json = None
    on_error: tuple[Handler, ...] = ()
    on_failure: Literal["stop", "rollback"] = "stop"
    finalize: Steps = ()
    output: Template | None = None
    timeout: float | None = None
    error_workflow: str = "inherit"  # or `disabled`, or a workflow's id
    auto_commit: bool = True
    enabled: bool = True
    webhooks: tuple[WebhookTrigger, ...] = ()
    schedules: tuple[ScheduleTrigger, ...] = ()
    nexus_triggers: tuple[NexusTrigger, ...] = ()
    expect_success_every: float | None = None
    concurrency: int | None = None
    sequential: bool = False
    key_limit: KeyLimit | None = None  # it stands in place of the one of those two that has a `key`
    debounce: Debounce | None = None
    pause_after_failures: int | None = None
    confidential: bool = False
    labels: tuple[tuple[str, Template], ...] = ()
    origins: frozenset[str] = frozenset()  # of the URLs written in it, in `vars` and under `hosts`
    ways: object = field(default=None, init=False, repr=False)  # kept here by `layout.ways`

    def asides(self) -> tuple[Steps, ...]:
        return (*(handler.steps for handler in self.on_error), self.finalize)

    def every_step(self) -> Iterator[Step]:
        """Its steps in the order written, with those of handlers, `verify`, `undo` and `finalize`."""
        return descend(self.steps, *self.asides(), asides=True)

    def every_handler(self) -> list[Handler]:
        """Its own handlers, and then those of all its steps."""
        return [*self.on_error, *(handler for step in self.every_step() for handler in step.on_error)]

    def called(self) -> list[str]:
        """The workflow that each of its `call` steps names, as written: an id or an expression."""
        return [step.workflow.source for step in self.every_step() if isinstance(step, Call)]

    @property
    def input_names(self) -> tuple[str, ...]:
        """The names under which expressions read the run's input."""
        return ("input", *self.trigger_ids)

    @property
    def addresses(self) -> frozenset[str]:
        """Where senders reach it without naming its id: its webhooks and Nexus operations, if it is enabled."""
        triggers: list[WebhookTrigger | NexusTrigger] = [*self.webhooks, *self.nexus_triggers]
        return frozenset(each.address for each in triggers if self.enabled)

    @property
    def is_fileless(self) -> bool:
        """Whether the engine made it for one run, as for `mendflow exec`, so that no file can change it."""
        return bool(self.source.get("fileless"))

    def keyed_rules(self) -> list[KeyLimit | Debounce]:
        """Its settings that compute a key from each start."""
        return [rule for rule in (self.key_limit, self.debounce) if rule is not None]


def descend(*lists: Steps, asides: bool = False) -> Iterator[Step]:
    """These steps and all that they hold, in the order written."""
    for steps in lists:
        for step in steps:
            yield step
            inside = step.bodies() + step.asides() if asides else step.bodies()
            if any(inside):
                yield from descend(*inside, asides=asides)


def last_steps(steps: Steps) -> Iterator[Step]:
    """The steps whose output may become, as it is, the output of this list."""
    for step in steps[-1:]:
        yield step
        for body in step.bodies() if isinstance(step, If | Group | Try | WaitFor) else ():
            yield from last_steps(body)
