"""OpenTelemetry: a span for each run and each attempt. Ids come from run ids, so a trace outlives any process."""

import hashlib
from collections.abc import Callable

from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.trace import SpanContext, Status, StatusCode, TraceFlags

from mendflow.base.context import Context
from mendflow.base.errors import Failure
from mendflow.base.values import Json, new_id
from mendflow.definition.tree import Action
from mendflow.engine.core import Core
from mendflow.interpreter.host import Executor
from mendflow.store.queries.runs import RunRow


def _number(text: str, size: int) -> int:
    return int.from_bytes(hashlib.sha256(text.encode()).digest()[:size])


def _context(root_run: str, id: str) -> SpanContext:
    return SpanContext(_number(root_run, 16), _number(id, 8), False, TraceFlags(TraceFlags.SAMPLED))


class Tracer:
    """Traces an engine until `shutdown`. Spans carry names, ids and error types, and never a run's data."""

    def __init__(self, core: Core) -> None:
        self._core = core
        self._resource = Resource.create({"service.name": "mendflow"}).merge(OTELResourceDetector().detect())
        self._processor = BatchSpanProcessor(OTLPSpanExporter())
        self.shutdown: Callable[[], None] = self._processor.shutdown
        resolve = core.executor
        core.executor = lambda step: self._traced(step, resolve(step))
        core.on_end.append(self._run_ended)

    def _traced(self, step: Action, executor: Executor) -> Executor:
        async def execute(params: Json, context: Context) -> object:
            run, began, problem = self._core.dispatcher.holding(context.run_id), self._core.now(), None
            try:
                return await executor(params, context)
            except BaseException as error:
                problem = Failure.of(error).type
                raise
            finally:
                if run is not None:
                    facts = {"action": step.action, "path": context.path, "attempt": context.attempt}
                    self._span(step.id, run.row, new_id(), run.row.id, began, problem, facts)

        return execute

    def _run_ended(self, row: RunRow) -> None:
        problem = row.status if row.status == "failed" else None
        above = row.parent or (None if row.root_run == row.id or row.redrive_of else row.error_handler_for)
        self._span(row.workflow, row, row.id, above, row.started_at, problem, {"status": row.status})

    def _span(
        self, name: str, row: RunRow, id: str, above: str | None, began: float, problem: str | None, facts: Json
    ) -> None:
        facts = facts | {"project": self._core.catalog.name, "workflow": row.workflow, "run": row.id}
        span = ReadableSpan(
            name,
            _context(row.root_run, id),
            _context(row.root_run, above) if above else None,
            self._resource,
            {f"mendflow.{name}": value for name, value in facts.items()},
            status=Status(StatusCode.ERROR, problem) if problem else Status(),
            start_time=int(began * 1e9),
            end_time=int(self._core.now() * 1e9),
        )
        self._processor.on_end(span)
