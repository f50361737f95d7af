"""The store as a guest: in an application's database, and behind a pooler."""

import asyncio
import importlib

import psycopg
import pytest
from engine.support import until

from mendflow.base.errors import Refused
from mendflow.store import Store
from mendflow.store.backends.postgres import Postgres
from mendflow.store.migrate import _FILES
from mendflow.store.queries import runs, secrets
from mendflow.store.queries.runs import RunRow
from mendflow.store.writer import Write


def ask(url, *statements):
    with psycopg.connect(url, autocommit=True) as connection:
        cursor = [connection.execute(statement) for statement in statements][-1]
        return cursor.description and cursor.fetchall()


def tables_in(url, schema):
    return {name for (name,) in ask(url, f"SELECT tablename FROM pg_tables WHERE schemaname = '{schema}'")}


def make_format_3(url):
    ask(
        url,
        *(Postgres(url).translate(file.read_text()) for file in _FILES[:3]),
        "CREATE TABLE migrations (version INTEGER PRIMARY KEY); INSERT INTO migrations VALUES (1), (2), (3)",
        "CREATE TABLE commits (writer TEXT PRIMARY KEY, number BIGINT); CREATE TABLE offers (run TEXT)",
        "INSERT INTO secrets VALUES ('p', 'name', 'sealed')",
    )


async def test_an_applications_tables_of_the_same_names_are_left_alone(postgres_url, open_store):
    names = {"secrets", "migrations", "runs", "commits"}
    ask(postgres_url, *(f"CREATE TABLE {name} AS SELECT 99 AS version" for name in names))
    store = await open_store(postgres_url)
    await store.write(lambda db: secrets.put(db, "p", "name", b"sealed"))
    assert tables_in(postgres_url, "public") == names < tables_in(postgres_url, "mendflow")
    assert ask(postgres_url, "TABLE secrets") == [(99,)]


async def test_the_tables_of_format_3_move_and_no_others(postgres_url, open_store):
    make_format_3(postgres_url)
    ask(postgres_url, "CREATE TABLE orders (id int)", "CREATE TABLE releases (id int)")
    store = await open_store(postgres_url)
    assert await store.read(lambda db: secrets.get(db, "p", "name")) == b"sealed"
    assert tables_in(postgres_url, "public") == {"orders", "releases"}


def contents(url):
    """The columns, constraints and functions in the store's schema."""
    return ask(
        url,
        "SELECT concat_ws(' ', table_name, column_name, is_identity) FROM information_schema.columns"
        " WHERE table_schema = 'mendflow'"
        " UNION SELECT conname FROM pg_constraint WHERE connamespace = 'mendflow'::regnamespace"
        " UNION SELECT proname FROM pg_proc WHERE pronamespace = 'mendflow'::regnamespace ORDER BY 1",
    )


@pytest.mark.parametrize("holder", ["public", "mendflow"])
async def test_an_upgrade_is_whole_where_the_release_before_has_used_the_stores_schema(
    postgres_server, postgres_url, open_store, holder
):
    """It does so under a role named mendflow, whose search path begins with that schema."""
    ask(postgres_url, "CREATE SCHEMA mendflow")
    make_format_3(f"{postgres_url}?options=-csearch_path%3D{holder}")
    ask(postgres_url, "CREATE TABLE IF NOT EXISTS mendflow.commits (writer TEXT PRIMARY KEY, number BIGINT)")
    store = await open_store(postgres_url)
    await open_store(new := postgres_server.new_database())
    assert contents(postgres_url) == contents(new)
    assert await store.read(lambda db: secrets.get(db, "p", "name")) == b"sealed"


async def test_the_release_before_still_sees_the_format_and_so_begins_no_empty_store(postgres_url, open_store):
    make_format_3(postgres_url)
    await open_store(postgres_url)
    assert ask(postgres_url, "SELECT max(version) FROM migrations") == [(len(_FILES),)]
    await open_store(postgres_url)


async def test_a_store_that_may_not_be_upgraded_stays_in_its_schema(postgres_url):
    make_format_3(postgres_url)
    before = tables_in(postgres_url, "public")
    with pytest.raises(Refused, match="has format 3"):
        await Store.open(postgres_url, may_upgrade=False)
    assert tables_in(postgres_url, "public") == before


async def test_an_upgrade_that_meets_a_dump_says_so_and_lets_other_work_go_on(
    postgres_url, open_store, tmp_path, monkeypatch, caplog
):
    store = await open_store(postgres_url)
    (later := tmp_path / "later.sql").write_text("CREATE TABLE later (id TEXT);\n")
    migrate = importlib.import_module("mendflow.store.migrate")  # the package has a function of that name
    monkeypatch.setattr(migrate, "_FILES", [*_FILES, later])
    monkeypatch.setattr(migrate, "_RETRY_SECONDS", 0.05)
    with psycopg.connect(postgres_url) as dump:
        dump.execute("LOCK TABLE mendflow.migrations IN ACCESS SHARE MODE")
        upgrading = asyncio.create_task(open_store(postgres_url))
        await until(lambda: asyncio.sleep(0, "pg_dump" in caplog.text))
        await store.write(lambda db: secrets.put(db, "p", "name", b"sealed"))
        assert not upgrading.done()
    await upgrading
    assert "later" in tables_in(postgres_url, "mendflow")


async def test_a_second_store_in_one_database_is_refused(postgres_url, open_store):
    await open_store(postgres_url)
    make_format_3(postgres_url)
    with pytest.raises(Refused, match="older one in the schema public"):
        await Store.open(postgres_url)


async def test_a_role_that_may_not_make_the_schema_is_told_what_to_ask_for(postgres_url, open_store):
    ask(postgres_url, "CREATE ROLE guest LOGIN")
    url = postgres_url.replace("postgres@", "guest@")
    with pytest.raises(Refused, match="CREATE SCHEMA mendflow AUTHORIZATION"):
        await Store.open(url)
    ask(postgres_url, "CREATE SCHEMA mendflow AUTHORIZATION guest")
    await open_store(url)


@pytest.mark.parametrize("round_robin", [0, 1])
async def test_a_pooler_in_transaction_mode_is_refused_and_left_as_it_was(postgres_server, postgres_url, round_robin):
    with postgres_server.pooler("pool_mode = transaction", f"server_round_robin = {round_robin}") as port:
        url = postgres_url.replace(f":{postgres_server.port}/", f":{port}/")
        with psycopg.connect(url) as one, psycopg.connect(url) as other:  # so that the pool has two sessions
            one.execute("SELECT 1"), other.execute("SELECT 1")
        with pytest.raises(Refused, match="pooler in transaction mode"):
            await Store.open(url)
        assert ask(url, "SHOW search_path") == [('"$user", public',)]


async def test_a_pooler_in_session_mode_works(postgres_server, postgres_url):
    with postgres_server.pooler("pool_mode = session") as port:
        store = await Store.open(postgres_url.replace(f":{postgres_server.port}/", f":{port}/"))
        await store.database.hold("me")
        await store.write(lambda db: secrets.put(db, "p", "name", b"sealed"))
        assert await store.database.is_held("me")
        await store.close()


async def test_a_full_pooler_is_waited_for_only_once_and_not_in_silence(postgres_server, postgres_url, caplog):
    with postgres_server.pooler("pool_mode = session", "default_pool_size = 2") as port:
        url = postgres_url.replace(f":{postgres_server.port}/", f":{port}/")
        store = await Store.open(f"{url}?connect_timeout=2")  # its reader and its writer fill the pool
        store.writer.project = "p"

        def start(id):
            write = Write(lambda db: runs.insert(db, RunRow(id, "p", "w", "v", "running", id, id, 1.5, b"{}")))
            return store.writer.submit_late(lambda: write, persistent=True)

        async with asyncio.timeout(20):
            for id in "abc":
                await start(id)
            assert all(await asyncio.gather(*(store.read(lambda db: runs.get(db, "c")) for _ in range(8))))
        assert caplog.text.count("its pool needs 8 sessions") == 1
        await store.close()
