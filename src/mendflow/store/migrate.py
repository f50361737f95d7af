"""Brings a store up to date by the numbered files in `migrations/`, all in one transaction.

A process of the previous release takes no more work after that, but still records the attempts that it has in flight.
A migration that cannot take such records must also lock `runs`, and raise the `fence` of each that has an owner.
"""

import asyncio
import logging
import re

from mendflow.base.errors import Refused
from mendflow.store.database import Busy, Database, Db
from mendflow.store.queries import formats, keys

log = logging.getLogger("mendflow.store")

_FILES = formats.FILES
_RETRY_SECONDS = 5
_FIRST_TO_NOTICE = 4  # a process of an earlier format does not notice that its store was upgraded


def _tables(format: int) -> list[str]:
    return [name for file in _FILES[:format] for name in re.findall(r"CREATE TABLE (\w+)", file.read_text())]


async def migrate(database: Database, *, may_upgrade: bool = True) -> None:
    """Applies the missing migrations. Refuses a store whose format is newer than this version knows."""

    def upgrade(db: Db) -> int:
        with database.migrating(db, _tables):
            return apply(db)

    def apply(db: Db) -> int:
        db.execute("CREATE TABLE IF NOT EXISTS migrations (version INTEGER PRIMARY KEY)")
        found = formats.stored(db)
        if 0 < found < len(_FILES) and not may_upgrade:
            raise Refused(
                f"The store has format {found}, and this command does not upgrade it to {len(_FILES)}."
                " Use the Mendflow that the store runs on, or try the command on a copy that `mendflow doctor` has"
                " upgraded",
                code="FAILED_PRECONDITION",
            )
        if 0 < found < _FIRST_TO_NOTICE and database.is_in_use(db):
            raise Refused(
                "The store must be upgraded, but a Mendflow from before 0.3.0 is using it."
                " Stop all of its processes and back the store up, then try again",
                code="FAILED_PRECONDITION",
            )
        for version, file in enumerate(_FILES[found:], found + 1):
            fingerprints = keys.found_in_format_3(db) if version == 4 and found else ()
            for statement in filter(str.strip, database.translate(file.read_text()).split(";\n")):
                db.execute(statement)
            for fingerprint in fingerprints:
                keys.add(db, fingerprint)
            db.execute("INSERT INTO migrations VALUES (?)", (version,))
        return found

    try:
        found = await database.read(formats.stored, False)
    except Exception:  # a new store has no such table; any other error comes again below
        found = 0
    while found < len(_FILES):
        try:
            found = await database.transact(upgrade)
            break
        except Busy:
            log.warning("The store's upgrade waits for a long transaction, such as that of pg_dump, to end")
            await asyncio.sleep(_RETRY_SECONDS)
    if found > len(_FILES):
        raise Refused(f"The store has format {found}, and this Mendflow knows only {len(_FILES)}: upgrade Mendflow")
