"""A mistake in one file holds up as little as it can, and somebody is told."""

import contextlib

import pytest
from engine.support import Shop, statuses, step, until

from mendflow import Refused
from mendflow.explain import explain
from mendflow.server.served import Served

ALERT = "{triggers: [{error: {%s}}], steps: [{set: 'told of {{ input.error_message }}'}]}"
MISTAKES = [
    "steps: [{sett: 1}]",
    "steps: [",
    "",
    "{triggers: [{error: {}}], steps: ['nowhere:function']}",
    "{triggerz: [], steps: [{set: 1}]}",
]


@contextlib.asynccontextmanager
async def serving(shop):
    async with shop.engine() as engine:
        await engine.reload()
        await engine.operations.keep_time()
        yield engine


async def outputs(engine, workflow="alert"):
    return [(await engine.wait(run.id)).output for run in reversed(await engine.runs(workflow=workflow))]


@pytest.mark.parametrize("mistake", MISTAKES)
async def test_a_mistake_refuses_only_its_workflow_and_those_that_call_it(local, mistake):
    local.write(fine="steps: [{set: 1}]", bad=mistake, caller="steps: [{call: bad}]", far="steps: [{call: caller}]")
    async with local.engine(background=False) as engine:
        assert (await engine.run("fine")).output == 1
        for workflow in ("bad", "caller", "far"):
            with pytest.raises(Refused) as refusal:
                await engine.run(workflow)
            assert (refusal.value.code, refusal.value.errors[-1].file) == ("INVALID_DEFINITION", "workflows/bad.yaml")
        assert await engine.incidents() == []


def test_a_workflow_is_explained_unless_it_or_an_error_workflow_has_errors(local):
    local.write(fine="steps: [{set: 1}]", bad="steps: [{sett: 1}]")
    assert len(explain(local.folder, "fine").steps) == 1
    with pytest.raises(Refused, match="sett"):
        explain(local.folder, "bad")
    local.write("error_workflow: bad")
    with pytest.raises(Refused, match="sett"):
        explain(local.folder, "fine")


async def test_a_server_keeps_the_last_good_version_also_over_a_restart_and_tells_once(shop):
    shop.write(main="steps: [{set: 1}]", caller="steps: [{call: main}]", alert=ALERT % "watch: all, kinds: [stuck]")
    async with serving(shop) as engine:
        shop.write(main="steps: [{sett: 2}]", added="steps: [{set: 3}]")
        await engine.reload()
        assert [(await engine.run(id)).output for id in ("main", "caller", "added")] == [1, 1, 3]
    shop.write(main="steps: ['nowhere:function']")
    async with serving(shop) as engine:
        assert (await engine.run("caller")).output == 1
        (incident,) = await engine.incidents()
        assert (incident.kind, incident.workflow) == ("stuck", "main")
        assert "last good version stays in use: workflows/main.yaml:1" in incident.error.message
        assert len(await engine.runs(workflow="alert")) == 1
        shop.write(main="steps: [{set: 4}]")
        await engine.reload()
        assert ((await engine.run("caller")).output, await engine.incidents()) == (4, [])


async def test_a_last_good_version_keeps_the_workflow_that_it_calls_through_a_rename(local):
    child = "{triggers: [{schedule: {every: 1h}}], steps: [{set: 1}]}"
    local.write(main="steps: [{call: child}]", child=child)
    async with serving(local) as engine:
        (local.folder / "workflows/child.yaml").rename(local.folder / "workflows/renamed.yaml")
        await engine.reload()
        assert (await engine.run("main")).output == 1
        assert [each.workflow for each in await engine.operations.schedules() if each.enabled] == ["renamed"]


async def test_a_mistake_in_the_settings_keeps_the_whole_last_good_version_and_is_told(local):
    local.write("error_workflow: alert", main="steps: [{set: 1}]", alert=ALERT % "kinds: [stuck]")
    async with serving(local) as engine:
        local.write("error_workflo: alert", main="steps: [{set: 2}]")
        await engine.reload()
        assert (await engine.run("main")).output == 1
        assert ["mendflow.yaml:1" in each.error.message for each in await engine.incidents()] == [True]
        assert len(await engine.runs(workflow="alert")) == 1


@pytest.mark.parametrize("mistake", MISTAKES)
async def test_a_broken_error_workflow_blocks_nobody_and_its_runs_wait_until_it_is_mended(local, mistake):
    local.write("error_workflow: alert", main="steps: [{fail: boom}]", alert=mistake)
    async with local.engine(background=False) as engine:
        (handler,) = (await engine.run("main")).handlers
        assert (await engine.wait(handler.id)).status == "waiting"
        assert [each.kind for each in await engine.incidents()] == ["failed", "stuck"]
    local.write("error_workflow: alert", alert=ALERT % "")
    async with local.engine(background=False) as engine:
        await engine.drain()
        assert (await engine.show(handler.id)).output == "told of boom"
        assert [each.kind for each in await engine.incidents()] == ["failed"]


async def test_a_server_runs_a_waiting_handler_and_a_waiting_call_as_soon_as_they_are_mended(shop):
    watcher = "{triggers: [{error: {watch: [main]}}], steps: [{sett: 1}]}"
    shop.write(main="steps: [{fail: boom}]", alert=watcher, child="steps: [", parent="steps: [{call: '{{ input }}'}]")
    async with serving(shop) as engine:
        (handler,) = (await engine.run("main")).handlers
        parent = await engine.start("parent", "child")
        assert [(await engine.wait(run.id)).status for run in (handler, parent)] == ["waiting"] * 2
        shop.write(alert=ALERT % "watch: [main], kinds: [failed]", child="steps: [{set: 1}]")
        await engine.reload()

        async def ended():
            return [await statuses(engine, id) for id in ("alert", "parent")] == [["completed"]] * 2

        await until(ended)
        assert [each.kind for each in await engine.incidents()] == ["failed"]


async def test_a_watcher_that_cannot_be_read_is_known_by_its_last_good_trigger_and_its_run_can_be_cancelled(local):
    local.write(main="steps: [{fail: boom}]", alert=ALERT % "watch: all")
    async with local.engine(background=False) as engine:
        await engine.run("main")
    local.write(alert="steps: [")
    async with local.engine(background=False) as engine:
        (handler,) = (await engine.run("main")).handlers
        await engine.cancel(handler.id)
        await engine.idle()
        assert (await engine.show(handler.id)).status == "cancelled"


@pytest.mark.parametrize("edit", ["import nowhere", "def price(:", "def cost(): return 2", "def price(till): return 2"])
async def test_a_module_that_is_spoilt_keeps_its_last_good_code_and_is_told(local, edit):
    local.write(main="steps: ['till:price']", alert=ALERT % "watch: all, kinds: [stuck]")
    module = local.folder / "till.py"
    module.write_text("def price(): return 1")
    async with serving(local) as engine:
        for text in (edit, f"{edit} "):
            module.write_text(text)
            await engine.reload()
            assert (await engine.run("main")).output == 1
        assert [(each.kind, "till" in each.error.message) for each in await engine.incidents()] == [("stuck", True)]
        assert len(await engine.runs(workflow="alert")) == 1
        module.write_text("def price(): return 3")
        await engine.reload()
        assert ((await engine.run("main")).output, await engine.incidents()) == (3, [])


@pytest.mark.parametrize("left", [None, "", "# nothing\n"])
async def test_a_server_whose_settings_are_deleted_or_emptied_keeps_them_and_tells(local, left):
    local.write("{name: books, vars: {n: 1}}", main="steps: [{set: '{{ vars.n }}'}]")
    file = local.folder / "mendflow.yaml"
    async with serving(local) as engine:
        file.unlink() if left is None else file.write_text(left)
        await engine.reload()
        assert (engine.core.catalog.name, (await engine.run("main")).output) == ("books", 1)
        (incident,) = await engine.incidents()
        assert (incident.kind, "deleted or emptied" in incident.error.message) == ("stuck", True)
        local.write("{name: books, vars: {n: 2}}")
        await engine.reload()
        assert ((await engine.run("main")).output, await engine.incidents()) == (2, [])


@pytest.mark.parametrize("watch", ["[all]", "[mian]"])
async def test_a_mistake_in_what_an_error_workflow_watches_loses_no_alert(local, watch):
    local.write(main="steps: [{fail: boom}]", fine="steps: [{set: 1}]", alert=ALERT % "watch: [main]")
    async with local.engine(background=False) as engine:
        await engine.run("fine")
    local.write(alert=ALERT % f"watch: {watch}")
    async with local.engine(background=False) as engine:
        await engine.run("main")
    local.write(alert=ALERT % "watch: [main]")
    async with local.engine(background=False) as engine:
        await engine.drain()
        assert await outputs(engine) == ["told of boom"]


WATCHER = """
import mendflow

@mendflow.workflow(triggers=[{"error": {"watch": ["main"]}}])
async def alert(failure: dict) -> str:
    return f"told of {failure['error_message']}"
"""
FACTORY = """
import json, pathlib
import mendflow

async def tell(failure: dict) -> str:
    return f"told of {failure['error_message']}"

keys = json.loads(pathlib.Path(__file__).with_name("keys.txt").read_text())
tell = mendflow.workflow(id="ALERT".lower(), **keys)(tell)
"""
YAML = ALERT % "watch: [main]"
NEVER_LOADED = {
    "syntax": ("alert.yaml", YAML + "\n  bad: [", YAML),
    "key": ("alert.yaml", ALERT % "wach: [main]", YAML),
    "steps": ("alert.yaml", YAML.replace("set", "sett"), YAML),
    "python": ("alert.py", WATCHER + "def (", WATCHER),
    "factory": ("paging.py", FACTORY + "import nowhere", FACTORY),
}


@pytest.mark.parametrize(("file", "broken", "mended"), NEVER_LOADED.values(), ids=NEVER_LOADED)
async def test_a_watcher_that_never_loaded_gets_its_failures_once(local, monkeypatch, file, broken, mended):
    monkeypatch.setattr("mendflow.engine.runs.stuck._FIRST_PAUSE", 0)
    local.write(main="steps: [{fail: boom}]", other="steps: [{fail: bang}]", unrelated="steps: [")
    put(local.folder, {"workflows/keys.txt": '{"triggers": [{"error": {"watch": ["main"]}}]}'})
    for text in (broken, f"\n{broken}"):
        put(local.folder, {f"workflows/{file}": text})
        async with local.engine(background=False) as engine:
            for id in ("main", "other"):
                await engine.run(id)
            await engine.drain()
    put(local.folder, {f"workflows/{file}": mended})
    for unrelated in ("steps: [", "steps: [{set: 1}]"):
        local.write(unrelated=unrelated)
        async with local.engine(background=False) as engine:
            await engine.drain()
            assert await outputs(engine) == ["told of boom"] * 2


async def test_a_server_tells_only_the_watchers_that_turn_up_with_a_mend_and_keeps_nothing(shop):
    every = ALERT % "watch: all, kinds: [failed, stuck]"
    shop.write(main="steps: [{fail: boom}]", off="{error_workflow: disabled, steps: [{fail: hush}]}", whole=every)
    shop.write(alert="steps: [")
    async with serving(shop) as engine:
        failed = await engine.run("main", {"long": "x" * 50_000})
        await engine.run("off")
        shop.write(added=every)
        await engine.reload()
        assert any("has not been told" in each.message for each in await engine.operations.doctor())
        shop.write(alert=every, whole=every.replace("told", "heard"))
        await engine.reload()
        assert (await outputs(engine), await outputs(engine, "added")) == (["told of boom"], [])
        assert len(await outputs(engine, "whole")) == 2  # the broken file, and the run
        told = await engine.show((await engine.runs(workflow="alert"))[0].id)
        assert (told.error_handler_for, told.input["input"]) == (failed.id, failed.input)
        left = "SELECT id FROM late_alerts UNION SELECT id FROM backlogs UNION SELECT run FROM blob_uses"
        assert await engine.core.store.read(lambda db: db.rows(f"{left} EXCEPT SELECT id FROM runs")) == []


@pytest.mark.parametrize("is_elsewhere", [False, True])
async def test_a_late_watcher_hears_that_an_incident_has_closed_meanwhile(local, tmp_path, is_elsewhere):
    local.write("watchers: [ops]" * is_elsewhere or "{}", main=f"steps: [{step('a')}]")
    local.broken = {"a"}
    ops = Shop(tmp_path / "ops", None) if is_elsewhere else local
    ops.write(alert="steps: [")
    async with local.engine() as engine, ops.engine() if is_elsewhere else contextlib.nullcontext(engine) as watching:
        await engine.operations.link([engine, watching])
        (incident,) = (await engine.run("main")).incidents
        local.broken = set()
        await engine.redrive(incident.id)
        await engine.idle()
        ops.write(
            alert="{triggers: [{error: {watch: ['*/main'], kinds: all}}], steps: [{set: '{{ input.incident.phase }}'}]}"
        )
        await watching.reload()
        assert await outputs(watching) == ["recovered"]


async def test_a_closed_incident_takes_no_throttles_window_from_an_open_one(local):
    local.write(main="steps: [{fail: 'boom {{ input }}'}]", alert="steps: [")
    async with local.engine(background=False) as engine:
        await engine.dismiss((await engine.run("main", 1)).incidents[0].id)
        await engine.run("main", 2)
        local.write(alert=ALERT % "watch: [main], throttle: 1h, kinds: [failed, recovered]")
        await engine.drain()
        assert await outputs(engine) == ["told of boom 2"]


async def test_a_watcher_that_is_mended_in_stages_is_told_and_a_renamed_one_is_not_told_again(shop):
    whole = YAML.replace("told", "heard")
    shop.write(main="steps: [{fail: boom}]", other="steps: [{set: 1}]", whole=whole, alert="steps: [", bad="steps: [")
    async with serving(shop) as engine:
        await engine.run("main")
        for watched in ("other", "other, main"):
            shop.write(alert=ALERT % f"watch: [{watched}]")
            await engine.reload()
        assert await outputs(engine) == ["told of boom"]
        (shop.folder / "workflows/whole.yaml").rename(shop.folder / "workflows/renamed.yaml")
        shop.write(bad="steps: [{set: 2}]")
        await engine.reload()
        assert (await outputs(engine, "whole"), await outputs(engine, "renamed")) == (["heard of boom"], [])


async def test_doctor_masks_a_secret_in_the_error_of_a_module(local, monkeypatch):
    monkeypatch.setenv("MENDFLOW_SECRET_PAGER", "canary-value")
    local.write(main="steps: [{set: 1}]")
    put(local.folder, {"workflows/paging.py": "import os\nint(os.environ['MENDFLOW_SECRET_PAGER'])"})
    async with local.engine(background=False) as engine:
        (found,) = [each for each in await engine.operations.doctor() if each.level == "error"]
    assert found.message.endswith("'***'")


async def test_an_alert_is_kept_for_as_long_as_its_incident(shop):
    shop.write("limits: {retention: 1h}", main="steps: [{fail: '{{ input }}'}]", alert="steps: [")
    async with shop.engine(background=False) as engine:
        await engine.run("main", "open")
        await engine.dismiss((await engine.run("main", "closed")).incidents[0].id)
        now, engine.core.now = engine.core.now, lambda: now() + 7200
        await engine.operations.prune()
        engine.core.now = now
        shop.write("{}", alert=YAML)
        await engine.drain()
        assert await outputs(engine) == ["told of open"]


async def test_a_late_watcher_gets_a_childs_parked_work_and_no_data_that_it_declined(local):
    alert = "{triggers: [{error: {watch: [main], kinds: all, include_data: false}}], steps: [{set: '{{ input }}'}]}"
    local.write(main="steps: [{call: child}]", child="steps: [{fail: boom, on_error: break}]", alert=alert + "]")
    async with local.engine(background=False) as engine:
        await engine.run("main")
        local.write(alert=alert)
        await engine.drain()
        (told,) = await outputs(engine)
        assert (told["error_message"], "last_data" in told) == ("boom", False)


def put(folder, files):
    for file, text in files.items():
        (folder / file).parent.mkdir(exist_ok=True)
        (folder / file).write_text(text)


def flow(name, keys=""):
    return f"import mendflow\n@mendflow.workflow({keys})\nasync def {name}():\n    return 1\n"


@pytest.mark.parametrize(
    ("files", "told"),
    [
        ({"workflows/a.py": flow("a") + "def (", "workflows/b.py": "import nowhere"}, ["a.py", "b.py"]),
        ({"workflows/a.py": "import till", "workflows/b.py": "import till", "till.py": "1 / 0"}, ["till.py"]),
        ({"workflows/a.py": WATCHER + "def (", "workflows/b.py": "def ("}, ["a.py", "b.py"]),
        ({"workflows/alert.py": "def (", "mendflow.yaml": "error_workflow: alert"}, ["alert"]),
        ({"mendflow.yaml": "modules: [nowhere]"}, ["mendflow.yaml"]),
    ],
)
async def test_each_file_that_never_imported_is_told_once_until_it_is_mended(local, files, told):
    local.write(main="steps: [{set: 1}]", hears=ALERT % "watch: all, kinds: [stuck]")
    put(local.folder, files)

    async def broken(engine):
        return sorted(each.workflow for each in await engine.incidents() if each.error.type == "DefinitionError")

    async with serving(local) as engine:
        assert await broken(engine) == told
    async with serving(local) as engine:
        assert await broken(engine) == told
        assert len(await engine.runs(workflow="hears")) >= len(told)
        put(local.folder, {file: "vars: {}" if file.endswith(".yaml") else "" for file in files})
        await engine.reload()
        assert await broken(engine) == []


async def test_a_module_with_a_known_workflow_is_told_only_under_that_workflow(local):
    local.write(main="steps: [{set: 1}]")
    put(local.folder, {"workflows/a.py": flow("a")})
    async with serving(local) as engine:
        put(local.folder, {"workflows/a.py": "import till", "till.py": "1 / 0", "workflows/b.py": "def ("})
        await engine.reload()
        assert sorted(each.workflow for each in await engine.incidents()) == ["a", "b.py"]


async def test_a_server_notices_that_a_module_is_mended_in_a_folder_that_no_step_names(local):
    local.write(main="steps: [{set: 1}]")
    put(local.folder, {"workflows/a.py": "import tills.front", "tills/front.py": "1 / 0"})
    async with serving(local) as engine:
        served = Served(engine, local.folder)
        await served.reload()
        await served.catch_up()
        assert [each.workflow for each in await engine.incidents()] == ["front.py"]
        put(local.folder, {"tills/front.py": ""})
        await served.catch_up()
        assert await engine.incidents() == []
