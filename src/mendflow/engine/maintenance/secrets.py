"""The secrets that are kept in the store, encrypted, and their way into the vault."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

from mendflow.base.errors import Refused, Unavailable
from mendflow.secrets import Vault
from mendflow.store import Store
from mendflow.store.queries import secrets

if TYPE_CHECKING:
    from mendflow.engine.transaction import Tx, TxCore

_LONGEST_VALUE = 64_000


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
        self._vault.load_former(self._readable(former))
        try:
            self._vault.load({name: self._vault.decrypt(data).decode() for name, data in sealed.items()})
        except Unavailable as error:
            self.locked = str(error)
        else:
            self.locked, self._loaded = None, sealed

    async def put(self, core: "TxCore", name: str, value: str, actor: str) -> None:
        """Validates, encrypts and stores a secret. Its old value is kept so that it stays masked."""
        if not re.fullmatch(r"\w{1,200}", name, re.ASCII):
            raise Refused(f"A secret's name is made of letters, digits and `_`, such as API_TOKEN; {name!r} is not")
        try:
            data = value.encode()
        except UnicodeError:
            raise Refused("A secret must be UTF-8 text") from None
        if not 0 < len(data) <= _LONGEST_VALUE:
            raise Refused(f"A secret has 1 to {_LONGEST_VALUE:,} bytes, and this one has {len(data):,}")
        sealed = self._vault.encrypt(data)

        def store(tx: "Tx") -> None:
            present = secrets.get(tx.db, self._project, name)
            if present is not None and (name, value) not in self._readable([(name, present)]):
                secrets.retire(tx.db, self._project, name)
            secrets.put(tx.db, self._project, name, sealed)
            tx.audit(actor, "set secret", name)

        await core.transact(store)
        await self.load()

    async def delete(self, core: "TxCore", name: str, actor: str) -> None:
        """Deletes a secret. Its value is kept so that it stays masked."""
        if name not in await self._read():
            raise Refused(f"There is no stored secret {name!r}; `mendflow secrets` lists them", code="NOT_FOUND")

        def remove(tx: "Tx") -> None:
            secrets.retire(tx.db, self._project, name)
            secrets.delete(tx.db, self._project, name)
            tx.audit(actor, "delete secret", name)

        await core.transact(remove)
        await self.load()

    def _readable(self, sealed: list[tuple[str, bytes]]) -> Iterator[tuple[str, str]]:
        """Decrypts the values that it can. One under a lost key is skipped, as the records that hold it are lost
        too."""
        for name, data in sealed:
            with suppress(Unavailable):
                yield name, self._vault.decrypt(data).decode()

    async def _read(self) -> dict[str, bytes]:
        return await self._store.read(lambda db: secrets.named(db, self._project))
