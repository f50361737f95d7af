"""What a run's view says of its waits, of messages that it has not taken, and of being stopped."""

import asyncio

import pytest
from engine.support import step, virtual

from mendflow.cli.display import keys

SLOW = f"steps: [{step('slow', 60)}]"
BREAKER = "{hosts: {api.test: {rate: 0.001}}}"


@pytest.mark.parametrize(
    ("settings", "main", "cause", "others"),
    [
        ("{}", f"concurrency: 1\n{SLOW}", "workflow_permit", 1),
        ("{}", f"sequential: true\n{SLOW}", "earlier_run", 1),
        ("{}", f"sequential: {{key: '{{{{ input.who }}}}'}}\n{SLOW}", "key", 1),
        ("{limits: {concurrency: 1}}", SLOW, "permit", 1),
        ("{}", "steps: [{sleep: 1h}]", "timer", 2),
        ("{}", "steps: [{group: [{wait_for: go, timeout: 1h}]}]", "message", 2),
        ("{}", "steps: [{call: other}]", "child", 2),
        ("{}", f"steps: [{step('fail', more='retry: {delay: 1h}')}]", "retry", 2),
        (BREAKER, f"steps: [{step('a')}]", "host", 1),
    ],
)
@virtual
async def test_the_last_of_three_runs_says_what_it_waits_for(lab, settings, main, cause, others):
    lab.write(settings, main=main, other="steps: [{sleep: 1h}]")
    async with lab.engine() as engine:
        *_, last = [await engine.start("main", {"who": "ann"}) for _ in range(3)]
        await asyncio.sleep(5)
        shown = await engine.show(last.id)
    assert (shown.waits_for, shown.waiting_with) == (cause, others)
    assert any(remark.startswith("waits for ") for remark in keys.remarks(shown))


async def test_a_queued_run_waits_for_the_end_of_a_pause_and_then_for_a_process(shop):
    shop.write(main=SLOW)
    async with shop.engine(worker=False) as engine:
        await engine.operations.pause("main")
        run = await engine.start("main")
        assert (await engine.show(run.id)).waits_for == "unpause"
        await engine.operations.unpause("main")
        assert (await engine.show(run.id)).waits_for == "process"
        assert (await engine.cancel(run.id)).stopping == "cancelling"
        assert (await engine.terminate(run.id)).stopping == "terminating"


async def test_a_message_that_no_step_takes_is_shown_also_after_the_end(shop, monkeypatch):
    monkeypatch.setenv("MENDFLOW_SECRET_PIN", "a-long-secret")
    shop.write(main="steps: [{wait_for: 'approve {{ input.id }}'}]")
    async with shop.engine() as engine:
        run = await engine.start("main", {"id": 7})
        await engine.signal(run.id, "aprove 7", {"note": "it is a-long-secret"})
        await engine.idle()
        shown = await engine.show(run.id)
        assert (shown.awaited_messages, shown.unread_count) == (["approve 7"], 1)
        await engine.signal(run.id, "approve 7")
        ended = await engine.wait(run.id)
    assert (ended.status, ended.awaited_messages, ended.stopping) == ("completed", [], None)
    assert [(each.name, each.body) for each in ended.unread_messages] == [("aprove 7", {"note": "it is ***"})]


@virtual
async def test_a_run_that_never_left_memory_shows_its_unread_messages_too(lab):
    lab.write(main=SLOW)
    async with lab.engine() as engine:
        running = asyncio.create_task(engine.run("main"))
        await asyncio.sleep(1)
        await engine.signal((await engine.runs())[0].id, "stray")
        assert [each.name for each in (await running).unread_messages] == ["stray"]


@virtual
async def test_the_loop_around_a_mended_item_ends_as_its_redrive_does(lab):
    item = step("{{ item }}", more="on_error: break")
    lab.write(main=f"steps: [{{id: loop, for_each: [a, b], steps: [{item}, {step('later', id='later')}]}}]")
    lab.broken = {"a", "b"}
    async with lab.engine() as engine:
        first, second = (await engine.run("main")).incidents
        lab.broken = set()
        mended = await engine.redrive(first.id)
        lab.broken = {"later"}
        failed = await engine.redrive(second.id)
    loops = [(run.steps[0].id, run.steps[0].status, run.steps[0].ended_at == run.ended_at) for run in (mended, failed)]
    assert loops == [("loop", "completed", True), ("loop", "failed", True)]
