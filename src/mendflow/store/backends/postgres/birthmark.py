"""Notices a database that was loaded from a dump, or cloned from a template.

One row says which database, table and transaction wrote it. Loading a dump writes that row anew, so that it is no
longer true. A restart, a failover, VACUUM FULL and pg_upgrade keep all three. So does a recovery to a point in time,
whose new timeline cannot be told from a failover's.
"""

from mendflow.store.database import Database, Db
from mendflow.store.queries import restores

_DATABASE = "(SELECT oid FROM pg_database WHERE datname = current_database())"


def _are_true(db: Db) -> list[bool]:
    if db.row("SELECT to_regclass('birthmarks') IS NULL")[0]:
        return []
    query = f"SELECT mark = concat_ws(' ', {_DATABASE}, tableoid, xmin) FROM birthmarks"
    return [is_true for (is_true,) in db.rows(query)]


def _renew(db: Db) -> None:
    if not all(_are_true(db)):
        restores.mark(db)
    db.execute("CREATE TABLE IF NOT EXISTS birthmarks (mark TEXT NOT NULL)")
    db.execute("DELETE FROM birthmarks")
    facts = f"{_DATABASE}, 'birthmarks'::regclass::oid, pg_current_xact_id()::xid"
    db.execute(f"INSERT INTO birthmarks SELECT concat_ws(' ', {facts})")


async def check(database: Database) -> None:
    """Marks the projects of a restored database, and gives a new or restored one its birthmark."""
    if await database.read(_are_true, False) != [True]:
        await database.transact(_renew)
