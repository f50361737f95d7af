"""The server itself: its health, its figures, its description and its live events."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator

from starlette.responses import Response, StreamingResponse

from mendflow.api import views
from mendflow.base.errors import Refused
from mendflow.base.values import Json, encode
from mendflow.engine import Engine
from mendflow.server import guard
from mendflow.server.call import HttpCall
from mendflow.server.paging import ProjectFilter
from mendflow.server.routing import Router

router = Router("server")

_HEARTBEAT = 10  # seconds; it keeps proxies from closing a quiet stream


@router.get("/healthz", role="public")
async def get_healthz(call: HttpCall) -> views.Alive:
    """200, or 503 while a store, the timers or a dispatcher stall."""
    for each in () if call.server.is_retired else call.server.projects:
        if not (await each.engine.operations.health()).ok:
            raise Refused("The server is not healthy; `mendflow doctor` says why", code="UNAVAILABLE")
    return views.Alive("ok")


@router.get("/metrics", role="viewer", replies={200: ("text/plain", str)})
async def get_metrics(call: HttpCall) -> Response:
    """Prometheus metrics of all projects."""
    from prometheus_client import generate_latest

    projects = call.server.projects
    elsewhere = await call.server.peers.meters(projects.meters())
    text = generate_latest(await projects.home.engine.operations.metrics(elsewhere=elsewhere))
    return Response(text, media_type="text/plain; version=0.0.4")


@router.get("/openapi.json", role="viewer")
async def get_openapi(call: HttpCall) -> dict[str, Json]:
    """This description."""
    return call.server.description()


@router.get("/api/v1/events", role="viewer", replies={200: ("text/event-stream", views.Event)})
async def stream_events(call: HttpCall, project: ProjectFilter = None) -> Response:
    """Follow changes of runs and incidents, as server-sent events.

    Each `data` line holds one event. Nothing is replayed: after a `sync`, read the lists anew.
    """
    call.server.projects.chosen(project)
    return StreamingResponse(
        _stream(call, project), media_type="text/event-stream", headers={"x-accel-buffering": "no"}
    )


async def _stream(call: HttpCall, project: str | None) -> AsyncIterator[bytes]:
    """Ends when the token is revoked, the server stops or its projects change; browsers then connect again."""
    events: asyncio.Queue[views.Event | None] = asyncio.Queue(1000)

    async def follow(engine: Engine) -> None:
        try:
            async with contextlib.aclosing(engine.operations.events()) as feed:
                async for event in feed:
                    await events.put(event)
        finally:
            with contextlib.suppress(asyncio.QueueFull):
                events.put_nowait(None)

    until = time.monotonic() + call.server.longest_stream
    followed = call.server.projects.chosen(project)
    tasks = [call.server.spawn(follow(each.engine)) for each in followed]
    try:
        yield b"retry: 1000\n\n"
        while not (call.server.is_retired or any(task.done() for task in tasks)):
            batch = []
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_HEARTBEAT):
                    batch.append(await events.get())
            batch += [events.get_nowait() for _ in range(events.qsize())]
            try:
                await guard.identify(call)
                if call.server.projects.chosen(project) != followed:
                    return
            except Exception:
                return
            yield b"".join(b"data: %s\n\n" % encode(event) for event in batch if event) or b":\n\n"
            if time.monotonic() >= until:
                yield b"retry: 0\n\n"
                return
    finally:
        for task in tasks:
            task.cancel()
