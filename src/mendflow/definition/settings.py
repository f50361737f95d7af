"""A project's settings, compiled from a valid `mendflow.yaml`. Durations are seconds, and rates are per second."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from mendflow.base.values import Json
from mendflow.definition.builtins import BUILTINS, FUNCTION
from mendflow.definition.environment import Applied, apply
from mendflow.definition.expressions.template import Style, Value
from mendflow.definition.origins import origin
from mendflow.definition.tree import Template
from mendflow.definition.units import duration, percentage, rate, size

SETTINGS_FILE = "mendflow.yaml"
CHANNELS = ("email", "slack", "telegram", "webhook")


@dataclass(slots=True, frozen=True, kw_only=True)
class Limits:
    start_rate: float | None = None
    concurrency: int = 1000
    threads: int = 40
    queued: int = 1_000_000
    monthly_cost: float | None = None
    payload: int = 32_000_000
    retention: float = 30 * 86_400


@dataclass(slots=True, frozen=True, kw_only=True)
class HostSettings:
    rate: float | None = None
    breaker: bool = False


@dataclass(slots=True, frozen=True, kw_only=True)
class Rule:
    """Exactly one of the first three is set."""

    consecutive_failures: int | None = None
    failure_rate: float | None = None  # from 0 to 1
    slow_run: float | None = None
    window: float = 3600
    cooldown: float = 3600


@dataclass(slots=True, frozen=True)
class Channel:
    """One way in which a notification is sent, to be inspected like an action."""

    action: str
    params: Template


@dataclass(slots=True, frozen=True)
class Hook:
    """The context manager that `lifespan` or `around_step` names, to be inspected like an action."""

    action: str


@dataclass(slots=True, frozen=True, kw_only=True)
class Notification:
    channels: Mapping[str, Template]  # of `CHANNELS`, each with its parameters
    events: frozenset[str] = frozenset()
    rule: Rule | None = None
    workflows: frozenset[str] | None = None  # None: all of them

    def covers(self, workflow: str) -> bool:
        """An incident of the whole project is filed under the settings file, and concerns every workflow."""
        return self.workflows is None or workflow in self.workflows or workflow == SETTINGS_FILE


@dataclass(slots=True, frozen=True, kw_only=True)
class Settings:
    name: str | None = None
    written_vars: Mapping[str, Json] = field(default_factory=dict)
    environment: Applied = field(default_factory=lambda: Applied({}))
    defaults: Mapping[str, Json] = field(default_factory=dict)  # as written
    error_workflow: str | None = None
    public_url: str | None = None  # with no slash at its end
    limits: Limits = Limits()
    hosts: Mapping[str, HostSettings] = field(default_factory=dict)  # by `host`, `host:port` or `scheme://host:port`
    notifications: tuple[Notification, ...] = ()
    watchers: tuple[str, ...] = ()
    modules: tuple[str, ...] = ()  # that define workflows
    lifespan: str | None = None
    around_step: str | None = None

    @property
    def vars(self) -> Mapping[str, Json]:
        """The `vars` as this process's environment makes them."""
        return self.environment.vars

    def hearing(self, event: str, workflow: str) -> list[Notification]:
        return [entry for entry in self.notifications if event in entry.events and entry.covers(workflow)]


def converted(written: Json, **converters: Callable[[Json], Any]) -> dict[str, Any]:
    """The keys that were written, each through its converter if it has one."""
    return {key: converters[key](value) if key in converters else value for key, value in written.items()}


def compile_settings(document: Json) -> Settings:
    return Settings(
        written_vars=document.get("vars", {}),
        environment=apply(document.get("vars", {})),
        **converted(
            {key: value for key, value in document.items() if key != "vars"},
            error_workflow=lambda name: None if name == "disabled" else name,
            public_url=lambda url: url.rstrip("/"),
            limits=lambda limits: Limits(**converted(limits, start_rate=rate, payload=size, retention=duration)),
            hosts=lambda hosts: {
                origin(name): HostSettings(**converted(host, rate=rate)) for name, host in hosts.items()
            },
            notifications=lambda entries: tuple(_notification(index, entry) for index, entry in enumerate(entries)),
            watchers=tuple,
            modules=tuple,
        ),
    )


def _notification(index: int, entry: Json) -> Notification:
    channels = {
        name: Value(entry[name], Style(escape=BUILTINS.get(name, FUNCTION).escape), ("notifications", index, name))
        for name in CHANNELS
        if name in entry
    }
    rest = {key: value for key, value in entry.items() if key not in channels}
    return Notification(channels=channels, **converted(rest, events=frozenset, workflows=frozenset, rule=_rule))


def _rule(rule: Json) -> Rule:
    durations = dict.fromkeys(("slow_run", "window", "cooldown"), duration)
    return Rule(**converted(rule, failure_rate=lambda share: percentage(share) / 100, **durations))
