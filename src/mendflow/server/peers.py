"""What a request may need of the server's other workers."""

from collections.abc import Mapping
from typing import Any, Protocol

from mendflow.engine.observability.meter import Meter


class Callee(Protocol):
    """The supervisor or a worker, as the other calls it."""

    async def call(self, method: str, *arguments: Any) -> Any:
        """Awaits one of its methods. Raises `Refused`, or `Unavailable` if it failed or its process has ended."""


class Peers:
    """The other workers, reached through the supervisor. A server that has no supervisor has none."""

    def __init__(self, supervisor: Callee | None = None, number: int = 0) -> None:
        self._supervisor = supervisor
        self._number = number

    async def catch_up(self) -> None:
        """Has each other worker take up what this one has changed."""
        if self._supervisor:
            await self._supervisor.call("catch_up", self._number)

    async def meters(self, own: list[Meter]) -> list[Meter]:
        """The meters of all other workers. Those that have ended are among them, so that no count ever falls."""
        return await self._supervisor.call("meters", self._number, own) if self._supervisor else []

    async def hand_over(self, scope: Mapping[str, Any], body: bytes) -> tuple[int, list[tuple[bytes, bytes]], bytes]:
        """Has a worker with the newest code answer a request. Gives the status, headers and body."""
        assert self._supervisor is not None
        plain = {key: value for key, value in scope.items() if key != "state"}
        status, headers, content = await self._supervisor.call("hand_over", plain, body)
        return status, headers, content
