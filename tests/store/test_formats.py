"""What an earlier release stored opens whole. `formats/` has a store of each released format, which is never edited.

To add the present format: python tests/store/test_formats.py
"""

import asyncio
import base64
import contextlib
import os
import sqlite3
import tempfile
from pathlib import Path

import pytest

import mendflow.store
from mendflow import Engine
from mendflow.base.values import encode
from mendflow.engine.datastore import indexes
from mendflow.secrets import Vault
from mendflow.store.queries import tables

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


def restore(folder, dump):
    write_project(folder)
    (folder / ".mendflow").mkdir()
    with contextlib.closing(sqlite3.connect(folder / ".mendflow/store.db")) as db:
        db.executescript(dump.read_text())


def test_the_present_format_has_a_store_here():
    assert (FORMATS / f"{PRESENT}.sql").exists()


@pytest.mark.parametrize("dump", sorted(FORMATS.glob("*.sql")), ids=lambda dump: dump.stem)
async def test_waiting_runs_and_open_incidents_go_on(tmp_path, dump, monkeypatch):
    monkeypatch.setenv("MENDFLOW_KEY", KEY)
    restore(tmp_path, dump)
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
async def test_stored_records_are_found(tmp_path, dump, monkeypatch):
    monkeypatch.setenv("MENDFLOW_KEY", KEY)
    restore(tmp_path, dump)
    if dump.stem == "2":  # its store has no records with fields, so they are added as that format wrote them
        sealed = "!" + base64.b64encode(Vault(None).encrypt(encode(PEOPLE[1]))).decode()
        rows = [("ada", encode(PEOPLE[0]).decode()), ("bob", sealed), *((f"a{n}", '{"age":1}') for n in range(500))]
        with contextlib.closing(sqlite3.connect(tmp_path / ".mendflow/store.db")) as db, db:
            db.executemany("INSERT INTO records VALUES ('', 'people', ?, ?)", rows)
    async with Engine(tmp_path) as engine:

        async def found():
            return [record["key"] for record in (await engine.run("finds", {"age": 36})).output]

        assert await found() == ["ada", "bob"]
        await asyncio.gather(*indexes._filling.values())
        monkeypatch.delattr(tables, "scan")
        assert await found() == ["ada", "bob"]
        await engine.run("adds", {"name": "bob", "age": 37})
        assert await found() == ["ada"]


async def test_the_open_incident_of_a_development_run_moves_to_a_group_of_its_own(tmp_path, monkeypatch):
    monkeypatch.setenv("MENDFLOW_KEY", KEY)
    restore(tmp_path, FORMATS / "3.sql")
    with contextlib.closing(sqlite3.connect(tmp_path / ".mendflow/store.db")) as db, db:
        db.execute("UPDATE runs SET is_dev = 1 WHERE id = (SELECT min(id) FROM runs WHERE workflow = 'fails')")
    async with Engine(tmp_path) as engine:
        stored = [each.group for each in await engine.incidents(workflow="fails")]
        new = [(await engine.run("fails", {"key": f"{dev}"}, dev=dev)).incidents[0].group for dev in (True, False)]
    assert stored == new
    assert stored[0] != stored[1]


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
