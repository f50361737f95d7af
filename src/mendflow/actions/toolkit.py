"""What the actions of one project share."""

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from mendflow.actions.failures import failed
from mendflow.actions.origins import Origin, origins_in_secrets
from mendflow.actions.services import Services
from mendflow.base.context import Context

if TYPE_CHECKING:
    from mendflow.actions.databases.postgres import Postgres
    from mendflow.actions.oauth import Tokens
    from mendflow.actions.outbound import Outbound
    from mendflow.actions.python.forks import Forks


class Toolkit:
    def __init__(self, folder: Path | None, services: Services) -> None:
        self.folder = folder or Path.cwd()
        self.services = services

    def names(self, origin: Origin, context: Context) -> bool:
        """Whether the project names this origin, which may then be a private one."""
        written = self.services.origins(context)
        return origin.is_among(written) or origin.is_among(origins_in_secrets(self.services.vault.current()))

    @cached_property
    def outbound(self) -> "Outbound":
        from mendflow.actions.outbound import Outbound

        return Outbound(self.services, self.names)

    @cached_property
    def tokens(self) -> "Tokens":
        from mendflow.actions.oauth import Tokens

        return Tokens(self.services, self.outbound)

    @cached_property
    def postgres(self) -> "Postgres":
        try:
            from mendflow.actions.databases.postgres import Postgres
        except ImportError as error:
            raise failed("ConnectionError", f"PostgreSQL needs `pip install 'mendflow[postgres]'`: {error}") from None
        return Postgres(self.services, self.names)

    @cached_property
    def forks(self) -> "Forks":
        from mendflow.actions.python.forks import Forks

        return Forks()

    async def close(self) -> None:
        for name in ("tokens", "outbound", "postgres", "forks"):
            if name in vars(self):
                await vars(self)[name].close()
