"""The secrets that are kept in the store, encrypted, and their way into the vault."""

from collections.abc import Iterator
from contextlib import suppress

from mendflow.base.errors import Unavailable
from mendflow.secrets import Vault
from mendflow.store import Store
from mendflow.store.queries import secrets


class StoredSecrets:
    """A project's stored secrets. `load` decrypts them into the vault."""

    def __init__(self, project: str, store: Store, vault: Vault) -> None:
        self.locked: str | None = None  # why they cannot be read
        self._project, self._store, self._vault = project, store, vault
        self._loaded: dict[str, bytes] | None = None

    async def names(self) -> list[str]:
        """The names of the stored secrets, sorted."""
        return sorted(await self._read())

    async def load(self) -> None:
        """Decrypts the secrets into the vault if they have changed. If the key is missing or wrong, sets `locked`."""
        if (sealed := await self._read()) == self._loaded and self.locked is None:
            return
        former = await self._store.read(lambda db: secrets.former(db, self._project))
        self._vault.load_former(self.readable(former))
        try:
            self._vault.load({name: self._vault.decrypt(data).decode() for name, data in sealed.items()})
        except Unavailable as error:
            self.locked = str(error)
        else:
            self.locked, self._loaded = None, sealed

    def readable(self, sealed: list[tuple[str, bytes]]) -> Iterator[tuple[str, str]]:
        """Decrypts the values that it can. One under a lost key is skipped, as the records that hold it are lost
        too."""
        for name, data in sealed:
            with suppress(Unavailable):
                yield name, self._vault.decrypt(data).decode()

    async def _read(self) -> dict[str, bytes]:
        return await self._store.read(lambda db: secrets.named(db, self._project))
