import asyncio
import json
import logging
import subprocess
import sys
from pathlib import Path

import pytest
from engine.support import metric, statuses, step, until, virtual

from mendflow import Engine, Refused
from mendflow.base.errors import Unavailable
from mendflow.base.values import encode
from mendflow.definition.project import load_texts
from mendflow.store.database import StoreError
from mendflow.store.queries import definitions

PRIVATE = "patient-4711"


def stored_bytes(shop):
    return b"".join(file.read_bytes() for file in (shop.folder / ".mendflow").rglob("*") if file.is_file())


def count(engine, table):
    return engine.core.store.read(lambda db: db.row(f"SELECT count(*) FROM {table}")[0])


def mendflow(shop, *words, input=""):
    command = [Path(sys.executable).with_name("mendflow"), "--project", shop.folder, *words]
    return subprocess.run(command, input=input, text=True, capture_output=True)


async def test_retention_keeps_all_that_an_open_incident_needs_and_then_removes_it(shop):
    shop.write(
        "limits: {retention: 1ms}",
        main=f"steps: [{{call: child, with: '{{{{ input }}}}'}}, {step('a')}, {{set: '{{{{ child | length }}}}'}}]",
        child="steps: [{set: '{{ input }}'}]",
        waits="steps: [{call: child, with: 1}, {wait_for: go}]",
    )
    async with shop.engine() as engine:
        await engine.run("main", "x" * 10_000)
        waiting = await engine.start("waits")
        shop.broken = {"a"}
        [incident] = (await engine.run("main", "x" * 10_000)).incidents
        await engine.redrive(incident.id)
        await engine.idle()
        await asyncio.sleep(0.01)
        assert (await engine.operations.prune()).runs == 2
        assert (await statuses(engine, "main"), len(await statuses(engine, "child"))) == (["failed"] * 2, 2)
        shop.broken = set()
        assert (await engine.redrive(incident.id)).output == 10_000
        await engine.cancel(waiting.id)
        await engine.idle()
        await asyncio.sleep(0.01)
        assert (await engine.operations.prune()).to_json() == {"runs": 6, "incidents": 1}
        assert [await count(engine, table) for table in ("runs", "journal", "blobs", "blob_uses")] == [0] * 4


@virtual
async def test_an_engine_that_keeps_time_prunes_by_itself(lab):
    lab.write("limits: {retention: 10m}", main="steps: [{set: 1}]")
    async with lab.engine() as engine:
        await engine.operations.keep_time()
        await engine.run("main")
        await asyncio.sleep(400)
        recent = await engine.run("main")
        await asyncio.sleep(400)
        assert [run.id for run in await engine.runs()] == [recent.id]


async def test_a_stored_secret_reaches_a_running_engine_and_is_never_in_clear(shop):
    shop.write(main=f"steps: [{step('{{ secrets.TOKEN }}')}]")
    async with shop.engine() as server:
        async with shop.engine(background=False) as command:
            await command.operations.set_secret("TOKEN", "hunter2-value")

        async def arrived():
            return "TOKEN" in server.core.vault

        await until(arrived)
        assert ((await server.run("main")).output, shop.calls) == ("***", ["hunter2-value"])
        assert await server.operations.secrets() == ["TOKEN"]
        await server.operations.delete_secret("TOKEN")
        assert (await server.run("main")).status == "failed"
        for name, value in [("a b", "x"), ("A", ""), ("A", "\udc80")]:
            with pytest.raises(Refused):
                await server.operations.set_secret(name, value)
    assert b"hunter2" not in stored_bytes(shop)


async def test_with_the_wrong_key_runs_wait_and_the_doctor_says_why(local, monkeypatch):
    local.write(main=f"steps: [{step('{{ secrets.TOKEN }}')}]")
    async with local.engine(background=False) as engine:
        await engine.operations.set_secret("TOKEN", "hunter2-value")
        await engine.start("main", detach=True)
    with monkeypatch.context() as patch:
        patch.setenv("MENDFLOW_KEY", "another")
        async with local.engine(background=False) as engine:
            with pytest.raises(Unavailable, match="another key"):
                await engine.drain()
            said = "".join(each.message for each in await engine.operations.doctor())
            assert "another key" in said and "has no value" not in said
    async with local.engine(background=False) as engine:
        assert [run.status for run in await engine.drain()] == ["completed"]


async def test_a_servers_doctor_says_that_a_later_release_has_upgraded_the_store(shop):
    shop.write(main="steps: [{set: 1}]")
    async with shop.engine() as server:
        await server.operations.keep_time()
        await server.core.store.database.transact(lambda db: db.execute("INSERT INTO migrations VALUES (999)"))
        (found,) = await server.operations.doctor()
    assert (found.check, found.level, found.remedy) == ("store", "error", "Replace this process with the later release")
    assert "format 999" in found.message


async def test_a_servers_doctor_says_why_the_store_cannot_be_used(shop, monkeypatch):
    async def away(*_):
        raise StoreError("The database is away")

    shop.write(main="steps: [{set: 1}]")
    async with shop.engine() as server:
        await server.operations.keep_time()
        with monkeypatch.context() as patch:
            patch.setattr(server.core.store.database, "read", away)
            found = await server.operations.doctor()
    assert [(each.check, each.level, each.message) for each in found] == [("store", "error", "The database is away")]


async def test_the_doctor_asks_for_the_secrets_that_an_email_step_reads_by_default(local):
    local.write(main="steps: [{action: email, with: {to: a@example.com, from: b@example.com, subject: s, text: t}}]")
    async with local.engine(background=False) as engine:
        found = [each.message for each in await engine.operations.doctor() if each.check == "secrets"]
    assert found == ["The secret SMTP_URL has no value"]


async def test_a_confidential_runs_data_is_nowhere_to_be_seen_and_it_can_be_redriven(local, inbox, caplog):
    local.write(
        f"notifications: [{{events: [JOB_FAILED, JOB_WARNING, GROUP_OPENED], webhook: {{url: '{inbox.url}'}}}}]",
        main="""
            confidential: true
            steps:
              - {action: datastore, with: {action: upsert, table: t, key: k, data: "{{ input }}"}}
              - {for_each: [1], steps: [{fail: "parked {{ input.who }}", on_error: break}]}
              - {call: child, with: "{{ input }}"}""",
        child="steps: [{action: 'clinic:treat', with: {who: '{{ input.who }}', notes: '{{ input.notes }}'}}]",
        outer="steps: [{call: inner}]",
        inner="{confidential: true, steps: [{fail: \"{{ 'patient-' ~ 4711 }}\"}]}",
        alert="{triggers: [{error: {watch: all, kinds: all}}], steps: [{set: '{{ input }}'}]}",
    )
    (local.folder / "clinic.py").write_text(
        "import logging\n"
        "def treat(who, notes):\n"
        "    logging.warning('treating %s', who)\n"
        "    if 'well' not in who: raise KeyError(who)\n"
        "    return len(notes)\n"
    )
    caplog.set_level(logging.INFO)
    async with local.engine() as engine:
        run = await engine.run("main", {"who": PRIVATE, "notes": PRIVATE * 1000}, key=PRIVATE)
        assert (run.error.type, run.error.step, run.error.cause.type) == ("ChildWorkflowError", "child", "KeyError")
        assert (await engine.start("main", key=PRIVATE)).id == run.id
        redriven = await engine.redrive(run.incidents[0].id, patch={"who": f"{PRIVATE} is well"})
        assert redriven.status == "warning"
        assert (await engine.run("outer")).error.cause.type == "WorkflowError"
        await engine.idle()
        assert await statuses(engine, "alert") == ["completed"] * 4
        shown = [[await engine.show(each.id) for each in await engine.runs()], await engine.incidents(all=True)]
        shown += [await engine.audit(), await engine.groups(), await engine.operations.records("t")]
    assert inbox
    for seen in (encode(shown), stored_bytes(local), caplog.text.encode(), *(body for *_, body in inbox)):
        assert PRIVATE.encode() not in seen


async def test_a_backup_of_a_live_store_carries_on_where_that_was(local, tmp_path):
    local.write(main="steps: [{wait_for: go}]")
    async with local.engine() as engine:
        run = await engine.start("main")
        await engine.idle()
        made = await engine.operations.backup(tmp_path / "copy.db")
        for bad in (made.path, tmp_path / "no" / "folder.db"):
            with pytest.raises(Refused):
                await engine.operations.backup(bad)
    assert (tmp_path / "copy.db").stat().st_mode & 0o077 == 0
    (restored := tmp_path / "restored" / ".mendflow").mkdir(parents=True)
    Path(made.path).rename(restored / "store.db")
    async with Engine(restored.parent) as engine:
        await engine.signal(run.id, "go", 7)
        [hold] = await engine.incidents()
        await engine.redrive(hold.id)
        assert (await engine.wait(run.id)).output == 7


async def test_a_run_goes_on_and_is_handled_after_its_workflow_is_gone(local):
    alert = "{triggers: [{error: {watch: all}}], steps: [{set: 1}]}"
    local.write(main="{concurrency: 1, steps: [{wait_for: go}, {fail: late}]}", alert=alert)
    async with local.engine() as engine:
        run = await engine.start("main")
        (local.folder / "workflows" / "main.yaml").unlink()
        await engine.reload()
        await engine.signal(run.id, "go")
        assert len((await engine.wait(run.id)).handlers) == 1


async def test_runs_whose_project_is_gone_open_incidents_and_that_is_logged_once(local, caplog):
    local.write("name: vanished", main="steps: [{wait_for: go}, {fail: late}]")
    async with local.engine() as engine:
        runs = [await engine.start("main") for _ in range(2)]
        (local.folder / "workflows" / "main.yaml").unlink()
        await engine.reload()
        for run in runs:
            await engine.signal(run.id, "go")
            assert len((await engine.wait(run.id)).incidents) == 1
        assert await metric(engine, "error_workflow_dispatch_total", outcome="skipped_unsupported") == 2
    assert caplog.text.count("vanished is gone") == 1


async def test_after_a_reload_that_finds_errors_the_last_good_version_takes_new_work(local):
    local.write(main="steps: [{set: 1}]")
    async with local.engine() as engine:
        local.write(main="steps: [{sett: 2}]")
        assert (await engine.reload()).errors
        assert (await engine.run("main")).output == 1
        local.write(main="steps: [{set: 3}]")
        await engine.reload()
        assert (await engine.run("main")).output == 3


async def test_a_deployed_version_is_found_by_name_and_reaches_other_engines(shop, tmp_path):
    def version(number):
        return load_texts({"workflows/main.yaml": f"steps: [{{set: {number}}}]"}, "billing").project

    place = {"store": shop.store or str(tmp_path / "store.db"), "home": tmp_path}
    with pytest.raises(Refused, match="No project named"):
        await Engine.deployed("billing", **place).__aenter__()
    async with Engine.deployed(version(1), **place) as one, Engine.deployed("billing", **place) as other:
        assert (await other.run("main")).output == 1
        await one.deploy(version(2))

        async def arrived():
            return (await other.run("main")).output == 2

        await until(arrived)
        await other.reload()
        assert (await one.run("main")).output == 2
        assert await one.core.store.read(definitions.deployed) == ["billing"]


def test_the_commands_answer_people_and_scripts(local, tmp_path):
    local.write(main=f"{{triggers: [{{schedule: {{cron: '0 9 * * *'}}}}], steps: [{step('{{ secrets.A }}')}]}}")
    doctor = mendflow(local, "doctor")
    assert (doctor.returncode, "mendflow secrets set A" in doctor.stdout) == (1, True)
    assert mendflow(local, "secrets", "set", "A", input="value-1\r\n").returncode == 0
    assert json.loads(mendflow(local, "secrets", "--json").stdout) == ["A"]
    assert "0 9 * * * (UTC)" in mendflow(local, "schedules").stdout
    assert json.loads(mendflow(local, "pause", "main", "--json").stdout)["paused"]
    assert (
        "did you mean 'main'" in json.loads(mendflow(local, "unpause", "mian", "--json").stdout)["errors"][0]["message"]
    )
    assert mendflow(local, "backup", tmp_path / "copy.db").returncode == 0
    assert "set secret" in mendflow(local, "audit").stdout
    assert mendflow(local, "doctor", "--json").returncode == 0
