"""The schema that holds the store's tables, so that they can share a database with an application's."""

from collections.abc import Callable

import psycopg

from mendflow.base.errors import Refused
from mendflow.store.database import Db

SCHEMA = "mendflow"

_OWN_TABLES = (
    # Each writer's latest commit, for when its answer is lost.
    "CREATE TABLE commits (writer TEXT PRIMARY KEY, number BIGINT NOT NULL, at timestamptz DEFAULT now())",
    # Who has handed which due run to Temporal. Losing a row only costs a second signal.
    'CREATE UNLOGGED TABLE offers (run TEXT COLLATE "C" PRIMARY KEY, due float8, until float8)',
    "CREATE INDEX offers_by_end ON offers (until)",
)


def of_older_store(db: Db) -> str | None:
    """The quoted name of the schema that holds a store of formats 1 to 3, if any: the first in the search path."""
    db.execute("SET LOCAL search_path TO DEFAULT")
    found = db.row(
        "SELECT relnamespace::regnamespace::text FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace"
        " WHERE nspname = ANY(current_schemas(false)) AND nspname != ?"
        " AND relname IN ('migrations', 'journal', 'blob_uses', 'commits') GROUP BY 1 HAVING count(*) = 4",
        (SCHEMA,),
    )
    db.execute(f"SET LOCAL search_path TO {SCHEMA}")
    return found[0] if found else None


def refuse_two_stores(db: Db) -> None:
    """Refuses if both an older and a current store exist, since one would silently be used in place of the other."""
    if (older := of_older_store(db)) and _exists(db, "migrations"):
        raise Refused(
            f"This database has a store in the schema {SCHEMA}, and an older one in the schema {older}."
            " A database holds only one: move the older one to a database of its own, or drop its tables",
            code="FAILED_PRECONDITION",
        )


def prepare(db: Db, tables: Callable[[int], list[str]]) -> None:
    """Creates the schema, and moves an older store's tables into it. `tables` lists the tables of a format."""
    if db.row("SELECT to_regnamespace(?) IS NULL", (SCHEMA,))[0]:
        try:
            db.rows(f"CREATE SCHEMA {SCHEMA}")
        except psycopg.errors.InsufficientPrivilege:
            raise Refused(
                f"The store's tables belong in the schema {SCHEMA}, which this role may not create."
                f" Have the database's owner run: CREATE SCHEMA {SCHEMA} AUTHORIZATION <the role>",
                code="FAILED_PRECONDITION",
            ) from None
    if older := of_older_store(db):
        (format,) = db.row(f"SELECT count(*) FROM {older}.migrations")
        for table in ("migrations", *tables(format)):
            db.execute(f"ALTER TABLE {older}.{table} SET SCHEMA {SCHEMA}")
        db.execute(f"DROP TABLE IF EXISTS {older}.commits, {older}.offers")
    if not _exists(db, "commits"):
        for statement in _OWN_TABLES:
            db.execute(statement)


def _exists(db: Db, table: str) -> bool:
    query = "SELECT 1 FROM pg_tables WHERE schemaname = ? AND tablename = ?"
    return db.row(query, (SCHEMA, table)) is not None
