import asyncio

import pytest
from engine.support import START, statuses, step, virtual
from engine.test_concurrency_keys import BY_WHO, LABEL, PARKS, SEQUENTIAL, start, workflow

from mendflow.base.errors import Refused
from mendflow.engine.runs import children

DEBOUNCE = f"debounce: {{{BY_WHO}, period: 10s, max: 30s}}"
MAIN = workflow(DEBOUNCE, step(LABEL))


@virtual
async def test_a_burst_is_one_run_with_the_latest_input_that_begins_after_quiet(lab):
    lab.write(main=MAIN)
    async with lab.engine() as engine:
        first, other = await start(engine, "a1 b1")
        await asyncio.sleep(6)
        [second] = await start(engine, "a2")
        assert (second.id, second.starts, second.debounce_key, second.waits_for) == (first.id, 2, "a", "quiet")
        assert second.begins_at.timestamp() == pytest.approx(START + 16, abs=0.1)
        done = await engine.wait(first.id)
        assert (done.input["n"], done.starts, done.waits_for) == ("2", 2, None)
        assert (await start(engine, "a3"))[0].id not in (first.id, other.id)
    assert lab.calls == ["b1", "a2"]
    assert [time - lab.times[0] for time in lab.times] == pytest.approx([0, 6], abs=0.1)


@virtual
async def test_starts_that_never_stop_run_at_max(lab):
    lab.write(main=MAIN)
    async with lab.engine() as engine:
        for n in range(10):
            await start(engine, f"a{n}")
            await asyncio.sleep(7)
        await asyncio.sleep(60)
        assert [run.starts for run in await engine.runs()] == [5, 5]
    assert lab.calls == ["a4", "a9"]


async def test_starts_that_race_with_the_beginning_in_two_engines_are_each_counted_once(shop):
    shop.write(main=workflow(f"debounce: {{{BY_WHO}, period: 0.01, max: 0.03}}", step(LABEL)))

    async def keep_starting(engine, first):
        return [(n, (await start(engine, f"a{n}"))[0]) for n in range(first, first + 25)]

    async with shop.engine() as one, shop.engine() as other:
        mine, theirs = await asyncio.gather(keep_starting(one, 0), keep_starting(other, 100))
        runs = [await one.wait(id) for id in {run.id for _, run in mine + theirs}]
    assert sum(run.starts for run in runs) == 50
    assert sorted(shop.calls) == sorted(f"a{run.input['n']}" for run in runs)
    assert {"a24", "a124"} & set(shop.calls)
    for run in runs:
        assert int(run.input["n"]) in [n for n, accepted in mine + theirs if accepted.id == run.id]


async def test_each_joined_starts_idempotency_key_is_kept_even_after_debounce_is_removed(shop):
    shop.write(main=workflow(f"debounce: {{{BY_WHO}, period: 1h}}", step(LABEL)))
    async with shop.engine() as engine:
        runs = [(await start(engine, label, key=key))[0] for label, key in zip(["a1", "a2", "a3"], "xyy", strict=True)]
        assert (runs[-1].id, runs[-1].starts, runs[-1].input["n"]) == (runs[0].id, 2, "2")
    shop.write(main=f"steps: [{step(LABEL)}]")
    async with shop.engine() as engine:
        assert (await start(engine, "a4", key="y"))[0].id == runs[0].id
        assert (await engine.run("main", {"who": "a", "n": 5}, key="z")).status == "completed"
    assert shop.calls == ["a5"]


@virtual
async def test_a_start_joins_no_cancelled_run_and_no_development_run(lab):
    lab.write(main=MAIN)
    async with lab.engine() as engine:
        await engine.cancel((await start(engine, "a1"))[0].id)
        await start(engine, "a2")
        await start(engine, "a3", dev=True)
        with pytest.raises(Refused, match="no key for `debounce`"):
            await engine.start("main", {})
        await asyncio.sleep(60)
    assert sorted(lab.calls) == ["a2", "a3"]


@virtual
async def test_awaited_calls_redrives_handlers_and_slots_are_never_debounced(lab):
    slowly = "debounce: {key: same, period: 1d}"
    lab.write(
        main=workflow(f"{slowly}, triggers: [{{schedule: {{every: 1m}}}}]", step("fail")),
        alert=workflow(f"{slowly}, triggers: [{{error: {{watch: [main]}}}}]", "{set: 1}"),
        caller="steps: [{call: main, continue_on_error: true}]",
    )
    async with lab.engine() as engine, asyncio.timeout(600):
        await engine.operations.keep_time()
        await asyncio.sleep(150)
        slots = len(await statuses(engine, "main"))
        await asyncio.gather(engine.run("caller"), engine.run("caller"))
        await engine.redrive((await engine.incidents())[0].id)
        await engine.idle()
        assert await statuses(engine, "main") == ["failed"] * (slots + 3)
        assert await statuses(engine, "alert") == ["completed"] * (slots + 1)
    assert slots >= 2


@virtual
async def test_calls_that_are_not_awaited_join_and_a_replay_joins_no_second_time(lab, monkeypatch):
    call = "{call: main, wait: false, with: {who: a, n: '{{ item }}'}}"
    lab.write(main=MAIN, caller=f"steps: [{{for_each: [1, 2, 3], steps: [{call}]}}]")
    real, faults = children.debounced, [None, OSError("before the parent has recorded it")]

    async def faulty(*args):
        id = await real(*args)
        if faults and (fault := faults.pop(0)):
            raise fault
        return id

    monkeypatch.setattr(children, "debounced", faulty)
    async with lab.engine() as engine:
        output = (await engine.run("caller")).output
        child = await engine.wait(output[0]["run"])
    assert (output, child.starts, lab.calls, faults) == ([{"run": child.id}] * 3, 3, ["a3"], [])


@virtual
async def test_a_run_that_waits_for_its_key_is_still_joined(lab):
    lab.write(main=workflow(f"{DEBOUNCE}, {SEQUENTIAL}", PARKS))
    lab.broken = {"a1"}
    async with lab.engine() as engine:
        for label in ("a1", "a2", "a3", "a4"):
            [run] = await start(engine, label)
            await asyncio.sleep(15)
        assert (run.starts, run.waits_for) == (3, "parked_work")
        await engine.dismiss((await engine.incidents())[0].id)
        await engine.idle()
    assert lab.calls == ["a1", "a4"]


@virtual
async def test_runs_take_their_keys_turn_in_the_order_in_which_they_fell_quiet_whichever_is_claimed_first(lab):
    lab.write(main=workflow(f"debounce: {{key: '{LABEL}', period: 10s}}, {SEQUENTIAL}", step(LABEL)))
    async with lab.engine(background=False) as engine:
        await start(engine, "a1 a2", detach=True)
        await asyncio.sleep(1)
        await engine.run("main", {"who": "a", "n": 3})
    assert lab.calls == ["a1", "a2", "a3"]


async def test_a_start_does_not_join_a_run_whose_key_came_from_another_expression(shop):
    for field, input in ("order", {"order": 7, "customer": 1}), ("customer", {"order": 99, "customer": 7}):
        shop.write(main=workflow(f'debounce: {{key: "{{{{ input.{field} }}}}", period: 1h}}', step("work")))
        async with shop.engine() as engine:
            await engine.start("main", input)
            inputs = [(await engine.show(run.id)).input for run in await engine.runs()]
    assert sorted(each["order"] for each in inputs) == [7, 99]


async def test_a_start_does_not_join_one_from_a_process_with_other_variables(local, monkeypatch):
    local.write("vars: {api: sandbox}", main=workflow(DEBOUNCE, step("{{ vars.api }}")))
    monkeypatch.setenv("MENDFLOW_VAR_API", "production")
    async with local.engine() as engine:
        first, second = await start(engine, "a1 a2")
    monkeypatch.delenv("MENDFLOW_VAR_API")
    async with local.engine() as engine:
        [third] = await start(engine, "a3")
    assert first.id == second.id != third.id


async def test_a_key_that_is_a_secret_is_refused(local):
    local.write(main=MAIN)
    async with local.engine() as engine:
        with pytest.raises(Refused, match="it is a secret"):
            await engine.start("main", {"who": {"$secret": "tenant-a"}})
