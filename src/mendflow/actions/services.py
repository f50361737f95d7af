"""What actions need from the engine."""

from collections.abc import Awaitable, Callable, Collection
from contextlib import AbstractAsyncContextManager
from typing import Protocol

from mendflow.api.requests import Redrive
from mendflow.base.context import Context
from mendflow.base.values import Json
from mendflow.secrets import Vault

Executor = Callable[[Json, Context], Awaitable[object]]


class Services(Protocol):
    @property
    def vault(self) -> Vault: ...

    @property
    def payload_limit(self) -> int: ...

    def origins(self, context: Context) -> Collection[str]:
        """Each `scheme://host:port` that is written in the project, and each `host` or `host:port` of `hosts`."""

    async def datastore(
        self, context: Context, operation: str, table: str, key: str | None, data: Json, where: Json
    ) -> Json: ...

    async def respond(self, context: Context, status: int, headers: dict[str, str], body: Json) -> None: ...

    async def redrive(self, context: Context, incident: str, options: Redrive, *, dry_run: bool) -> Json: ...

    async def signal(self, context: Context, to: str | dict[str, Json], name: str, body: Json) -> Json:
        """Sends a message to a run, or to the open runs with some labels, once for each idempotency key."""

    async def expect_operation(self, context: Context, endpoint: str) -> tuple[str, str | None]:
        """Gives the request id of a Nexus operation that is about to start, and its callback URL if there is one."""

    def leased(self, name: str) -> AbstractAsyncContextManager[None]:
        """Is entered by one process at a time, of all that share the store."""

    async def recall(self, name: str) -> Json:
        """What was last remembered under this name, or None."""

    async def remember(self, name: str, value: Json) -> None:
        """Stores a value, encrypted, and returns once it is on disk."""
