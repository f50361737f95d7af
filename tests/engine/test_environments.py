"""`MENDFLOW_VAR_NAME`, and which `vars` a step reads."""

import asyncio

import pytest
from engine.support import step, until, virtual

from mendflow import Refused
from mendflow.definition import environment

HOST = step("{{ vars.host }}")


@pytest.mark.parametrize(
    ("entry", "text", "value"),
    [("a", "007", "007"), (1, " 500 ", 500), (0.5, "2", 2), (True, "No", False), ([], "[1]", [1]), (None, "1", "1")],
)
def test_a_variable_is_read_as_its_entrys_type(monkeypatch, entry, text, value):
    monkeypatch.setenv("MENDFLOW_VAR_API_URL", text)
    assert environment.apply({"api-Url": entry, "other": 1}).vars == {"api-Url": value, "other": 1}


async def test_a_variable_that_does_not_fit_is_an_error(shop, monkeypatch):
    monkeypatch.setenv("MENDFLOW_VAR_BATCH", "many")
    shop.write("vars: {batch: 10}", main="steps: [{set: 1}]")
    async with shop.engine() as engine:
        with pytest.raises(Refused, match="MENDFLOW_VAR_BATCH must be a number"):
            await engine.run("main")


@virtual
async def test_a_step_reads_the_vars_of_its_start_and_its_retries_keep_them(lab):
    retried = step("{{ vars.host }}", id="first", more="retry: {attempts: 2, delay: 1h}")
    lab.write("vars: {host: old}", main=f"steps: [{retried}, {HOST}]")
    lab.broken.add("old")
    async with lab.engine() as engine:
        run = await engine.start("main")
        await asyncio.sleep(60)
        lab.broken.clear()
        (lab.folder / "mendflow.yaml").write_text((lab.folder / "mendflow.yaml").read_text().replace("old", "new"))
        await engine.core.catalog.reload()
        assert (await engine.wait(run.id)).status == "completed"
    assert lab.calls == ["old", "old", "new"]


async def test_a_process_that_lacks_a_runs_variable_runs_none_of_its_steps(shop, monkeypatch):
    shop.write("vars: {host: test}", main=f"steps: [{step('{{ vars.host }}', more='retry: 1')}]")
    monkeypatch.setenv("mendflow_var_host", "prod")
    shop.broken.add("prod")
    async with shop.engine() as engine:
        await engine.run("main")
        (failure,) = await engine.incidents()
    async with shop.engine(background=False) as engine:
        queued = await engine.start("main", detach=True)
    monkeypatch.delenv("mendflow_var_host")
    async with shop.engine() as engine:
        for attempt in (engine.redrive, engine.rollback):
            with pytest.raises(Refused, match="MENDFLOW_VAR_HOST"):
                await attempt(failure.id)
        await engine.drain()
        (stuck,) = await until(lambda: engine.incidents(kind="stuck"))
    assert (stuck.run, shop.calls) == (queued.id, ["prod"])
    assert "MENDFLOW_VAR_HOST" in str(stuck.error)


READS_HOST = """
import mendflow

@mendflow.step
def host():
    return mendflow.context().vars["host"]

@mendflow.workflow
async def main():
    return await host()
"""


async def test_a_workflow_in_python_has_the_settings_of_the_files_and_not_of_the_last_release(shop):
    for host in ("old", "new"):
        shop.write(f"vars: {{host: {host}}}")
        (shop.folder / "workflows/main.py").write_text(READS_HOST)
        async with shop.engine(schedules=True) as engine:
            assert (await engine.run("main")).output == host


@pytest.mark.parametrize("shop", ["postgres"], indirect=True)
@pytest.mark.parametrize(("then", "called"), [(None, "mine"), ("later", "later")])
async def test_a_waiting_run_reads_the_vars_of_the_latest_deploy_even_if_that_made_no_release(shop, then, called):
    def deploy(host):
        shop.write(f"vars: {{host: {host}}}", main=f"steps: [{{wait_for: go}}, {HOST}]")

    deploy("old")
    async with shop.engine(schedules=True) as server:
        run = await server.start("main", detach=True)
    deploy("mine")
    async with shop.engine() as application:
        await application.core.catalog.inspect()
        if then:
            deploy(then)
            async with shop.engine(schedules=True):
                pass
            await application.core.catalog.catch_up()
        await application.signal(run.id, "go")
        await application.wait(run.id)
    assert shop.calls == [called]
