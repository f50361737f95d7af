"""A copy of a live store."""

from pathlib import Path

from mendflow.api import views
from mendflow.base.errors import Refused
from mendflow.engine.transaction import TxCore


async def copy(core: TxCore, path: Path, actor: str) -> views.Backup:
    """Writes a backup to a new file, and records that in the audit log."""
    path = path.absolute()
    try:
        await core.store.database.backup(path)
    except OSError as error:
        raise Refused(f"{path} cannot be written: {error.strerror}") from None
    await core.transact(lambda tx: tx.audit(actor, "backup", str(path)))
    return views.Backup(str(path), path.stat().st_size)
