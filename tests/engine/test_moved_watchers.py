"""An alert that waits for a broken error workflow arrives once, wherever that workflow is mended."""

import pytest
from engine.support import statuses, until
from engine.test_broken_files import ALERT, WATCHER, YAML, outputs, put, serving

from mendflow import Refused
from mendflow.cli.display.outcome import recovery

TYPO = YAML.replace("steps", "stpes")
MAIN = "steps: [{fail: boom}]"
BROKEN = "import nowhere\n"


@pytest.fixture(autouse=True)
def no_pause(monkeypatch):
    monkeypatch.setattr("mendflow.engine.runs.stuck._FIRST_PAUSE", 0)


def remove(shop, file):
    (shop.folder / "workflows" / file).unlink()


async def release(shop):
    async with serving(shop):
        pass


async def fail(shop):
    """As a command does, with no server."""
    async with shop.engine(background=False) as engine:
        await engine.run("main")
        await engine.idle()


async def fail_and_get_stuck(engine):
    await engine.run("main")

    async def stuck():
        return [each for each in await engine.incidents(kind="stuck") if each.run]

    await until(stuck)


async def settle(engine):
    async def none_is_open():
        return all(run.ended_at for run in await engine.runs())

    await until(none_is_open)
    assert [each for each in await engine.incidents(kind="stuck") if each.run] == []


@pytest.mark.parametrize("is_served", [False, True])
@pytest.mark.parametrize("before", [YAML, YAML.replace("told", "heard"), TYPO], ids=["same", "changed", "never good"])
async def test_a_watcher_that_is_mended_under_another_id_is_told_once(shop, before, is_served):
    shop.write(main=MAIN, alert=before)
    await release(shop)
    shop.write(alert=TYPO)
    await fail(shop)
    remove(shop, "alert.yaml")
    shop.write(page=YAML)
    async with serving(shop) if is_served else shop.engine(background=False) as engine:
        if not is_served:
            await engine.drain()
        await settle(engine)
        assert await outputs(engine, "page") == ["told of boom"]
    shop.write(alert=YAML)
    async with shop.engine(background=False) as engine:
        await engine.drain()
        assert (await statuses(engine, "alert"), await statuses(engine, "page")) == (["terminated"], ["completed"])


async def test_a_waiting_run_does_not_go_to_a_released_watcher_that_the_files_lack(shop):
    shop.write(main=MAIN, alert=YAML.replace("told", "heard"))
    await release(shop)
    shop.write(alert=TYPO)
    await fail(shop)
    remove(shop, "alert.yaml")
    shop.write(page=YAML)
    async with shop.engine(background=False) as engine:
        (run,) = await engine.runs(workflow="alert")
        await engine.core.transact(lambda tx: tx.wake(run.id))  # as if it were due when a server starts
        assert (await engine.wait(run.id)).status == "waiting"
        await engine.drain()
        assert (await statuses(engine, "alert"), await outputs(engine, "page")) == (["terminated"], ["told of boom"])


async def test_a_watcher_that_had_a_run_under_both_ids_is_told_once(local):
    local.write(main=MAIN, alert=YAML)
    await release(local)
    local.write(alert=TYPO, page=TYPO)
    await fail(local)
    remove(local, "alert.yaml")
    local.write(page=YAML)
    async with local.engine(background=False) as engine:
        await engine.drain()
        assert (await outputs(engine, "page"), await engine.incidents(kind="stuck")) == (["told of boom"], [])


async def test_a_renamed_watcher_gets_its_summary_and_its_recovery(shop):
    alert = ALERT % "watch: [main], throttle: 1h, kinds: [failed, recovered]"
    alert = alert.replace("told of {{ input.error_message }}", "{{ input.incident.phase }}")
    shop.write(main=MAIN, alert=alert)
    await release(shop)
    shop.write(alert=alert.replace("steps", "stpes"))
    for _ in range(2):
        await fail(shop)
    remove(shop, "alert.yaml")
    shop.write(page=alert)
    async with serving(shop) as engine:
        await settle(engine)
        await engine.core.transact(lambda tx: tx.db.execute("UPDATE timers SET due = 0"))
        await engine.drain()
        for incident in await engine.incidents():
            await engine.dismiss(incident.id)
        await engine.drain()
        assert await outputs(engine, "page") == ["opened", "summary", "recovered"]


@pytest.mark.parametrize(
    ("file", "text", "id"),
    [
        ("paging.py", WATCHER, "alert"),
        ("alert.py", WATCHER.replace("def alert", "def page"), "page"),
        ("paging.py", WATCHER.replace("def alert", "def page").replace('f"told', '"" + f"told'), "page"),
        ("page.yaml", YAML, "page"),
    ],
    ids=["file", "function", "both and changed", "as yaml"],
)
async def test_a_watcher_in_python_that_is_mended_elsewhere_is_told_once(local, file, text, id):
    local.write(main=MAIN)
    put(local.folder, {"workflows/alert.py": WATCHER})
    await release(local)
    put(local.folder, {"workflows/alert.py": BROKEN + WATCHER})
    async with serving(local) as engine:
        await fail_and_get_stuck(engine)
        remove(local, "alert.py")
        put(local.folder, {f"workflows/{file}": text})
        await engine.reload()
        await settle(engine)
        assert await outputs(engine, id) == ["told of boom"]


@pytest.mark.parametrize(("first", "status"), [("", "completed"), ("{set: 1}, ", "waiting")])
async def test_only_a_run_that_has_taken_no_step_gets_the_mended_definition(local, first, status):
    alert = "{triggers: [{error: {watch: [main]}}], timeout: 1h, steps: [%s'%s:tell']}"
    local.write(main=MAIN, alert=alert % (first, "pager"))
    put(local.folder, {"pager.py": "def tell(): return 1", "phone.py": "def tell(): return 2"})
    await release(local)
    put(local.folder, {"pager.py": BROKEN})
    async with serving(local) as engine:
        await fail_and_get_stuck(engine)
    local.write(alert=alert % (first, "phone"))
    async with local.engine(background=False) as engine:
        await engine.drain()
        assert await statuses(engine, "alert") == [status]


@pytest.mark.parametrize("remedy", ["restore", "cancel"])
@pytest.mark.parametrize(("file", "good"), [("alert.yaml", YAML), ("alert.py", WATCHER)], ids=["yaml", "python"])
async def test_the_run_of_a_deleted_watcher_says_so_and_names_what_helps(local, file, good, remedy):
    local.write(main=MAIN, deaf="steps: [")
    if file.endswith(".py"):
        put(local.folder, {f"workflows/{file}": good})
        await release(local)
    put(local.folder, {f"workflows/{file}": TYPO if good == YAML else BROKEN + good})
    async with serving(local) as engine:
        await fail_and_get_stuck(engine)
    remove(local, file)
    local.write(deaf=ALERT % "watch: [main], kinds: [overdue]")
    async with local.engine(background=False) as engine:
        await engine.drain()
        (incident,) = [each for each in await engine.incidents(kind="stuck") if each.run]
        assert "alert was renamed or deleted" in incident.error.message
        assert "redrive" not in str(list(recovery(incident, lambda words: words, owes_undo=False)))
        for original in (False, True):
            with pytest.raises(Refused, match=f"mendflow cancel {incident.run}"):
                await engine.redrive(incident.id, original=original)
        if remedy == "cancel":
            await engine.cancel(incident.run)
        else:
            put(local.folder, {f"workflows/{file}": good})
    async with local.engine(background=False) as engine:
        await engine.drain()
        await settle(engine)
        assert await statuses(engine, "alert") == ["cancelled" if remedy == "cancel" else "completed"]


@pytest.mark.parametrize("restarts", [False, True])
async def test_a_workflow_that_its_own_file_no_longer_holds_is_removed_while_another_is_broken(local, restarts):
    local.write(main=MAIN)
    renamed = {"workflows/alert.py": WATCHER.replace("def alert", "def page")}
    put(local.folder, {"workflows/alert.py": WATCHER, "workflows/other.py": BROKEN})
    if restarts:
        await release(local)
        put(local.folder, renamed)
    async with serving(local) as engine:
        put(local.folder, renamed)
        await engine.reload()
        await engine.run("main")
        assert [each.workflow for each in await engine.incidents(kind="stuck")] == ["other.py"]
        put(local.folder, {"workflows/other.py": ""})
        await engine.reload()
        assert (await statuses(engine, "alert"), await outputs(engine, "page")) == ([], ["told of boom"])


async def test_a_watcher_that_was_moved_into_a_broken_file_gets_each_alert_once(local):
    local.write(main="steps: [{fail: '{{ input }}'}]")
    put(local.folder, {"workflows/alert.py": WATCHER, "workflows/other.py": BROKEN})
    async with serving(local) as engine:
        await engine.run("main", "before")
        assert await outputs(engine) == ["told of before"]
        put(local.folder, {"workflows/alert.py": "", "workflows/other.py": BROKEN + WATCHER})
        await engine.reload()
        assert (await engine.run("main", "after")).handlers == []
        put(local.folder, {"workflows/other.py": WATCHER})
        await engine.reload()
        assert await outputs(engine) == ["told of before", "told of after"]


async def test_a_run_that_gave_way_to_another_watcher_costs_a_moved_one_no_alert(local):
    local.write(main=MAIN, alert=TYPO, audit="steps: [")
    put(local.folder, {"workflows/other.py": BROKEN + WATCHER})
    await fail(local)
    remove(local, "alert.yaml")
    local.write(audit=YAML)
    for other in (BROKEN + WATCHER, WATCHER):
        put(local.folder, {"workflows/other.py": other})
        async with local.engine(background=False) as engine:
            await engine.drain()
            told = await outputs(engine), await outputs(engine, "audit")
    assert told == ([None, "told of boom"], ["told of boom"])
