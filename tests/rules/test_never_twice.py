"""Real requests to a service that misbehaves, and steps that wait for a connection. These need the real clock."""

import asyncio

import psycopg
import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from mendflow import Refused
from mendflow.actions import connections
from mendflow.interpreter import doubts

QUICKLY = {"attempts": 3, "delay": 0}
HOLD = {"id": "hold", "action": "log", "with": {"message": "held"}, "undo": [{"id": "release", "set": 1}]}


@pytest.fixture
async def service():
    """Gives the answers in `script` in turn, then the last again. `lost` hangs up; an event holds back a 200."""

    async def answer(request):
        server.keys.append(request.headers.get("Idempotency-Key"))
        does = server.script[min(len(server.keys), len(server.script)) - 1]
        if does == "lost":
            request.transport.close()
        elif isinstance(does, asyncio.Event):
            await does.wait()
        return web.json_response({}, status=does if isinstance(does, int) else 200)

    async with RawTestServer(answer) as server:
        server.keys = []
        server.post = lambda accept=None, **keys: {
            "id": "pay",
            "action": "http",
            "with": {"method": "POST", "url": str(server.make_url("/pay")), "accept": accept},
            **keys,
        }
        yield server


@pytest.mark.parametrize("status", [500, 520, 524])
async def test_a_post_that_gets_a_5xx_is_sent_once_and_nothing_is_undone(make, service, status):
    service.script = [status]
    async with make({"on_failure": "rollback", "steps": [HOLD, service.post(retry=QUICKLY)]}).engine() as engine:
        run = await engine.run("main")
        (skipped,) = await engine.redrive_all()
    assert (len(service.keys), run.incidents[0].in_doubt, run.steps[0].status) == (1, ["pay"], "completed")
    assert (run.error.idempotency_key, skipped.incident) == (service.keys[0], run.incidents[0].id)


@pytest.mark.parametrize(
    ("script", "accept", "sent", "status"),
    [
        (["lost", 409, 201], None, 3, 201),
        (["lost", 409, 201], [409], 3, 201),
        (["lost", 409], [409], 3, 409),
        (["lost", 409], None, 3, None),
        (["lost", 402], None, 2, None),
        ([409], [409], 1, 409),
    ],
)
async def test_a_409_after_a_lost_answer_is_retried_and_never_known(make, service, script, accept, sent, status):
    service.script = script
    pay = service.post(accept, idempotent=True, retry=QUICKLY, undo=[{"set": 2}])
    async with make({"on_failure": "rollback", "steps": [HOLD, pay]}).engine() as engine:
        run = await engine.run("main")
    assert (service.keys, run.output and run.output["status"]) == (service.keys[:1] * sent, status)
    if status is None:
        assert (run.error.outcome_unknown, run.incidents[0].in_doubt) == (True, ["pay"])
        assert run.steps[0].status == "completed"


@pytest.mark.parametrize(
    ("script", "keys"),
    [([402], 2), ([401], 2), ([408], 1), ([409], 1), ([429], 1), ([503], 1), (["lost", 402], 1)],
)
async def test_only_a_plain_refusal_is_redriven_under_a_new_key(make, service, script, keys):
    service.script = [*script, 200]
    retry = {"attempts": len(script), "delay": 0}
    async with make([service.post(idempotent=True, retry=retry)]).engine() as engine:
        run = await engine.redrive((await engine.run("main")).incidents[0].id)
    assert (run.status, len(set(service.keys))) == ("completed", keys)


async def test_a_key_that_had_an_unknown_outcome_is_kept_through_later_refusals(make, service):
    service.script = ["lost", 402, 402, 200]
    async with make([service.post()]).engine() as engine:
        (incident,) = (await engine.run("main")).incidents
        runs = [await engine.redrive(incident.id, assume="not-applied") for _ in range(3)]
    assert ([run.status for run in runs], len(set(service.keys))) == (["failed", "failed", "completed"], 1)


async def test_an_undo_step_that_was_refused_is_tried_under_a_new_key(make, service):
    service.script = [402, 200]
    flow = {"on_failure": "rollback", "steps": [HOLD | {"undo": [service.post()]}, {"fail": "no"}]}
    async with make(flow).engine() as engine:
        closed = await engine.rollback((await engine.run("main")).incidents[0].id)
    assert (closed.resolution, len(set(service.keys))) == ("rolled_back", 2)


async def test_an_idempotent_post_is_in_doubt_once_its_key_may_be_forgotten(make, service):
    service.script = ["lost", 200]
    async with make([service.post(idempotent=True)]).engine() as engine:
        (incident,) = (await engine.run("main")).incidents
        assert incident.in_doubt == []
        clock = engine.core.now
        engine.core.now = lambda: clock() + doubts.KEY_LIFE
        assert (await engine.incident(incident.id)).in_doubt == ["pay"]
        with pytest.raises(Refused, match="whether pay took"):
            await engine.redrive(incident.id)
    assert len(service.keys) == 1


async def test_nor_is_it_retried_then(make, service, monkeypatch):
    service.script = ["lost", 200]
    monkeypatch.setattr(doubts, "KEY_LIFE", 0.2)
    async with make([service.post(idempotent=True, retry={"delay": "200ms"})]).engine() as engine:
        run = await engine.run("main")
    assert (len(service.keys), run.incidents[0].in_doubt, "24 hours" in run.error.message) == (1, ["pay"], True)


@pytest.mark.parametrize(("place", "sent"), [("step", 1), ("handler", 2), ("error workflow", 2)])
async def test_a_message_is_repeated_only_on_an_error_path(make, service, place, sent):
    service.script = [504, 200]
    slack = {"action": "slack", "with": {"webhook": str(service.make_url("/")), "text": "hi"}, "retry": QUICKLY}
    flows = {
        "step": {"main": [slack]},
        "handler": {"main": [{"fail": "no", "on_error": {"steps": [slack]}}]},
        "error workflow": {
            "main": [{"fail": "no"}],
            "alert": {"triggers": [{"error": {"watch": "all"}}], "steps": [slack]},
        },
    }
    async with make(**flows[place]).engine() as engine:
        await engine.run("main")
        await engine.idle()
    assert len(service.keys) == sent


async def test_requests_queue_for_a_connection_and_a_halt_ends_their_wait(make, service, monkeypatch):
    monkeypatch.setattr(connections, "_MOST", 2)
    service.script = [answers := asyncio.Event()]
    branches = [{"for_each": list(range(6)), "concurrency": 6, "steps": [service.post()]}]
    async with make([{"parallel": [*branches, {"group": [{"wait_for": "stop"}, {"fail": "no"}]}]}]).engine() as engine:
        run = await engine.start("main")
        await engine.update(run.id, "stop")
        answers.set()
        run = await engine.wait(run.id)
    ends = sorted(step.status for step in run.steps if step.id == "pay")
    assert (ends, len(service.keys), run.incidents[0].in_doubt) == (["cancelled"] * 4 + ["completed"] * 2, 2, [])


async def test_a_stop_leaves_in_doubt_only_the_queries_that_had_a_connection(make, postgres_url):
    query = {"action": "sql", "with": {"url": postgres_url, "query": "SELECT pg_advisory_xact_lock_shared(7)::text"}}
    lab = make([query])
    with psycopg.connect(postgres_url, autocommit=True) as other:
        other.execute("SELECT pg_advisory_lock(7)")
        async with lab.engine(grace=0) as engine:
            await asyncio.gather(*(engine.start("main") for _ in range(200)))
            while other.execute("SELECT count(*) FROM pg_locks WHERE objid = 7 AND NOT granted").fetchone() < (10,):
                await asyncio.sleep(0)
    async with lab.engine() as engine:
        ended = [run.status for run in await engine.drain()]
        assert (ended.count("completed"), [each.in_doubt for each in await engine.incidents()]) == (190, [["sql"]] * 10)
