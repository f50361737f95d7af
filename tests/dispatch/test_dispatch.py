import asyncio
import itertools
import json
import signal
import socket

import pytest
from temporalio.client import Client, WorkflowExecutionStatus
from temporalio.service import RPCError, RPCStatusCode

from mendflow.base.errors import Refused
from mendflow.dispatch.temporal import dispatcher, outbox, workflow


async def until(check):
    async with asyncio.timeout(30):
        while not await check():
            await asyncio.sleep(0.05)


async def noted(cluster):
    await until(lambda: asyncio.to_thread((cluster.folder / "notes").exists))


async def handle_of(cluster, run):
    return (await Client.connect(cluster.temporal)).get_workflow_handle(run)


async def events_of(cluster, run, kind):
    history = await (await handle_of(cluster, run)).fetch_history()
    return [event for event in history.events if event.WhichOneof("attributes") == f"{kind}_event_attributes"]


async def waiting(engine, run):
    async def waits():
        return (await engine.show(run)).status == "waiting"

    await until(waits)


async def test_a_command_runs_only_its_own_run_as_one_activity_and_no_data_crosses_temporal(cluster_of):
    cluster = cluster_of(
        {"main": [{"id": f"s{n}", "action": "steps:echo", "with": {"value": "private"}} for n in "12"]}
    )
    async with cluster.engine(background=False) as engine:
        other = await engine.start("main", detach=True)
        run = json.loads(cluster.command("run", "main", "--input", '"private"').stdout)
        assert (run["output"], (await engine.show(other.id)).status) == ("private", "queued")
    handle = await handle_of(cluster, run["id"])
    assert (await handle.describe()).status == WorkflowExecutionStatus.COMPLETED
    assert len(await events_of(cluster, run["id"], "activity_task_scheduled")) == 1
    assert b"private" not in b"".join(event.SerializeToString() for event in (await handle.fetch_history()).events)


async def connected(engine):
    await until(lambda: asyncio.sleep(0, engine.core.dispatcher._reached))


async def has_workflow(cluster, run):
    try:
        return bool(await (await handle_of(cluster, run)).describe())
    except RPCError as error:
        assert error.status == RPCStatusCode.NOT_FOUND
        return False


async def test_a_run_that_begins_at_once_gets_a_workflow_only_if_it_lasts_or_waits(cluster_of, monkeypatch):
    monkeypatch.setattr(dispatcher, "_ALONE_SECONDS", 3600)
    lasts = [{"action": "steps:held", "with": {"what": "a"}}]
    cluster = cluster_of({"quick": ["steps:pid"], "waits": [{"wait_for": "go"}], "lasts": lasts})
    async with cluster.engine() as engine:
        await connected(engine)
        quick, waits = await engine.run("quick"), await engine.start("waits")
        await until(lambda: has_workflow(cluster, waits.id))
        monkeypatch.setattr(dispatcher, "_ALONE_SECONDS", 0)
        lasting = await engine.start("lasts")
        await until(lambda: has_workflow(cluster, lasting.id))
        (cluster.folder / "go").touch()
        await (await handle_of(cluster, lasting.id)).result()
    assert (quick.status, await has_workflow(cluster, quick.id)) == ("completed", False)


async def test_a_run_that_has_no_workflow_yet_is_taken_over_like_any_other(cluster_of, monkeypatch):
    monkeypatch.setattr(dispatcher, "_ALONE_SECONDS", 3600)
    cluster = cluster_of({"main": [{"action": "steps:held", "with": {"what": "a"}, "idempotent": True}]})
    async with cluster.engine(grace=0) as first:
        await connected(first)
        run = await first.start("main")
        await noted(cluster)
    assert not await has_workflow(cluster, run.id)
    (cluster.folder / "go").touch()
    async with cluster.engine() as second:
        assert (await asyncio.wait_for(second.wait(run.id), 30)).status == "completed"


def test_a_command_after_a_killed_one_waits_for_no_lease(cluster_of):
    cluster = cluster_of({"main": [{"action": "steps:crash_once", "idempotent": True}]}, MENDFLOW_LEASE="10m")
    assert cluster.command("run", "main").returncode == -signal.SIGKILL
    assert [run["status"] for run in json.loads(cluster.command("drain").stdout)] == ["completed"]


async def test_a_long_wait_is_temporals_timer_and_a_workflow_terminated_by_hand_comes_back(cluster_of, monkeypatch):
    monkeypatch.setattr(outbox, "SHORTEST_LEASE", 3)
    cluster = cluster_of({"main": [{"sleep": "2s"}, {"set": "awake"}]})
    async with cluster.engine() as engine:
        timed, terminated = [(await engine.start("main")).id for _ in range(2)]
        await waiting(engine, terminated)
        await (await handle_of(cluster, terminated)).terminate()
        assert [(await engine.wait(run)).output for run in (timed, terminated)] == ["awake"] * 2
    assert await events_of(cluster, timed, "timer_fired")
    assert not await events_of(cluster, timed, "workflow_execution_signaled")


async def test_a_run_of_many_waits_continues_as_new(cluster_of, monkeypatch):
    monkeypatch.setattr(workflow, "TURNS_PER_HISTORY", 2)
    cluster = cluster_of({"main": [{"repeat": [{"wait_for": "next"}], "until": "index == 4"}]})
    async with cluster.engine() as engine:
        run = (await engine.start("main")).id
        for number in range(5):
            await engine.idle()
            await engine.signal(run, "next", number)
        assert (await engine.wait(run)).output == [0, 1, 2, 3, 4]
    (started,) = await events_of(cluster, run, "workflow_execution_started")
    assert started.workflow_execution_started_event_attributes.continued_execution_run_id


async def test_a_wake_from_another_process_is_heard_without_polling(cluster_of, monkeypatch):
    monkeypatch.setattr(dispatcher, "_CATCH_UP_SECONDS", 3600)
    cluster = cluster_of({"main": [{"action": "steps:held", "with": {"what": "a"}}]})
    async with cluster.engine() as worker, cluster.engine(background=False) as other:
        run = await worker.start("main")
        await noted(cluster)
        await other.terminate(run.id)
        assert (await asyncio.wait_for(other.wait(run.id), 20)).status == "terminated"


async def test_a_step_that_blocks_the_loop_past_the_lease_keeps_its_activity(cluster_of, monkeypatch):
    monkeypatch.setenv("MENDFLOW_LEASE", "2s")
    monkeypatch.setattr(dispatcher, "_FIRST_SECONDS", 1)
    cluster = cluster_of({"main": [{"action": "steps:block", "with": {"seconds": 3.5}}]})
    async with cluster.engine() as engine:
        run = await engine.run("main")
        await (await handle_of(cluster, run.id)).result()
    (started,) = await events_of(cluster, run.id, "activity_task_started")
    assert (run.status, started.activity_task_started_event_attributes.attempt) == ("completed", 1)


async def test_a_worker_that_was_replaced_records_nothing_and_starts_no_further_call(cluster_of):
    steps = [{"action": "steps:held", "with": {"what": "first"}}, {"action": "steps:note", "with": {"what": "second"}}]
    cluster = cluster_of({"main": steps, "where": ["steps:pid"]}, MENDFLOW_LEASE="2s")
    frozen = cluster.add_worker()
    async with cluster.engine(background=False) as engine:
        run = await engine.start("main", detach=True)
        await noted(cluster)
        frozen.send_signal(signal.SIGSTOP)
        async with cluster.engine() as successor:
            taken_over = await successor.wait(run.id)
        (cluster.folder / "go").touch()
        frozen.send_signal(signal.SIGCONT)
        assert (await engine.wait((await engine.start("where", detach=True)).id)).output == frozen.pid
        frozen.terminate()
        assert frozen.wait() == 0
        assert await engine.show(run.id) == taken_over
    assert (taken_over.error.type, taken_over.incidents[0].in_doubt) == ("CrashError", ["held"])
    assert (cluster.folder / "notes").read_text().split() == ["first"]


async def test_a_concurrency_limit_holds_across_workers(cluster_of):
    cluster = cluster_of({"main": {"concurrency": 1, "steps": ["steps:overlap"]}})
    async with cluster.engine() as one, cluster.engine() as two:
        runs = await asyncio.gather(*(engine.run("main") for engine in (one, two) * 4))
    spans = sorted(run.output for run in runs)
    assert all(earlier[1] <= later[0] for earlier, later in itertools.pairwise(spans))


async def test_one_slot_is_enough_for_a_child_and_for_a_redrive_that_a_handler_waits_for(cluster_of, monkeypatch):
    monkeypatch.setenv("MENDFLOW_SLOTS", "1")
    options = {"incident": "{{ input.incident.id }}", "output": "mended"}
    cluster = cluster_of(
        {
            "main": [{"call": "child"}, {"id": "broken", "action": "steps:echo", "with": {"value": "{{ input.no }}"}}],
            "child": ["steps:pid"],
            "mend": {"triggers": [{"error": {"watch": ["main"]}}], "steps": [{"action": "redrive", "with": options}]},
        }
    )
    async with cluster.engine() as engine:
        (handler,) = (await engine.run("main")).handlers
        assert (await engine.wait(handler.id)).output["output"] == "mended"


async def test_an_output_and_a_history_past_temporals_limits(cluster_of):
    loop = {"id": "all", "for_each": "{{ input.items }}", "concurrency": 100}
    loop["steps"] = [{"action": "steps:echo", "with": {"value": "{{ item }}"}}]
    cluster = cluster_of(
        {
            "large": [{"action": "steps:text", "with": {"length": 20_000_000}}],
            "long": [loop, {"set": "{{ [all | length, all[-1]] }}"}],
        }
    )
    async with cluster.engine() as engine:
        assert len((await engine.run("large")).output) == 20_000_000
        run = await engine.start("long", {"items": list(range(60_000))})
        assert (await engine.wait(run.id, last_steps=0)).output == [60_000, 59_999]


def test_without_temporal_a_command_says_so_and_keeps_the_run(cluster_of):
    cluster = cluster_of({"main": ["steps:pid"]})
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        cluster.environment["MENDFLOW_TEMPORAL"] = address = f"127.0.0.1:{closed.getsockname()[1]}"
        for words in (["run", "main"], ["drain"]):
            refused = cluster.command(*words)
            assert (refused.returncode, address in json.loads(refused.stdout)["errors"][0]["message"]) == (2, True)
    cluster.environment["MENDFLOW_TEMPORAL"] = cluster.temporal
    assert [run["status"] for run in json.loads(cluster.command("drain").stdout)] == ["completed"]


@pytest.mark.parametrize(
    ("options", "said"), [({"temporal": "http://x:1"}, "HOST:PORT"), ({"store": None}, "postgresql://")]
)
async def test_settings_that_cannot_work_are_refused(cluster_of, options, said):
    with pytest.raises(Refused, match=said):
        async with cluster_of({}).engine(**options):
            pass
