import asyncio
import json
import random
import re
import sqlite3

import pytest
from support.postgres import KEY

from mendflow import Engine
from mendflow.base.context import Context
from mendflow.base.errors import Failed, Unavailable
from mendflow.base.values import encode, new_id
from mendflow.engine.datastore import indexes
from mendflow.engine.datastore import tables as datastore
from mendflow.engine.offline import copy_store
from mendflow.store.queries import tables

SECRET = "hunter2-value"
PLAIN, CONFIDENTIAL = "run1", "runx"
VALUES = [2, 2.0, "2", True, 1, False, 0, -0.0, 1e16, 10**16, 10**16 + 1, 2.5, 'é"\0', None, SECRET, [], {}]
VALUES += [[1], [True], [1.0], {"a": 1, "b": [2]}, {"b": [2.0], "a": 1}, {"a": None}]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("MENDFLOW_SECRET_A", SECRET)
    monkeypatch.setenv("MENDFLOW_KEY", KEY)
    (tmp_path / "workflows").mkdir()
    (tmp_path / "mendflow.yaml").write_text("name: shop")
    (tmp_path / "workflows" / "main.json").write_text(json.dumps({"steps": [{"set": 1}]}))
    return tmp_path


@pytest.fixture
async def engine(folder, location):
    async with Engine(folder, store=location) as engine:
        yield engine


async def write(engine, key, data, run=PLAIN, operation="upsert", table="t"):
    context = Context(run, "step", 1, new_id())
    await datastore.execute(engine.core, context, operation, table, key, data, None)
    return context.idempotency_key


async def keys(engine, run=PLAIN, **where):
    return [record["key"] for record in await datastore.find(engine.core, run, "t", where)]


async def filled():
    await asyncio.gather(*indexes._filling.values())


async def fill_table(engine):
    runs = [PLAIN, CONFIDENTIAL]
    await asyncio.gather(*(write(engine, f"{n:03}", {"n": n, "odd": n % 2}, runs[n % 3 // 2]) for n in range(300)))


def matches(data, where):
    def marked(value):
        return json.loads(re.sub(r"\b(true|false)\b", r'"<\1>"', json.dumps(value)))

    return isinstance(data, dict) and all(marked(data.get(name)) == marked(value) for name, value in where.items())


async def test_true_is_not_1_inside_a_list_or_a_map_either(engine):
    for key, value in {"flag": True, "number": 1}.items():
        await write(engine, key, {"list": [value], "map": {"a": value}})
    assert [await keys(engine, list=[True]), await keys(engine, map={"a": 1.0})] == [["flag"], ["number"]]


@pytest.mark.parametrize("seed", range(3))
async def test_find_agrees_with_a_plain_filter_through_writes_reverts_and_deletes(engine, seed, monkeypatch):
    for name, few in (("_FIRST_BATCH", 2), ("_RECORDS_AT_ONCE", 1), ("MOST_FOR_A_TABLE", 5)):
        monkeypatch.setattr(indexes, name, few)
    chance, model, history, hits = random.Random(seed), {}, [], 0

    def fields(least):
        pool = chance.choice([VALUES, VALUES[:3]])
        return {name: chance.choice(pool) for name in chance.sample("abc", chance.randint(least, 3))}

    for turn in range(500):
        key, run = f"{chance.choice('aZé')}{chance.randrange(15)}", chance.choice([PLAIN, CONFIDENTIAL])
        kind = chance.choice(["upsert", "upsert", "upsert", "update", "delete", "revert", "elsewhere"])
        data = fields(0) if chance.random() < 0.9 else chance.choice(VALUES)
        if kind == "revert" and history:
            receipt, key, before = history.pop(-chance.randint(1, min(3, len(history))))
            try:
                await datastore.revert(engine.core, run, receipt)
            except Failed:  # it has changed since
                continue
            model = {name: model[name] for name in model if name != key} | before
        elif kind == "elsewhere":
            await write(engine, key, data, run, table="u")
            await datastore.find(engine.core, run, "u", {"a": 2})
        elif kind != "revert":
            before = {key: model[key]} if key in model else {}
            history.append((await write(engine, key, data, run, kind), key, before))
            if kind == "delete":
                model.pop(key, None)
            elif kind == "upsert" or key in model:
                merges = kind == "update" and isinstance(data, dict) and isinstance(model[key], dict)
                model[key] = model[key] | data if merges else data
        if turn > 60:
            where = fields(1)
            expected = [{"key": key, "data": model[key]} for key in sorted(model) if matches(model[key], where)]
            assert encode(await datastore.find(engine.core, run, "t", where)) == encode(expected)
            hits += len(expected)
    assert hits > 200


async def test_find_reads_only_its_results_once_the_index_is_filled(engine, monkeypatch):
    await fill_table(engine)
    await write(engine, "new", {"odd": 1}, CONFIDENTIAL)
    await keys(engine, n=0), await keys(engine, n=0, odd=0)
    await filled()
    read, with_tokens = [], tables.with_tokens
    monkeypatch.delattr(tables, "scan")
    monkeypatch.setattr(tables, "with_tokens", lambda *given: read.extend(found := with_tokens(*given)) or found)
    assert await keys(engine, n=7.0) == ["007"]
    assert await keys(engine, odd=0, n=8) == ["008"]
    assert await keys(engine, odd=1, n=8) == []
    assert await keys(engine, n=None) == ["new"]
    assert [key for key, _ in read] == ["007", "008", "new"]


async def test_an_index_that_one_engine_began_is_finished_by_the_next(folder, location, monkeypatch):
    async with Engine(folder, store=location) as engine:
        await fill_table(engine)
        monkeypatch.setattr(indexes, "_RECORDS_AT_ONCE", 1)
        assert await keys(engine, n=299) == ["299"]
    await filled()
    monkeypatch.setattr(indexes, "_RECORDS_AT_ONCE", 100)
    async with Engine(folder, store=location) as engine:
        (row,) = await engine.core.store.read(lambda db: tables.indexes(db, engine.core.project, "t"))
        assert "000" < row.filled_to < "299"
        assert await keys(engine, n=299) == ["299"]
        await filled()
        monkeypatch.delattr(tables, "scan")
        assert await keys(engine, n=299) == ["299"]


async def test_a_guess_at_the_values_of_an_encrypted_record_cannot_be_tested_without_the_key(folder):
    async with Engine(folder) as engine:
        await keys(engine, CONFIDENTIAL, diagnosis="gout")
        await write(engine, "confidential", {"diagnosis": "gout"}, CONFIDENTIAL)
        await write(engine, "secret", {"diagnosis": "gout", "password": SECRET})
        await write(engine, "clear", {"diagnosis": "gout"})
        assert await keys(engine, diagnosis="gout") == ["clear", "confidential", "secret"]
        tokens = dict(await engine.core.store.read(lambda db: db.rows("SELECT key, token FROM record_tokens")))
        (row,) = await engine.core.store.read(lambda db: tables.indexes(db, engine.core.project, "t"))
    guess = indexes._hash(json.dumps([row.id, "gout"]).encode())
    assert [key for key, token in tokens.items() if token == guess] == ["clear"]
    assert "diagnosis" not in repr(row)


async def test_with_the_wrong_key_find_says_so_rather_than_miss_records(folder, monkeypatch):
    async with Engine(folder) as engine:
        await write(engine, "k", {"n": 1}, CONFIDENTIAL)
        await keys(engine, n=1)
    monkeypatch.setenv("MENDFLOW_KEY", "another key altogether")
    async with Engine(folder, background=False) as engine:
        with pytest.raises(Unavailable, match="another key"):
            await keys(engine, n=1)


async def test_a_copy_and_a_backup_carry_the_indexes(folder, postgres_url, monkeypatch):
    async with Engine(folder) as engine:
        await fill_table(engine)
        odd = await keys(engine, odd=1)
        await filled()
        await engine.core.store.database.backup(folder / "backup.db")
    async with Engine(folder, store=postgres_url) as engine:  # as a command that was tried first
        await keys(engine, odd=1)
    await copy_store(folder, None, postgres_url)
    (folder / ".mendflow/store.db-moved").unlink()
    (folder / "backup.db").replace(folder / ".mendflow/store.db")
    monkeypatch.delattr(tables, "scan")
    for store in (None, postgres_url):
        async with Engine(folder, store=store) as engine:
            await write(engine, "005", None, operation="delete")
            assert await keys(engine, odd=1) == [key for key in odd if key != "005"] != []


async def test_a_process_of_the_format_before_cannot_write_past_the_indexes(folder):
    async with Engine(folder) as engine:
        with pytest.raises((sqlite3.OperationalError, Unavailable), match="no such column"):
            await engine.core.store.write(lambda db: db.rows("SELECT data FROM records"))
