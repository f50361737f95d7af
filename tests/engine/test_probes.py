"""A breaker tells what its next probe waits for, and a person can probe it at once."""

import asyncio

import pytest
from engine.support import step, virtual

from mendflow import Engine, Refused


@virtual
async def test_a_waiting_call_is_the_probe_that_a_person_asks_for(lab):
    async def probe_state():
        return (await engine.operations.breakers())[0].probe

    lab.write("hosts: {api.test: {breaker: true}}", main=f"steps: [{step('a', takes=2)}]")
    lab.broken = {"a"}
    async with lab.engine() as engine:
        for _ in range(5):
            assert await probe_state() is None
            await engine.run("main")
        assert await probe_state() == "later"
        await asyncio.sleep(61)
        assert await probe_state() == "next_call"
        await engine.run("main")
        runs = [await engine.start("main") for _ in range(3)]
        await asyncio.sleep(5)
        lab.broken, asked_at = set(), asyncio.get_running_loop().time()
        assert (await engine.operations.probe("api.test")).outcome == "probing"
        await asyncio.sleep(1)
        assert (await probe_state(), lab.running) == ("under_way", 1)
        assert "already" in (await engine.operations.probe("api.test")).answer
        assert {(await engine.wait(run.id)).status for run in runs} == {"completed"}
        assert lab.times[-1] - asked_at < 10


async def test_with_no_call_waiting_the_host_is_asked(shop, inbox):
    host = inbox.url.removeprefix("http://")
    shop.write(
        f"hosts: {{'{host}': {{breaker: true}}}}", main=f"steps: [{{action: http, with: {{url: '{inbox.url}/a'}}}}]"
    )
    inbox.statuses = [503] * 6 + [404]
    async with Engine(shop.folder, store=shop.store, actor="ada") as engine:
        for _ in range(5):
            await engine.run("main")
        down, back = await engine.operations.probe(host), await engine.operations.probe(host)
        assert (down.outcome, back.outcome) == ("open", "closed")
        assert down.answer.startswith("HEAD") and "503" in down.answer
        assert [path for path, _, _ in inbox[5:]] == ["/", "/"]
        assert [each.state for each in await engine.operations.breakers()] == ["closed"]
        assert [(each.actor, each.action) for each in await engine.audit(subject=host)] == [("ada", "probe")] * 2
        for other, why in ((host, "is closed"), ("127.0.0.1", "no circuit breaker")):
            with pytest.raises(Refused, match=why):
                await engine.operations.probe(other)
        assert len(inbox) == 7
