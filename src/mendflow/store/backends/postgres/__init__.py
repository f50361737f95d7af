"""PostgreSQL as the store. It takes the same queries and migrations as SQLite."""

from mendflow.store.backends.postgres.database import Postgres

__all__ = ["Postgres"]
