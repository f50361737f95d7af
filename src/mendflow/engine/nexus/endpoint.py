"""What the server's Nexus routes ask of the engine."""

from mendflow.actions.nexus.protocol import Ending
from mendflow.engine.core import Core
from mendflow.engine.nexus import calls, offers


class Endpoint:
    """Answers the callers of one project's operations, and takes the callbacks of those that its steps call."""

    def __init__(self, core: Core) -> None:
        self._core = core

    async def refuse_unless_deliverable(self, callback: offers.Callback) -> None:
        """Refuses a callback that the engine could not send."""
        await offers.refuse_unless_deliverable(self._core, callback)

    async def answer(self, run: str, patience: float, callback: offers.Callback | None) -> Ending | str:
        """Gives how the run ended, or its token if that takes more than `patience` seconds."""
        return await offers.answer(self._core, run, patience, callback)

    async def cancel(self, workflow: str, token: str, actor: str) -> None:
        """Cancels the operation that gave this token."""
        await offers.cancel(self._core, workflow, token, actor)

    async def verify(self, request: str, signature: str) -> None:
        """Refuses a callback whose URL does not have its signature."""
        await calls.verify(self._core, request, signature)

    async def complete(self, request: str, ending: Ending, token: str | None) -> None:
        """Stores the outcome of an operation that a step started."""
        await calls.complete(self._core, request, ending, token)
