"""Setting and deleting the secrets that are kept in the store."""

import re

from mendflow.base.errors import Refused
from mendflow.engine.transaction import Tx, TxCore
from mendflow.store.queries import secrets

_LONGEST_VALUE = 64_000


async def put(core: TxCore, name: str, value: str, actor: str) -> None:
    """Validates, encrypts and stores a secret. Its old value is kept so that it stays masked."""
    if not re.fullmatch(r"\w{1,200}", name, re.ASCII):
        raise Refused(f"A secret's name is made of letters, digits and `_`, such as API_TOKEN; {name!r} is not")
    try:
        data = value.encode()
    except UnicodeError:
        raise Refused("A secret must be UTF-8 text") from None
    if not 0 < len(data) <= _LONGEST_VALUE:
        raise Refused(f"A secret has 1 to {_LONGEST_VALUE:,} bytes, and this one has {len(data):,}")
    sealed = core.vault.encrypt(data)

    def store(tx: Tx) -> None:
        present = secrets.get(tx.db, core.project, name)
        if present is not None and (name, value) not in core.catalog.secrets.readable([(name, present)]):
            secrets.retire(tx.db, core.project, name)
        secrets.put(tx.db, core.project, name, sealed)
        tx.audit(actor, "set secret", name)

    await core.transact(store)
    await core.catalog.secrets.load()


async def delete(core: TxCore, name: str, actor: str) -> None:
    """Deletes a secret. Its value is kept so that it stays masked."""
    if name not in await core.catalog.secrets.names():
        raise Refused(f"There is no stored secret {name!r}; `mendflow secrets` lists them", code="NOT_FOUND")

    def remove(tx: Tx) -> None:
        secrets.retire(tx.db, core.project, name)
        secrets.delete(tx.db, core.project, name)
        tx.audit(actor, "delete secret", name)

    await core.transact(remove)
    await core.catalog.secrets.load()
