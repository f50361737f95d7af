import json
import os
import subprocess
import sys

import pytest

from mendflow import Engine
from mendflow.base.errors import Refused, Unavailable
from mendflow.engine.offline import copy_store

WORKFLOWS = {
    "waits": [{"id": "big", "set": "{{ input.text }}"}, {"wait_for": "go"}, {"set": "{{ big | length }}"}],
    "fails": [
        {"action": "datastore", "with": {"action": "insert", "table": "t", "key": "k", "data": 1}},
        {"id": "check", "if": "input.bad", "then": [{"fail": "no"}]},
    ],
    "reads": [{"action": "datastore", "with": {"action": "get", "table": "t", "key": "k"}}],
}


@pytest.fixture
async def project(tmp_path):
    (tmp_path / "workflows").mkdir()
    (tmp_path / "mendflow.yaml").write_text("name: shop")
    for name, steps in WORKFLOWS.items():
        (tmp_path / "workflows" / f"{name}.json").write_text(json.dumps({"steps": steps}))
    async with Engine(tmp_path) as engine:
        await engine.start("waits", {"text": "x" * 100_000})
        await engine.run("fails", {"bad": True})
        await engine.idle()
    return tmp_path


async def test_waiting_runs_and_open_incidents_go_on_in_the_copy(project, postgres_url):
    async with Engine(project) as engine:
        before = [await engine.show(run.id) for run in await engine.runs()]
    async with Engine(project, store=postgres_url):  # as a command that was tried first
        pass
    command = [sys.executable, "-m", "mendflow", "copy", "--project", project, "--json"]
    done = subprocess.run(command, env=os.environ | {"MENDFLOW_STORE": postgres_url}, capture_output=True, check=True)
    assert json.loads(done.stdout)["rows"]["runs"] == 2
    async with Engine(project, store=postgres_url) as engine:
        assert [await engine.show(run.id) for run in await engine.runs()] == before
        await engine.signal(before[1].id, "go")
        assert (await engine.wait(before[1].id)).output == 100_000
        (incident,) = await engine.incidents()
        assert (await engine.run("reads")).output == {"key": "k", "data": 1}
        assert (await engine.dismiss(incident.id)).state == "dismissed"


async def test_the_source_can_be_read_and_runs_nothing_until_its_mark_is_deleted(project, postgres_url):
    await copy_store(project, None, postgres_url.replace("postgres@", "postgres:hunter2@"))
    async with Engine(project, background=False) as engine:
        (waiting,), (incident,) = await engine.runs(status="waiting"), await engine.incidents()
        for work in (engine.run("reads"), engine.signal(waiting.id, "go"), engine.redrive(incident.id), engine.drain()):
            with pytest.raises(Unavailable, match=r"was copied to postgresql://127\.0\.0\.1") as refusal:
                await work
            assert "hunter2" not in str(refusal.value)
    (project / ".mendflow/store.db-moved").unlink()
    async with Engine(project) as engine:
        await engine.signal(waiting.id, "go")
        assert (await engine.wait(waiting.id)).output == 100_000


async def test_a_second_copy_is_refused_and_another_project_is_not(project, postgres_url, tmp_path_factory):
    await copy_store(project, None, postgres_url)
    with pytest.raises(Refused, match=r"was copied to postgresql://127\.0\.0\.1"):
        await Engine(project).__aenter__()
    (project / ".mendflow/store.db-moved").unlink()
    with pytest.raises(Refused, match="already has runs"):
        await copy_store(project, None, postgres_url)
    other = tmp_path_factory.mktemp("other")
    (other / "workflows").symlink_to(project / "workflows")
    (other / "mendflow.yaml").write_text("name: other")
    async with Engine(other) as engine:
        await engine.start("waits", {"text": "x" * 100_000})
    assert (await copy_store(other, None, postgres_url))["runs"] == 1
    async with Engine(project, store=postgres_url) as engine:
        assert len(await engine.runs()) == 2


async def test_a_store_in_use_or_missing_is_refused(project, postgres_url):
    async with Engine(project):
        with pytest.raises(Refused, match="stop Mendflow"):
            await copy_store(project, None, postgres_url)
    assert not (project / ".mendflow/store.db-moved").exists()
    with pytest.raises(Refused, match="no SQLite store"):
        await copy_store(project, project / "typo.db", postgres_url)
