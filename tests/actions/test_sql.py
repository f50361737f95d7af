import asyncio
import sqlite3
from contextlib import closing

import pytest

from mendflow.actions.connections import queue_for
from mendflow.base.errors import Failed
from mendflow.base.files import to_file
from mendflow.base.values import decode, encode
from mendflow.definition.origins import written_origins


@pytest.fixture(params=["sqlite", "postgres"])
def url(request):
    return "sqlite:///shop.db" if request.param == "sqlite" else request.getfixturevalue("postgres_url")


@pytest.fixture
async def sql(project, url):
    project.named = written_origins(url)

    def sql(query, params=None):
        return project.start("sql", {"url": url, "query": query, "params": params})

    await sql("CREATE TABLE t (id integer PRIMARY KEY, name text NOT NULL)")
    return sql


async def failure_of(task):
    with pytest.raises(Failed) as raised:
        await task
    return raised.value.failure


INSERT = "INSERT INTO t VALUES (:id, :name)"
only_postgres = pytest.mark.parametrize("url", ["postgres"], indirect=True)


async def test_values_are_bound_and_quoted_text_is_left_alone(sql):
    name = "'); DROP TABLE t; --"
    assert await sql(INSERT, {"id": 1, "name": name}) == {"rows": [], "count": 1}
    output = await sql("SELECT name, ':a 5%' AS name /* :b */ FROM t WHERE id = :id OR id = :id -- :c", {"id": 1})
    assert output == {"rows": [{"name": name, "name_2": ":a 5%"}], "count": 1}


async def test_a_list_of_parameters_is_all_or_nothing(sql):
    rows = [{"id": n, "name": "x"} for n in range(3)]
    assert (await failure_of(sql(INSERT, [*rows, rows[0]]))).type == "DuplicateDataError"
    assert (await sql(INSERT, rows))["count"] == 3
    assert (await sql(INSERT, []))["count"] == 0
    assert (await sql("DELETE FROM t RETURNING id"))["count"] == 3


async def test_a_wrong_query_is_a_data_error(sql):
    for query, params in [
        ("SELEC 1", None),
        (INSERT, {"id": 1}),
        (INSERT, {"id": 1, "name": None}),
        (INSERT, {"id": 10**30, "name": "x"}),
        ("BEGIN", None),
    ]:
        failure = await failure_of(sql(query, params))
        assert (failure.type, failure.retryable, failure.outcome_unknown) == ("DataError", False, False)


async def test_hundreds_of_steps_share_a_database(sql, url):
    async def insert(n):
        queue = queue_for("sql", {"url": url})
        if turn := queue.acquire():
            await turn
        await sql(INSERT, {"id": n, "name": "x"})
        queue.release()

    await asyncio.gather(*map(insert, range(150)))
    assert (await sql("SELECT count(*) AS n FROM t"))["rows"] == [{"n": 150}]


async def test_a_result_is_bounded(project, sql):
    project.payload_limit = 1000
    query = "WITH RECURSIVE c(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM c WHERE n < 9999) SELECT n FROM c"
    assert (await failure_of(sql(query))).type == "PayloadTooLargeError"


@pytest.mark.parametrize("url", ["sqlite"], indirect=True)
async def test_a_write_waits_for_another_programs_lock(project, sql):
    with closing(sqlite3.connect(project.folder / "shop.db")) as other:
        other.execute("BEGIN EXCLUSIVE")
        task = sql(INSERT, {"id": 1, "name": "x"})
        assert not (await asyncio.wait([task], timeout=0.1))[0]
    assert (await task)["count"] == 1


@only_postgres
async def test_postgres_types_come_out_as_json(sql):
    query = """SELECT :doc::jsonb AS doc, 2 = ANY(:ids) AS has, 1.10 AS price, DATE '2027-01-02' AS day,
               $x$ :a $x$ || E'\\' :b' AS text, '10.0.0.1'::inet AS ip"""
    [row] = (await sql(query, {"doc": {"a": [1]}, "ids": [1, 2]}))["rows"]
    assert list(row.values()) == [{"a": [1]}, True, "1.10", "2027-01-02", " :a ' :b", "10.0.0.1"]


@only_postgres
async def test_a_connection_lost_during_a_query_is_an_unknown_outcome(sql):
    failure = await failure_of(sql("SELECT pg_terminate_backend(pg_backend_pid())"))
    assert (failure.type, failure.retryable, failure.outcome_unknown) == ("ConnectionError", True, True)


@only_postgres
async def test_a_connection_lost_while_idle_is_replaced(project, sql, url):
    [row] = (await sql("SELECT pg_backend_pid() AS pid"))["rows"]
    query = "SELECT pg_terminate_backend(:pid, 5000)"
    await project.start("sql", {"url": url + "?application_name=other", "query": query, "params": row})
    assert (await sql(INSERT, {"id": 1, "name": "x"}))["count"] == 1


@only_postgres
async def test_cancelling_stops_the_query(sql):
    running = "SELECT 1 FROM pg_stat_activity WHERE wait_event = 'PgSleep' AND datname = current_database()"
    task = sql("SELECT pg_sleep(600)")
    while not (await sql(running))["count"]:
        pass
    task.cancel()
    await asyncio.wait([task])
    assert (await sql(running))["count"] == 0


@only_postgres
async def test_an_absent_or_unnamed_database_is_not_queried(project, url, sql):
    failure = await project.failure("sql", {"url": url + "_absent", "query": "SELECT 1"})
    assert (failure.type, failure.outcome_unknown) == ("ConnectionError", False)
    project.named = set()
    assert "hosts" in (await failure_of(sql("SELECT 1"))).message


LONG = "12345678901234567890.123456789"


async def test_a_file_is_stored_as_its_bytes_and_comes_back_as_a_file(sql, url):
    data = bytes(range(256))
    await sql(f"CREATE TABLE f (data {'blob' if url.startswith('sqlite') else 'bytea'})")
    await sql("INSERT INTO f VALUES (:data)", [{"data": to_file(data, "a.bin")}, {"data": to_file(b"")}])
    rows = (await sql("SELECT data, length(data) AS size FROM f ORDER BY size"))["rows"]
    assert rows == [{"data": to_file(b""), "size": 0}, {"data": to_file(data), "size": 256}]
    failure = await failure_of(sql("INSERT INTO f VALUES (:data)", {"data": {"base64": "?"}}))
    assert (failure.type, "`params.data`" in failure.message) == ("DataError", True)


@only_postgres
async def test_a_list_of_files_is_an_array(sql):
    files = [to_file(b"\xff"), None]
    assert (await sql("SELECT :files::bytea[] AS files", {"files": files}))["rows"] == [{"files": files}]


@only_postgres
async def test_postgres_rounds_no_long_number(sql):
    params = decode(f'{{"n": {LONG}, "some": [{LONG}, 1.5, 2, null], "doc": {{"n": {LONG}}}}}')
    [row] = (await sql("SELECT :n AS n, :some AS some, :doc::jsonb AS doc", params))["rows"]
    assert (row["n"], row["some"]) == (LONG, [LONG, "1.5", "2", None])
    assert encode(row["doc"]).decode() == f'{{"n":{LONG}}}'


@pytest.mark.parametrize("url", ["sqlite"], indirect=True)
async def test_sqlite_refuses_a_number_that_it_would_round(sql):
    long = decode(LONG)
    failure = await failure_of(sql(INSERT, [{"id": 1, "name": "x"}, {"id": 2, "name": long}]))
    assert (failure.type, "`params.name` has more digits" in failure.message) == ("DataError", True)
    await sql(INSERT, {"id": decode("1234567890123456789.0"), "name": LONG, "unused": long})
    assert (await sql("SELECT * FROM t"))["rows"] == [{"id": 1234567890123456789, "name": LONG}]
