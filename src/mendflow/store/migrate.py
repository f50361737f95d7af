"""Brings a store up to date by the numbered files in `migrations/`, all in one transaction."""

import re
from pathlib import Path

from mendflow.base.errors import Refused
from mendflow.store.database import Database, Db
from mendflow.store.queries import keys

_FILES = sorted(Path(__file__).with_name("migrations").glob("*.sql"))


def _version(db: Db) -> int:
    return int(db.row("SELECT coalesce(max(version), 0) FROM migrations")[0])


def _tables(format: int) -> list[str]:
    return [name for file in _FILES[:format] for name in re.findall(r"CREATE TABLE (\w+)", file.read_text())]


async def migrate(database: Database) -> None:
    """Applies the missing migrations. Refuses a store whose format is newer than this version knows."""

    def upgrade(db: Db) -> int:
        database.make_room(db, _tables)
        db.execute("CREATE TABLE IF NOT EXISTS migrations (version INTEGER PRIMARY KEY)")
        found = _version(db)
        for version, file in enumerate(_FILES[found:], found + 1):
            fingerprints = keys.found_in_format_3(db) if version == 4 and found else ()
            for statement in filter(str.strip, database.translate(file.read_text()).split(";\n")):
                db.execute(statement)
            for fingerprint in fingerprints:
                keys.add(db, fingerprint)
            db.execute("INSERT INTO migrations VALUES (?)", (version,))
        return found

    try:
        found = await database.read(_version, False)
    except Exception:  # a new store has no such table; any other error comes again below
        found = 0
    if found < len(_FILES):
        found = await database.transact(upgrade)
    if found > len(_FILES):
        raise Refused(f"The store has format {found}, and this Mendflow knows only {len(_FILES)}: upgrade Mendflow")
