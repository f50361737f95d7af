"""Signs callback URLs and operation tokens. The key is in the store, so every server and worker has the same."""

import hmac
import os

from mendflow.engine.transaction import Tx, TxCore
from mendflow.store.queries import secrets

_NAME = "remembered nexus key"


async def signature(core: TxCore, *words: str) -> str:
    """An HMAC of the words, under a key that is created on first use."""

    def make(tx: Tx) -> bytes:
        if (sealed := secrets.get(tx.db, core.project, _NAME)) is None:
            secrets.put(tx.db, core.project, _NAME, sealed := core.vault.encrypt(os.urandom(32).hex().encode()))
        return sealed

    sealed = await core.store.read(lambda db: secrets.get(db, core.project, _NAME)) or await core.transact(make)
    return hmac.digest(core.vault.decrypt(sealed), "\0".join(words).encode(), "sha256").hex()


async def is_signed(core: TxCore, given: str, *words: str) -> bool:
    """Whether `given` is the signature of the words, compared in constant time."""
    return hmac.compare_digest(given.encode(), (await signature(core, *words)).encode())
