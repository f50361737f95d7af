"""What is done to a store while no engine has it open: copying it, declaring a restore, forgetting its key."""

import os
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

from mendflow.base.errors import Refused
from mendflow.engine.assembly import STORE_FILE, filed_under, state_folder
from mendflow.engine.maintenance import shared_store
from mendflow.secrets import Vault
from mendflow.store import Store, is_postgres
from mendflow.store.database import Db
from mendflow.store.queries import audit, keys, restores, runs, secrets


async def copy_store(folder: Path, source: Path | None, url: str) -> dict[str, int]:
    """Copies the project's SQLite store to PostgreSQL, and returns the number of rows in each table."""
    from mendflow.store.copy import copy

    state = state_folder(folder)
    source = source or state / STORE_FILE
    if not is_postgres(url):
        raise Refused("The copy's target must be a postgresql:// URL")
    if not source.is_file():
        raise Refused(f"There is no SQLite store at {source}", code="NOT_FOUND")
    name = filed_under(folder, url, Vault(state))
    async with AsyncExitStack() as stack:
        stack.push_async_callback((old := await Store.open(str(source))).close)
        stack.push_async_callback((new := await Store.open(url)).close)
        return await copy(old, new, name)


async def refuse_older_format(folder: Path) -> None:
    """Refuses a store that an engine would upgrade, which would stop the processes that are working on it."""
    location = os.environ.get("MENDFLOW_STORE") or str(state_folder(folder) / STORE_FILE)
    await (await Store.open(location, or_read_only=True, may_upgrade=False)).close()


@asynccontextmanager
async def _bare_store(folder: Path) -> AsyncIterator[tuple[Store, str]]:
    """The project's store without an engine, and the name that it files the project under."""
    state, location = state_folder(folder), os.environ.get("MENDFLOW_STORE")
    name = filed_under(folder, location, Vault(state))
    store = await Store.open(location or str(state / STORE_FILE))
    try:
        yield store, name and await shared_store.keep_name(folder, name, store)
    finally:
        await store.close()


async def declare_restore(folder: Path, actor: str) -> None:
    """Marks the store as restored, so that each project's next engine holds its open work."""

    def declare(db: Db) -> None:
        restores.mark(db)
        audit.add(db, name, store.database.now(), actor, "restored", "store", b"null")

    async with _bare_store(folder) as (store, name):
        for owner in await store.read(lambda db: runs.owners(db, name)):
            if await store.database.is_held(owner):
                raise Refused("Runs are being advanced in this store; stop Mendflow first", code="FAILED_PRECONDITION")
        await store.write(declare)


async def forget_key(folder: Path, actor: str) -> None:
    """Lets the store take another key. It opens no engine, as that may need the lost one."""

    def forget(db: Db) -> None:
        keys.forget(db)
        secrets.delete_own(db)
        audit.add(db, name, store.database.now(), actor, "forget key", "store", b"null")

    async with _bare_store(folder) as (store, name):
        await store.write(forget)
