import asyncio
import itertools

import pytest
from engine.support import metric, statuses, step, until, virtual

from mendflow.base.errors import Exhausted

NUMBERED = step("{{ input.n }}", takes=0.01)
ALERT = f"{{triggers: [{{error: {{watch: all}}}}], steps: [{step('alert')}]}}"


async def refusal(start):
    with pytest.raises(Exhausted) as raised:
        await start
    assert raised.value.code == "RESOURCE_EXHAUSTED"
    return raised.value


async def test_a_storm_under_a_concurrency_limit_delivers_every_handler_across_two_engines(shop):
    shop.write("limits: {concurrency: 10}", main=f"steps: [{step('fail', takes=0.002)}]", alert=ALERT)
    async with shop.engine() as one, shop.engine() as other:
        await asyncio.gather(*(engine.run("main") for engine in (one, other) for _ in range(100)))

        async def all_handled():
            return await statuses(one, "alert") == ["completed"] * 200

        await until(all_handled)
        told = [
            await metric(each, "error_workflow_dispatch_total", outcome=outcome)
            for each in (one, other)
            for outcome in ("dispatched", "deferred")
        ]
    assert (shop.calls.count("alert"), sum(told)) == (200, 200)
    assert 1 < shop.peak <= 10
    assert told[1] + told[3] > 0


async def test_a_workflows_concurrency_holds_only_its_own_runs_back(shop):
    shop.write(main=f"{{concurrency: 2, steps: [{step('a', takes=0.05)}]}}", other="steps: [{set: 1}]")
    async with shop.engine() as engine:
        await asyncio.gather(*(engine.start("main") for _ in range(8)))
        await engine.run("other")
        assert "queued" in await statuses(engine, "main")
        await engine.idle()
        assert (await statuses(engine, "main"), shop.peak) == (["completed"] * 8, 2)
        assert await metric(engine, "queued_runs", project="shop") == 0


async def test_sequential_runs_keep_their_order_and_wait_for_parked_work(shop):
    shop.write(main=f"{{sequential: true, steps: [{step('{{ input.n }}', more='on_error: break')}]}}")
    shop.broken = {"1"}
    async with shop.engine() as engine:
        for n in range(4):
            await engine.start("main", {"n": n})
        await engine.idle()
        assert await statuses(engine, "main") == ["completed", "warning", "queued", "queued"]
        shop.broken = set()
        assert (await engine.redrive((await engine.incidents())[0].id)).status == "completed"
        await engine.idle()
    assert shop.calls == ["0", "1", "1", "2", "3"]


@virtual
async def test_a_sequential_run_keeps_its_turn_while_it_waits_but_not_its_slot(lab):
    steps = f"[{NUMBERED}, {{sleep: 1h}}, {step('end')}]"
    lab.write("limits: {concurrency: 1}", main=f"{{sequential: true, steps: {steps}}}", other=f"steps: [{step('x')}]")
    async with lab.engine() as engine:
        last = [await engine.start("main", {"n": n}) for n in range(2)][-1]
        await engine.signal(last.id, "hurry")
        await engine.run("other")
        await engine.wait(last.id)
    assert lab.calls == ["0", "x", "end", "1", "end"]


async def test_an_engine_that_follows_one_run_carries_on_those_in_line_before_it(local):
    local.write(main=f"{{sequential: true, steps: [{NUMBERED}]}}")
    async with local.engine(background=False) as engine:
        for n in range(2):
            await engine.start("main", {"n": n}, detach=True)
        await engine.run("main", {"n": 2})
    assert local.calls == ["0", "1", "2"]


@pytest.mark.parametrize("gate", ["concurrency: 1", "sequential: true"])
@virtual
async def test_workflows_that_call_themselves_and_each_other_do_not_deadlock(lab, gate):
    def calling(other):
        return f"{{{gate}, steps: [{{call: {other}, when: input.n > 0, with: {{n: '{{{{ input.n - 1 }}}}'}}}}]}}"

    lab.write("limits: {concurrency: 1}", a=calling("b"), b=calling("a"), c=calling("c"))
    async with lab.engine() as engine, asyncio.timeout(60):
        runs = await asyncio.gather(*(engine.run(id, {"n": 4}) for id in "abcabc"))
    assert {run.status for run in runs} == {"completed"}


@virtual
async def test_a_childs_concurrency_holds_for_the_items_of_one_parent(lab):
    lab.write(
        main="steps: [{for_each: [1, 2, 3, 4], concurrency: 4, steps: [{call: child}]}]",
        child=f"{{concurrency: 2, steps: [{step('a', takes=5)}]}}",
    )
    async with lab.engine() as engine:
        assert ((await engine.run("main")).status, lab.peak) == ("completed", 2)


@virtual
async def test_a_handler_can_redrive_with_the_only_slot(lab):
    mend = "{action: redrive, with: {incident: '{{ input.incident.id }}', output: 1}}"
    lab.write(
        "limits: {concurrency: 1}",
        main=f"{{sequential: true, steps: [{step('fail')}]}}",
        mend=f"{{triggers: [{{error: {{watch: all}}}}], steps: [{mend}]}}",
    )
    async with lab.engine() as engine:
        await engine.run("main")
        await engine.idle()
        assert await statuses(engine, "main") == ["failed", "completed"]


async def test_failures_in_a_row_pause_for_all_engines_but_redrive_and_cancel_pass(shop):
    shop.write(main=f"{{pause_after_failures: 2, steps: [{NUMBERED}]}}")
    shop.broken = {"0"}
    async with shop.engine() as engine, shop.engine() as other:
        for n in (0, 1, 0, 0):
            await engine.run("main", {"n": n})
        held = [await other.start("main", {"n": n}) for n in (2, 3)]
        assert [run.status for run in held] == ["queued", "queued"]
        await engine.cancel(held[1].id)
        assert (await engine.wait(held[1].id)).status == "cancelled"
        shop.broken = set()
        assert (await engine.redrive((await engine.incidents())[0].id)).status == "completed"
        [state] = await engine.operations.workflows()
        assert (state.paused, state.open_incidents, state.last_status) == (True, 3, "completed")
        await engine.acting_as("ada").operations.unpause("main")
        assert (await engine.wait(held[0].id)).status == "completed"
        log = [(each.actor, each.action) for each in await engine.audit(subject="main")]
    assert log == [("ada", "unpause"), ("pause_after_failures", "pause")]
    assert shop.calls == ["0", "1", "0", "0", "0", "2"]


@virtual
async def test_starts_past_the_rate_are_refused_but_a_redelivery_is_not_and_handlers_wait(lab):
    lab.write("limits: {start_rate: 3/s}", main=f"steps: [{step('fail')}]", alert=ALERT)
    async with lab.engine() as engine:
        await engine.operations.pause("main")
        first, *_ = [await engine.start("main", key=str(n)) for n in range(3)]
        refused = await refusal(engine.start("main"))
        assert (refused.cause, round(refused.retry_after, 2)) == ("RPS_LIMIT", 0.33)
        assert (await engine.start("main", key="0")).id == first.id
        await engine.operations.unpause("main")
        await engine.drain(wait=10)
        assert await metric(engine, "resource_exhausted_total", cause="RPS_LIMIT") == 1
        assert await metric(engine, "error_workflow_dispatch_total", outcome="deferred") == 3
    assert [round(at, 2) for at in lab.times[3:]] == [0.33, 0.67, 1]


async def test_a_full_queue_refuses_only_what_would_have_to_queue(shop):
    shop.write("limits: {concurrency: 2, queued: 3}", main=f"steps: [{step('a', takes=30)}]")
    async with shop.engine() as engine:
        results = await asyncio.gather(*(engine.start("main") for _ in range(7)), return_exceptions=True)
    assert sorted(getattr(each, "cause", "") for each in results) == [""] * 5 + ["CONCURRENT_LIMIT"] * 2


@virtual
async def test_the_cost_cap_counts_attempts_and_holds_handlers_until_the_month_ends(lab):
    lab.write("limits: {monthly_cost: 5}", main=f"steps: [{step('fail', more='cost: 2, retry: 3')}]", alert=ALERT)
    async with lab.engine() as engine:
        await engine.run("main")
        refused = await refusal(engine.start("main"))
        assert (refused.cause, round(refused.retry_after / 86400)) == ("COST_CAP", 31)
        await engine.idle()
        assert await statuses(engine, "alert") == ["queued"]
        await asyncio.sleep(refused.retry_after)
        await engine.idle()
        assert await statuses(engine, "alert") == ["completed"]


@virtual
async def test_starts_are_refused_while_the_store_does_not_take_earlier_ones(lab):
    lab.write(main="steps: [{set: 1}]", other="steps: [{set: 1}]")
    async with lab.engine() as engine:
        await engine.run("main")
        database = engine.core.store.database
        quick = database.transact

        async def slow(*args):
            await asyncio.sleep(20)
            return await quick(*args)

        database.transact = slow
        first = asyncio.create_task(engine.run("main"))
        await asyncio.sleep(11)
        assert (await refusal(engine.start("main"))).cause == "SYSTEM_OVERLOADED"
        other = asyncio.create_task(engine.run("other"))  # the first may be waiting only for its own gate
        assert not (await engine.operations.health()).ok
        database.transact = quick
        assert (await other).status == "completed"
        assert [(await first).status, (await engine.run("main")).status] == ["completed"] * 2


@pytest.mark.parametrize(("rate", "gap"), [("20/s", 0.05), ("2/min", 30)])
@pytest.mark.parametrize("host", ["api.test", "'api.test:443'", "'https://api.test'"])
@virtual
async def test_calls_to_a_host_keep_its_rate_and_use_it(lab, rate, gap, host):
    items = f"steps: [{{for_each: {[0] * 10}, concurrency: 10, steps: [{step('a')}]}}]"
    lab.write(f"hosts: {{{host}: {{rate: {rate}}}}}", main=f"steps: [{step('a')}]", items=items)
    async with lab.engine() as engine:
        await asyncio.gather(*(engine.run(id) for id in ["items", *["main"] * 40]))
    gaps = [later - earlier for earlier, later in itertools.pairwise(lab.times)]
    assert len(gaps) == 49
    assert min(gaps) > gap * 0.999
    assert sum(gaps) < 49 * gap * 1.1


@virtual
async def test_a_breaker_opens_probes_once_a_minute_complains_and_lets_all_go_on(lab):
    retrying = step("a", more="retry: {attempts: 100, delay: 1s, backoff: 1, jitter: 0}")
    lab.write("{hosts: {api.test: {breaker: true}}, limits: {queued: 8}}", main=f"steps: [{retrying}]")
    lab.broken = {"a"}
    async with lab.engine() as engine:
        runs = [await engine.start("main")]
        await asyncio.sleep(10)
        runs += [await engine.start("main") for _ in range(7)]
        await asyncio.sleep(300)
        assert [round(at) for at in lab.times] == [0, 1, 2, 3, 4, 64, 124, 184, 244, 304]
        assert [(each.host, each.state) for each in await engine.operations.breakers()] == [("api.test", "open")]
        assert [(each.kind, each.error.type) for each in await engine.incidents()] == [("overdue", "CircuitOpenError")]
        assert (await refusal(engine.start("main"))).cause == "CIRCUIT_BREAKER_OPEN"
        lab.broken = set()
        assert {(await engine.wait(run.id)).status for run in runs} == {"completed"}
        assert (lab.times[-1] < 366, await engine.incidents()) == (True, [])


@virtual
async def test_an_open_breaker_times_a_step_out_but_lets_undo_through(lab):
    steps = (
        f"[{step('a', more='undo: [' + step('back') + ']')}, {step('fail', more='retry: 9, timeout: {queue: 20s}')}]"
    )
    lab.write("hosts: {api.test: {breaker: true}}", main=f"{{on_failure: rollback, steps: {steps}}}")
    async with lab.engine() as engine:
        run = await engine.run("main")
    assert run.error.details["timeout_type"] == "schedule_to_start"
    assert (lab.calls, lab.times[-1] < 60) == (["a", *["fail"] * 5, "back"], True)


async def test_rates_breakers_and_costs_work_on_each_store(shop):
    settings = "{hosts: {api.test: {breaker: true, rate: 200/s}}, limits: {monthly_cost: 5, start_rate: 100/s}}"
    shop.write(settings, main=f"steps: [{step('fail')}]")
    async with shop.engine() as engine:
        for _ in range(5):
            await engine.run("main")
        assert (await engine.operations.breakers())[0].state == "open"
        assert (await refusal(engine.start("main"))).cause == "COST_CAP"


async def test_a_run_that_uses_no_gate_takes_one_commit_for_each_step_and_one_more(local):
    local.write(main=f"steps: [{', '.join(step(name) for name in 'abcde')}]")
    async with local.engine() as engine:
        await engine.run("main")
        before = engine.core.store.writer.commits
        await engine.run("main")
        assert engine.core.store.writer.commits - before == 6
