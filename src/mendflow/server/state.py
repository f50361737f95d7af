"""What all requests share."""

import asyncio
import math
from collections.abc import Callable, Coroutine
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

import uvicorn

from mendflow.base.values import Json
from mendflow.engine.access import Access
from mendflow.server.peers import Peers
from mendflow.server.projects import Projects
from mendflow.server.request_watchdog import RequestWatchdog


@dataclass(eq=False)
class Server:
    projects: Projects
    access: Access
    description: Callable[[], dict[str, Json]]  # in OpenAPI; given from outside, as the routes import this file
    allowed_hosts: frozenset[str] = frozenset()
    url: str = ""
    new_token: str | None = None  # the admin token, if this start made it
    longest_stream: float = math.inf  # seconds after which a stream of events ends, and its reader connects again
    stopping: asyncio.Event = field(default_factory=asyncio.Event)
    watchdog: RequestWatchdog = field(default_factory=RequestWatchdog)
    peers: Peers = field(default_factory=Peers)
    http: uvicorn.Server | None = None
    is_retired: bool = False  # other workers have taken over, and this one only finishes what it had begun
    tasks: set["asyncio.Task[None]"] = field(default_factory=set)

    @property
    def is_busy(self) -> bool:
        """Whether a request is under way."""
        return bool(self.http and self.http.server_state.tasks)

    def spawn(self, work: Coroutine[Any, Any, None]) -> "asyncio.Task[None]":
        """Work that outlives its request, and is cancelled when the server stops."""
        task = asyncio.create_task(work)
        self.tasks.add(task)
        task.add_done_callback(self.tasks.discard)
        return task

    async def sign_in_link(self) -> str:
        """A link that signs in once with the server's own token. It is empty if that token was revoked."""
        code = await self.access.link_code()
        return f"{self.url}/welcome?code={code}" if code else ""

    def public_origins(self) -> set[str]:
        urls = (urlsplit(url.lower()) for each in self.projects if (url := each.settings.public_url))
        return {f"{url.scheme}://{url.netloc}" for url in urls}

    def host_names(self) -> frozenset[str]:
        return self.allowed_hosts.union(urlsplit(origin).hostname or "" for origin in self.public_origins())
