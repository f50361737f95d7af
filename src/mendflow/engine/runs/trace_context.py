"""Carries OpenTelemetry's trace context from whoever starts a run to its steps, through the store."""

import sys
from contextlib import suppress

from mendflow.base.values import decode, encode


def of_caller() -> str | None:
    """The W3C headers of the caller's current span, as JSON. None if the program does not trace."""
    if "opentelemetry.trace" not in sys.modules:
        return None
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

    headers: dict[str, str] = {}
    TraceContextTextMapPropagator().inject(headers)
    return encode(headers).decode() if headers else None


def resume(stored: str) -> None:
    """Makes that span the current one, for the rest of the calling task."""
    with suppress(ImportError):  # this process has no use for it
        from opentelemetry.context import attach
        from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

        attach(TraceContextTextMapPropagator().extract(decode(stored.encode())))
