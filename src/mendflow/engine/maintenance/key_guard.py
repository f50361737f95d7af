"""Makes every process that writes to a store use the same key, so that one key can read all its data."""

from mendflow.base.errors import Unavailable
from mendflow.secrets import Vault
from mendflow.store import Store
from mendflow.store.database import Db, StoreError
from mendflow.store.locking import across_projects, need, sharing
from mendflow.store.queries import keys


async def install(store: Store, vault: Vault, *, shared: bool, background: bool) -> None:
    """Lets the store commit only while this process has its key, and gives a store that has none this process's.

    A project's own store gets its key with the first encrypted value, and a shared one with the first write. An
    engine that works in the `background` is refused at once; any other may still read what is not encrypted.
    """
    vault.expect(known := await store.read(keys.fingerprints))
    if known and background:
        vault.fingerprint()

    def guard(db: Db) -> None:
        if shared or known or vault.is_unlocked:
            with sharing(db):
                check(db)

    def check(db: Db) -> None:
        vault.expect(stored := keys.fingerprints(db))
        try:
            own = vault.fingerprint()
        except Unavailable as error:
            raise StoreError(str(error)) from None
        if stored:
            store.writer.guard = None
        else:  # this transaction may yet fail, so the next one looks again
            need(db, across_projects("key"))
            keys.add(db, own)

    store.writer.guard = guard
