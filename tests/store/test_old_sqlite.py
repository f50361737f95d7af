import sqlite3

import pytest

import mendflow
from mendflow.store.database import StoreError


async def test_a_sqlite_that_is_too_old_is_refused_by_name(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    monkeypatch.setattr(sqlite3, "sqlite_version", "3.34.1")
    with pytest.raises(StoreError, match=r"needs SQLite 3\.36 or newer, and this Python has SQLite 3\.34\.1"):
        await mendflow.Engine(tmp_path).__aenter__()
