import asyncio

import pytest
from aiohttp import web
from support.ports import own_port

from mendflow import Client, Refused


@pytest.fixture
async def flaky(site):
    """A proxy. Each request takes the next fault: a status; `lose` forwards it and drops the reply; None passes."""
    faults, seen = [], []

    async def forward(request):
        seen.append(request.headers.get("idempotency-key"))
        fault = faults.pop(0) if faults else None
        if isinstance(fault, int):
            return web.Response(status=fault)
        headers = {"idempotency-key": seen[-1]} if seen[-1] else {}
        answer = await site.ask(request.method, request.path_qs, data=await request.read(), headers=headers)
        if fault == "lose":
            request.transport.abort()
        return web.Response(status=answer.status, body=answer.body)

    runner = web.ServerRunner(web.Server(forward))
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    async with Client(f"http://127.0.0.1:{runner.addresses[0][1]}", site.token, "shop") as client:
        client.faults, client.seen = faults, seen
        yield client
    await runner.cleanup()


async def test_it_gives_the_engines_views(site):
    client, engine = site.client, site.server.projects.home.engine
    run = await client.run("pay", {"amount": -1})
    incident = run.incidents[0].id
    for method, arguments in (
        *(("show", [run.id]), ("wait", [run.id]), ("outline", [run.id]), ("runs", []), ("groups", [])),
        *(("incident", [incident]), ("incidents", []), ("preview", [incident]), ("audit", [])),
    ):
        assert await getattr(client, method)(*arguments) == await getattr(engine, method)(*arguments), method
    assert (await client.redrive(incident, output=None)).status == "completed"
    with pytest.raises(Refused) as refusal:
        await client.redrive(incident)
    assert refusal.value.code == "FAILED_PRECONDITION"


async def test_it_reaches_runs_and_closes_incidents(site):
    client = site.client
    signalled, cancelled, terminated = [(await client.start("approve")).id for _ in range(3)]
    await client.signal(signalled, "answer", {"ok": True}, key="once")
    await client.cancel(cancelled)
    await client.terminate(terminated)
    statuses = [(await client.wait(id)).status for id in (signalled, cancelled, terminated)]
    assert statuses == ["completed", "cancelled", "terminated"]
    assert (await client.signal(signalled, "answer", {"ok": True}, key="once")).status == "completed"
    first, second, _ = [(await client.run("pay", {"amount": -1})).incidents[0].id for _ in range(3)]
    assert [(await client.dismiss(first)).state, (await client.rollback(second)).state] == ["dismissed"] * 2
    progress = []
    (run,) = await client.redrive_all(since=0, patch={"amount": 2}, on_progress=lambda *both: progress.append(both))
    assert (run.output, progress[-1]) == ({"charged": 2}, (1, 1))


async def test_it_works_without_an_event_loop(site):
    def script():
        with Client(site.url, site.token) as client:
            return client.run("echo", [1]).output, client.operations.health().ok

    assert await asyncio.to_thread(script) == ([1], True)


async def test_it_finds_the_project_of_a_workflow_but_never_guesses(serve, project):
    site = await serve({}, project({"workflows/bill.yaml": "steps: [set: 1]"}, name="billing"))
    assert (await site.client.run("bill")).project == "billing"
    for ambiguous in (site.client.run("echo"), site.client.redrive_all()):
        with pytest.raises(Refused, match="shop, billing"):
            await ambiguous


async def test_a_start_is_tried_again_under_one_key_and_runs_once(flaky, site):
    flaky.faults += [429, "lose", 502]
    assert (await flaky.run("echo", 1)).output == 1
    assert (len(flaky.seen), len(set(flaky.seen)), len(await site.client.runs())) == (4, 1, 1)


@pytest.mark.parametrize("status", [400, 501])
async def test_what_cannot_get_better_is_not_tried_again(flaky, status):
    flaky.faults.append(status)
    with pytest.raises(Refused, match=str(status)):
        await flaky.start("echo")
    assert len(flaky.seen) == 1


@pytest.mark.parametrize("fault", ["lose", 503])
async def test_a_signal_update_or_redrive_that_may_have_arrived_is_not_repeated(flaky, site, fault):
    first, second = [(await site.client.start("approve")).id for _ in range(2)]
    incident = (await site.client.run("pay", {"amount": -1})).incidents[0].id
    calls = (
        flaky.signal(first, "answer"),
        flaky.update(second, "answer"),
        flaky.redrive(incident),
        flaky.redrive_all(),
    )
    for count, call in enumerate(calls, 1):
        flaky.faults.append(fault)
        with pytest.raises(Refused) as refusal:
            await call
        assert (refusal.value.code, len(flaky.seen)) == ("OUTCOME_UNKNOWN", count)


async def test_it_waits_for_a_server_to_come_back_but_not_for_ever(serve):
    port = own_port()
    async with Client(f"http://127.0.0.1:{port}", "t", "shop", patience=0.2) as client:
        with pytest.raises(Refused, match="cannot be reached"):
            await client.signal("a", "b")
    site = await serve(port=port)
    run = await site.client.start("approve")
    retrying = asyncio.Event()
    async with Client(site.url, site.token, on_retry=lambda _: retrying.set()) as client:
        waiting = asyncio.create_task(client.wait(run.id))
        await client.show(run.id)
        await site.stop()
        await retrying.wait()
        await (await serve(port=port)).client.signal(run.id, "answer", "back")
        assert (await waiting).output == "back"


async def test_a_refusal_that_outlasts_its_patience_keeps_its_cause(serve):
    site = await serve({"mendflow.yaml": "limits: {start_rate: 1/h}"})
    await site.client.start("echo")
    with pytest.raises(Refused) as refusal:
        await site.client.start("echo")
    assert (refusal.value.code, refusal.value.cause) == ("RESOURCE_EXHAUSTED", "RPS_LIMIT")


async def test_a_client_that_was_never_opened_works_with_and_without_an_event_loop(site):
    client = Client(site.url, site.token)
    assert (await client.run("echo", 1)).output == 1
    assert await asyncio.to_thread(lambda: (client.run("echo", 2).output, client.operations.schedules())) == (2, [])


@pytest.mark.parametrize("key", ["", " a", "a\nb"])
async def test_a_key_that_a_header_cannot_carry_is_refused_and_not_taken_for_another(site, key):
    run = await site.client.start("echo", detach=True)
    for send in (
        lambda: site.client.start("echo", key=key),
        lambda: site.client.signal(run.id, "go", key=key),
        lambda: site.client.signal_all({"order": "A1"}, "go", key=key),
    ):
        with pytest.raises(Refused, match="A key must be printable text"):
            await send()
