"""A restored store repeats nothing until a person lets its work go on."""

import asyncio
import json
import os
import shutil
import subprocess
import sys

import psycopg
import pytest
from engine.support import statuses, step, until

from mendflow import Refused
from mendflow.api import views
from mendflow.engine.offline import declare_restore
from mendflow.store.queries import schedules, timers

WAITS = f"steps: [{step('reserve')}, {{wait_for: go}}, {step('charge')}]"
SHIPS = f"steps: [{step('ship')}]"
PARKS = f"steps: [{step('park', more='on_error: [{then: break, redrive: {attempts: 1, delay: 1h}}]')}]"
REMEDY = """{triggers: [{error: {watch: all, kinds: all}}],
 steps: [{action: redrive, with: {incident: "{{ input.incident.id }}"}}]}"""


class Backup:
    """Made and put back as the manual says."""

    def __init__(self, shop, request):
        self.shop, self.file = shop, shop.folder / "backup"
        self.programs = shop.store and request.getfixturevalue("postgres_server")._programs

    async def make(self, engine):
        if self.shop.store:
            subprocess.run([self.programs / "pg_dump", "-Fc", "-f", self.file, self.shop.store], check=True)
        else:
            self.file.unlink(missing_ok=True)
            await engine.operations.backup(self.file)

    def restore(self):
        if self.shop.store:
            subprocess.run([self.programs / "pg_restore", "-1", "-c", "-d", self.shop.store, self.file], check=True)
        else:
            shutil.copy(self.file, self.shop.folder / ".mendflow/store.db")
        self.shop.calls.clear()


@pytest.fixture
def backup(shop, request):
    return Backup(shop, request)


on_sqlite = pytest.mark.parametrize("shop", ["sqlite"], indirect=True)
on_postgres = pytest.mark.parametrize("shop", ["postgres"], indirect=True)


async def the_hold(engine):
    [hold] = [each for each in await engine.incidents() if each.error.type == "RestoredError"]
    return hold


async def test_open_work_is_held_under_one_incident_until_a_person_redrives_it(shop, backup, inbox):
    channel = f"{{notifications: [{{events: [JOB_FAILED], webhook: {{url: '{inbox.url}'}}}}]}}"
    shop.write(channel, waits=WAITS, ships=SHIPS, parks=PARKS, fails=f"steps: [{step('fail')}]")
    shop.broken.add("park")
    async with shop.engine(background=False) as engine:
        waiting, dropped = await engine.start("waits"), await engine.start("waits")
        await engine.run("parks")
        await engine.idle()
        queued = await engine.start("ships", detach=True)
        inbox.statuses = [503]
        await engine.run("fails")
        await engine.idle()
        parked, failed = await engine.incidents()

        def make_due(tx):
            tx.db.execute("UPDATE timers SET due = 1")
            tx.db.execute("UPDATE incidents SET retry_at = 1 WHERE state = 'retrying'")

        await engine.core.transact(make_due)
        await backup.make(engine)
    backup.restore()
    inbox.clear()
    shop.broken.clear()

    for _ in range(2):  # the hold outlasts a restart
        async with shop.engine() as engine:
            await engine.signal(waiting.id, "go")
            await engine.drain(5)
            hold = await the_hold(engine)
    assert shop.calls == []
    assert hold.error.details["held"] == {"runs": 3, "incidents": 2, "schedules": 0, "messages": 1}
    assert [b"RestoredError" in body for *_, body in inbox] == [True]

    async with shop.engine() as engine:
        assert (await engine.run("ships")).status == "completed"
        skipped = await engine.redrive_all()
        assert {type(each) for each in skipped} == {views.Skipped}
        assert {each.incident for each in skipped} >= {parked.id, failed.id}
        with pytest.raises(Refused, match="held under this incident"):
            await engine.dismiss(hold.id)
        await engine.terminate(dropped.id)
        assert (await engine.wait(dropped.id)).status == "terminated"
        assert (await engine.preview(hold.id)).repeated == [
            f"run {waiting.id} of waits",
            f"run {queued.id} of ships",
            f"the automatic redrive of incident {parked.id}",
            "messages in the outbox: 1",
        ]
        assert shop.calls == ["ship"]

        assert (await engine.redrive(hold.id)).output["released"]["runs"] == 2
        await engine.idle()
        assert sorted(shop.calls) == ["charge", "park", "ship", "ship"]
        assert [failed.id.encode() in body for *_, body in inbox] == [False, True]
        assert [each.id for each in await engine.incidents()] == [failed.id]
        assert [each.status for each in await engine.redrive_all()] == ["failed"]
    async with shop.engine() as engine:
        assert failed.id in [each.id for each in await engine.incidents()] and len(await engine.incidents()) == 1


async def test_slots_since_the_backup_are_held_and_later_ones_fire(shop, backup):
    shop.write(main=f"{{triggers: [{{schedule: {{every: 1h, catchup: 2h}}}}], {SHIPS}}}")
    async with shop.engine() as engine:
        await engine.operations.keep_time()
        earlier = "UPDATE schedules SET next_at = next_at - 5 * 3600, resume_at = resume_at - 5 * 3600"
        await engine.core.transact(lambda tx: tx.db.execute(earlier))
        await backup.make(engine)
    backup.restore()
    async with shop.engine() as engine:
        await engine.operations.keep_time()
        await engine.idle()
        assert (shop.calls, await statuses(engine, "main")) == ([], ["queued"] * 2)
        [missed] = await engine.incidents(kind="missed")
        assert (missed.error.details["count"], "may have run" in missed.error.message) == (3, True)
        assert {type(each) for each in await engine.redrive_all()} == {views.Skipped}

        def next_slot(tx):
            [row] = schedules.every(tx.db, engine.core.project).values()
            row.next_at = tx.now - 1
            schedules.save(tx.db, row)

        await engine.core.transact(next_slot)
        await until(lambda: engine.runs(status="completed"))
        assert shop.calls == ["ship"]
        await engine.redrive((await the_hold(engine)).id)
        await engine.idle()
        assert (await statuses(engine, "main"), shop.peak) == (["completed"] * 3, 1)


@on_sqlite
async def test_a_run_that_was_in_a_step_is_held_and_no_remedy_releases_it(shop, backup):
    shop.write(main=f"steps: [{step('slow', takes=0.3)}, {step('charge')}]", remedy=REMEDY)
    async with shop.engine() as engine:
        run = await engine.start("main")
        await backup.make(engine)
        await engine.wait(run.id)
    backup.restore()
    async with shop.engine() as engine:
        await engine.idle()
        [remedy] = await engine.runs(workflow="remedy")
        assert "Only a person releases" in remedy.error.message
        assert (shop.calls, (await engine.show(run.id)).status) == ([], "waiting")
        await backup.make(engine)
    backup.restore()  # of a store that was itself held
    async with shop.engine() as engine:
        await engine.idle()
        assert shop.calls == []
        await engine.redrive((await the_hold(engine)).id)
        assert ((await engine.wait(run.id)).status, shop.calls) == ("completed", ["slow", "charge"])


@on_sqlite
async def test_a_sequential_workflow_keeps_its_order_and_a_summary_is_held(shop, backup):
    alert = f"{{triggers: [{{error: {{watch: [fails], throttle: 1h}}}}], steps: [{step('alert')}]}}"
    main = f"{{sequential: true, steps: [{step('{{ input }}')}]}}"
    shop.write(main=main, alert=alert, fails="steps: [{fail: down}]")
    async with shop.engine(background=False) as engine:
        await asyncio.gather(engine.run("fails"), engine.run("fails"))
        await engine.idle()
        await engine.start("main", "old", detach=True)
        await backup.make(engine)
    backup.restore()
    async with shop.engine() as engine:
        await engine.start("main", "new")
        await engine.idle()
        assert (shop.calls, await engine.core.store.read(lambda db: timers.earliest(db, "", 9))) == ([], [])
        await engine.redrive((await the_hold(engine)).id)
        await engine.idle()
        assert (shop.calls.count("alert"), [each for each in shop.calls if each != "alert"]) == (1, ["old", "new"])


@on_postgres
async def test_only_a_copy_of_a_database_counts_as_restored(shop, postgres_server):
    shop.write(main=WAITS)
    async with shop.engine() as engine:
        await engine.start("main")
        await engine.idle()
    with psycopg.connect(shop.store, autocommit=True) as connection:
        connection.execute("VACUUM (FULL, FREEZE) mendflow.birthmarks")
    postgres_server.stop()
    postgres_server.start()
    async with shop.engine() as engine:
        assert await engine.incidents() == []
    name = shop.store.rpartition("/")[2]
    with psycopg.connect(postgres_server.url, autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}_clone TEMPLATE {name}")
    shop.store += "_clone"
    async with shop.engine() as engine:
        assert (await the_hold(engine)).error.details["held"]["runs"] == 1


@on_sqlite
async def test_a_person_declares_a_restore_that_cannot_be_noticed(shop):
    shop.write(main=f"steps: [{step('slow', takes=60)}]")
    async with shop.engine() as engine:
        run = await engine.start("main")
        with pytest.raises(Refused, match="stop Mendflow first"):
            await declare_restore(shop.folder, "ada")
    command = [sys.executable, "-m", "mendflow", "restored", "--project", os.fspath(shop.folder), "--json"]
    said = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    assert said["incident"]["error"]["details"]["runs"] == [run.id]


@on_sqlite
async def test_the_log_that_a_crash_left_is_not_replayed_into_the_backup(shop, backup):
    shop.write(main=WAITS)
    log = shop.folder / ".mendflow/store.db-wal"
    async with shop.engine() as engine:
        run = await engine.start("main")
        await engine.idle()
        await backup.make(engine)
        await engine.signal(run.id, "go")
        await engine.wait(run.id)
        left_by_a_crash = log.read_bytes()
    log.write_bytes(left_by_a_crash)
    backup.restore()
    async with shop.engine() as engine, shop.engine() as beside:
        assert (await the_hold(engine)).error.details["runs"] == [run.id]
        assert (await beside.show(run.id)).status == "waiting"
    assert log.with_name("store.db-wal-before-restore").read_bytes() == left_by_a_crash


@on_sqlite
async def test_cancelling_a_held_run_reaches_its_held_child_and_a_filtered_channel_is_told(shop, backup, inbox):
    channel = f"{{notifications: [{{events: [GROUP_OPENED], workflows: [main], webhook: {{url: '{inbox.url}'}}}}]}}"
    undone = step("reserve", more=f"undo: [{step('release')}]")
    shop.write(channel, main=f"{{on_failure: stop, steps: [{undone}, {{call: child}}]}}", child=WAITS)
    async with shop.engine() as engine:
        run = await engine.start("main")
        await engine.idle()
        await backup.make(engine)
    backup.restore()
    async with shop.engine() as engine:
        await engine.cancel(run.id)
        assert (await engine.wait(run.id)).status == "cancelled"
        await engine.idle()
        assert (shop.calls, await statuses(engine, "child")) == (["release"], ["cancelled"])
        assert [b"RestoredError" in body for *_, body in inbox] == [True]
