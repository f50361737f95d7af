"""What an earlier release stored opens whole. `formats/` has a store of each released format, which is never edited.

To add the present format: python tests/store/test_formats.py
"""

import asyncio
import base64
import contextlib
import os
import sqlite3
import tempfile
from importlib import import_module
from pathlib import Path
from unittest import mock

import pytest

import mendflow.store
from mendflow import Engine, Refused
from mendflow.base.values import encode
from mendflow.engine.datastore import indexes
from mendflow.secrets import Vault
from mendflow.store import Store, is_postgres
from mendflow.store.queries import formats, notices, notification_rules, outbox, queues, tables, usage, workflows

migrations = import_module("mendflow.store.migrate")  # in its package, the function of that name hides it

FORMATS = Path(__file__).with_name("formats")
PRESENT = len(list(Path(mendflow.store.__file__).with_name("migrations").glob("*.sql")))
KEY = "the key of the stores in formats/"
PEOPLE = [{"name": "ada", "age": 36}, {"name": "bob", "age": 36.0, "authorization": "Bearer kept-encrypted"}]
LARGE = {"text": "y" * 5000, "small": 1}
WORKFLOWS = {
    "waits": """
steps:
  - {id: large, set: "{{ 'x' * 5000 }}"}
  - for_each: [1, 2]
    steps: [{call: approval, when: item == 2}, {set: "{{ [item, approval, large | length] }}"}]
""",
    "approval": "steps: [{wait_for: go}]",
    "fails": """
on_failure: stop
steps:
  - id: hold
    action: datastore
    with: {action: insert, table: holds, key: "{{ input.key }}", data: 1}
    undo: [{id: release, action: datastore, with: {action: delete, table: holds, key: "{{ hold.key }}"}}]
  - {set: "{{ [hold.key, input.missing] }}"}
""",
    "finds": """
steps: [{action: datastore, with: {action: find, table: people, where: "{{ input }}"}}]
""",
    "adds": """
steps: [{action: datastore, with: {action: upsert, table: people, key: "{{ input.name }}", data: "{{ input }}"}}]
""",
    "parks": """
steps:
  - for_each: [{n: 1}, {}]
    steps: [{set: "{{ item.n if item.n is defined else input.n }}", on_error: break}]
""",
    "alert": """
triggers: [{error: {watch: all, kinds: all}}]
steps: [{set: "{{ input.incident.phase }}"}]
""",
}


def write_project(folder):
    (folder / "workflows").mkdir()
    (folder / "mendflow.yaml").write_text("name: kept")
    for name, text in WORKFLOWS.items():
        (folder / "workflows" / f"{name}.yaml").write_text(text)


async def restore(folder, dump, location, *changes):
    """Puts a dump into a store at the dump's own format. `changes` are SQL statements to run on it first."""
    write_project(folder)
    with contextlib.closing(sqlite3.connect(":memory:" if is_postgres(location) else location)) as old:
        old.executescript(";\n".join([dump.read_text(), *changes]))
        if not is_postgres(location):
            return
        names = old.execute("SELECT name FROM sqlite_master WHERE type = 'table' AND name != 'migrations'").fetchall()
        for (name,) in names:
            if old.execute("SELECT 1 FROM pragma_table_info(?) WHERE name = 'project'", (name,)).fetchone():
                old.execute(f"UPDATE {name} SET project = 'kept'")  # only a folder's own store leaves the name out
        rows = [(name, row) for (name,) in names for row in old.execute(f"SELECT * FROM {name}")]

    def load(db):
        for name, row in rows:
            db.execute(f"INSERT INTO {name} VALUES ({', '.join('?' * len(row))})", row)

    with mock.patch.object(migrations, "_FILES", migrations._FILES[: int(dump.stem)]):
        store = await Store.open(location)
    await store.database.transact(load)
    await store.close()


@pytest.fixture(params=["sqlite", "postgres"])
def location(request, tmp_path, monkeypatch):
    """The folder's own SQLite file, or an empty database."""
    url = request.getfixturevalue("postgres_url") if request.param == "postgres" else None
    monkeypatch.setenv("MENDFLOW_KEY", KEY)
    if url:
        monkeypatch.setenv("MENDFLOW_STORE", url)
    (tmp_path / ".mendflow").mkdir()
    return url or str(tmp_path / ".mendflow/store.db")


def test_the_present_format_has_a_store_here():
    assert (FORMATS / f"{PRESENT}.sql").exists()


@pytest.mark.parametrize("dump", sorted(FORMATS.glob("*.sql")), ids=lambda dump: dump.stem)
async def test_waiting_runs_and_open_incidents_go_on(tmp_path, dump, location):
    await restore(tmp_path, dump, location)
    async with Engine(tmp_path) as engine:
        (child,) = await engine.runs(workflow="approval", status="waiting")
        await engine.signal(child.id, "go", "yes")
        parent = await engine.wait(child.parent)
        assert parent.output == [[1, None, 5000], [2, "yes", 5000]]
        assert parent.input == ({} if dump.stem == "2" else LARGE)

        first, second, parked = await engine.incidents()
        assert (await engine.redrive(first.id, input={"missing": 7})).output == ["a", 7]
        assert (await engine.rollback(second.id)).state == "dismissed"
        assert [record.key for record in await engine.operations.records("holds")] == ["a"]
        assert (await engine.redrive(parked.id, input={"n": 2})).output == 2

        await engine.idle()
        assert await engine.incidents() == []
        phases = [run.output for run in await engine.runs(workflow="alert")]
        assert phases == ["recovered"] * 2 + ["opened"] * 3


@pytest.mark.parametrize("dump", sorted(FORMATS.glob("*.sql")), ids=lambda dump: dump.stem)
async def test_stored_records_are_found(tmp_path, dump, location, monkeypatch):
    rows = []
    if dump.stem == "2":  # its store has no records with fields, so they are added as that format wrote them
        sealed = "!" + base64.b64encode(Vault(None).encrypt(encode(PEOPLE[1]))).decode()
        rows = [("ada", encode(PEOPLE[0]).decode()), ("bob", sealed), *((f"a{n}", '{"age":1}') for n in range(500))]
    added = [f"INSERT INTO records VALUES ('', 'people', '{key}', '{data}')" for key, data in rows]
    await restore(tmp_path, dump, location, *added)
    async with Engine(tmp_path) as engine:

        async def found():
            return [record["key"] for record in (await engine.run("finds", {"age": 36})).output]

        assert await found() == ["ada", "bob"]
        await asyncio.gather(*indexes._filling.values())
        monkeypatch.delattr(tables, "scan")
        assert await found() == ["ada", "bob"]
        await engine.run("adds", {"name": "bob", "age": 37})
        assert await found() == ["ada"]


async def test_the_open_incident_of_a_development_run_moves_to_a_group_of_its_own(tmp_path, location):
    made_dev = "UPDATE runs SET is_dev = 1 WHERE id = (SELECT min(id) FROM runs WHERE workflow = 'fails')"
    await restore(tmp_path, FORMATS / "3.sql", location, made_dev)
    async with Engine(tmp_path) as engine:
        stored = [each.group for each in await engine.incidents(workflow="fails")]
        new = [(await engine.run("fails", {"key": f"{dev}"}, dev=dev)).incidents[0].group for dev in (True, False)]
    assert stored == new
    assert stored[0] != stored[1]


@pytest.mark.parametrize("format", [2, 3])
async def test_every_kind_of_counter_moves_to_its_own_table(tmp_path, format, location, open_store):
    rule = "3 None None 3600 600.0 orders"
    counters = {
        "queued": 7,
        "cost 2026-01": 1.25,
        "rate of starts": 100.5,
        "rate api.example:8443": 101.5,
        "line api.example:8443": 102.5,
        "rate quiet.example": 103.5,
        "place api.example:8443 66413e8df69aad83d63x": 104.5,
        "strikes orders": 2,
        "success orders": 105.5,
        f"streak {rule}": 4,
        f"told {rule}": 1000,
        "group 96b7e0ba4a36": 5,
        "heard 66413e8df7f5f3bcb0e0": 106.5,
        "probed": 107.5,
    }
    added = [f"INSERT INTO counters VALUES ('', '{name}', {value})" for name, value in counters.items()]
    await restore(tmp_path, FORMATS / f"{format}.sql", location, *added)
    project = "kept" if is_postgres(location) else ""

    def check(db):
        queues.add_queued(db, project, -1)
        assert queues.queued(db, project) == 6
        usage.add_cost(db, project, "2026-01", 0.5)
        assert usage.cost(db, project, "2026-01") == 1.75
        assert usage.starts_used_until(db, project) == 100.5
        assert db.row("SELECT count(*) FROM host_rates") == (2,)
        assert usage.lock_host_rate(db, project, "api.example:8443") == (101.5, 102.5)
        assert usage.lock_host_rate(db, project, "quiet.example") == (103.5, 0)
        assert usage.place(db, project, "api.example:8443", "66413e8df69aad83d63x") == 104.5
        assert workflows.extend_streak(db, project, "orders") == 3
        assert workflows.last_successes(db, project) == {"orders": 105.5}
        assert notification_rules.extend_streak(db, project, rule) == 5
        begun = [notification_rules.begin_cooldown(db, project, rule, now, 600) for now in (1599.0, 1600.0, 1601.0)]
        assert begun == [False, True, False]
        assert notices.group_size(db, project, "96b7e0ba4a36") == 5
        assert [outbox.add_receipt(db, project, id, 200.0) for id in ("66413e8df7f5f3bcb0e0", "new")] == [False, True]

    await (await open_store(location)).database.transact(check)


@pytest.mark.parametrize("format", [3, 4])
async def test_a_store_is_upgraded_only_under_a_process_that_notices_it(format, location, open_store):
    with mock.patch.object(migrations, "_FILES", migrations._FILES[:format]):
        old = await open_store(location)
    await old.database.hold("server")
    if format == 3:
        with pytest.raises(Refused, match="is using it"):
            await Store.open(location)
        assert await old.read(formats.stored) == 3
        await old.database.let_go("server")
    assert await (await open_store(location)).read(formats.stored) == PRESENT
    await old.database.let_go("server")


async def add_present_format(folder):
    write_project(folder)
    async with Engine(folder) as engine:
        await engine.start("waits", LARGE)
        for workflow, input in (("fails", {"key": "a"}), ("fails", {"key": "b"}), ("parks", {})):
            await engine.run(workflow, input)
        for person in PEOPLE:
            await engine.run("adds", person)
        await engine.run("finds", {"age": 36})
        await engine.idle()
    db = sqlite3.connect(folder / ".mendflow/store.db")
    with contextlib.closing(db), (FORMATS / f"{PRESENT}.sql").open("x") as dump:
        dump.writelines(f"{line}\n" for line in db.iterdump())


if __name__ == "__main__":
    os.environ["MENDFLOW_KEY"] = KEY
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(add_present_format(Path(scratch)))
