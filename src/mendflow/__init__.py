"""Mendflow: durable workflows, and what happens when they fail."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from mendflow.api.views import Incident, Run
    from mendflow.base.context import context
    from mendflow.base.errors import Exhausted, Refused, StepError
    from mendflow.client import Client
    from mendflow.code.calls import call, changed, link, now, sleep, uuid, wait_for
    from mendflow.code.decorators import step, workflow
    from mendflow.code.each import each
    from mendflow.code.exceptions import InDoubt, StepFailed, error_of
    from mendflow.embedding import Engine

__all__ = [
    "Client",
    "Engine",
    "Exhausted",
    "InDoubt",
    "Incident",
    "Refused",
    "Run",
    "StepError",
    "StepFailed",
    "call",
    "changed",
    "context",
    "each",
    "error_of",
    "link",
    "now",
    "sleep",
    "step",
    "uuid",
    "wait_for",
    "workflow",
]

# Imported on first use, so that a step's module and the command line start quickly.
_HOMES = {
    "Client": "client",
    "Engine": "embedding",
    "Exhausted": "base.errors",
    "Incident": "api.views",
    "Refused": "base.errors",
    "Run": "api.views",
    "StepError": "base.errors",
    "context": "base.context",
    **dict.fromkeys(("call", "changed", "link", "now", "sleep", "uuid", "wait_for"), "code.calls"),
    **dict.fromkeys(("step", "workflow"), "code.decorators"),
    **dict.fromkeys(("InDoubt", "StepFailed", "error_of"), "code.exceptions"),
    "each": "code.each",
}


if not TYPE_CHECKING:  # or a type checker would accept any misspelt name

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'mendflow' has no attribute {name!r}")
        globals()[name] = getattr(import_module(f"mendflow.{_HOMES[name]}"), name)
        return globals()[name]
