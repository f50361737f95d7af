"""`concurrency` and `sequential` by key."""

import asyncio
import random
from collections import Counter

import pytest
from engine.support import statuses, step, until, virtual
from engine.test_restores import Backup, the_hold
from engine.test_watchdog import reasons, stuck_until_mended

from mendflow.base.errors import Refused
from mendflow.cli.display import lists

BY_WHO = "key: '{{ input.who }}'"
SEQUENTIAL, TWO_EACH = f"sequential: {{{BY_WHO}}}", f"concurrency: {{limit: 2, {BY_WHO}}}"
LABEL = "{{ input.who }}{{ input.n }}"
PARKS = step(LABEL, more="on_error: break")


def workflow(gate, *steps):
    return f"{{{gate}, steps: [{', '.join(steps)}]}}"


async def start(engine, labels, **options):
    return [await engine.start("main", {"who": each[0], "n": each[1:]}, **options) for each in labels.split()]


class Overlaps:
    """The most calls at once for each key, which is a label's first letter."""

    def __init__(self, shop):
        self.now, self.most, perform = Counter(), Counter(), shop.perform

        async def counting(params, context):
            key = params["url"].rpartition("/")[2][0]
            self.now[key] += 1
            self.most[key] = max(self.most[key], self.now[key])
            try:
                return await perform(params, context)
            finally:
                self.now[key] -= 1

        shop.perform = counting


@pytest.mark.parametrize(("gate", "limit"), [(SEQUENTIAL, 1), (TWO_EACH, 2)])
async def test_the_limit_of_each_key_is_exact_across_two_engines(shop, gate, limit):
    shop.write(main=workflow(gate, step(LABEL, takes=0.03)))
    overlaps = Overlaps(shop)
    async with shop.engine() as one, shop.engine() as other:
        await one.operations.pause("main")
        for n in range(8):
            await asyncio.gather(*(start((one, other)[n % 2], f"{who}{n}") for who in "abc"))
        await one.operations.unpause("main")

        async def all_done():
            return await statuses(one, "main") == ["completed"] * 24

        await until(all_done)
    assert overlaps.most == dict.fromkeys("abc", limit)
    assert shop.peak > limit
    if limit == 1:
        assert [call for call in shop.calls if call[0] == "a"] == [f"a{n}" for n in range(8)]


async def test_parked_work_holds_back_its_key_until_a_redrive_has_finished_it(shop):
    shop.write(main=workflow(SEQUENTIAL, PARKS))
    shop.broken = {"a1"}
    async with shop.engine() as engine:
        _, second, _ = await start(engine, "a1 a2 b1")
        await engine.idle()
        shown = await engine.show(second.id)
        assert (shown.status, shown.concurrency_key, shown.waits_for) == ("queued", "a", "parked_work")
        assert "key a, waits for its key's parked work" in str(lists.runs(await engine.runs()))
        assert (await engine.redrive((await engine.incidents())[0].id)).status == "warning"
        await engine.idle()
        assert "a2" not in shop.calls
        shop.broken = set()
        assert (await engine.redrive((await engine.incidents())[0].id)).concurrency_key == "a"
        await engine.idle()
    assert sorted(shop.calls[:2]) + shop.calls[2:] == ["a1", "b1", "a1", "a1", "a2"]


@virtual
async def test_a_childs_parked_work_holds_back_the_key_of_its_parent(lab):
    lab.write(main=workflow(SEQUENTIAL, "{call: child, with: '{{ input }}'}"), child=f"steps: [{PARKS}]")
    lab.broken = {"a1"}
    async with lab.engine() as engine:
        await start(engine, "a1 a2")
        await engine.idle()
        assert lab.calls == ["a1"]
        await engine.dismiss((await engine.incidents())[0].id)
        await engine.idle()
    assert lab.calls == ["a1", "a2"]


@pytest.mark.parametrize(
    ("gate", "order"), [(SEQUENTIAL, "a1 end a2 end"), (f"concurrency: {{limit: 1, {BY_WHO}}}", "a1 a2 end end")]
)
@virtual
async def test_a_waiting_run_keeps_its_key_only_under_sequential(lab, gate, order):
    lab.write(main=workflow(gate, step(LABEL), "{sleep: 1h}", step("end", takes=5)))
    async with lab.engine() as engine:
        await engine.wait((await start(engine, "a1 a2"))[-1].id)
    assert (lab.calls, lab.peak) == (order.split(), 1)


@virtual
async def test_a_busy_key_starves_no_other(lab):
    lab.write(main=workflow(f"{SEQUENTIAL}, concurrency: 1", step(LABEL, takes=1)))
    async with lab.engine() as engine:
        await start(engine, "a1 a2 a3 a4 b1")
        await engine.idle()
    assert lab.calls == ["a1", "b1", "a2", "a3", "a4"]


@virtual
async def test_a_redrive_passes_a_pause_and_the_new_run_whose_turn_had_come(lab):
    lab.write(main=workflow(SEQUENTIAL, step(LABEL)))
    lab.broken = {"a1"}
    async with lab.engine() as engine, asyncio.timeout(60):
        await engine.run("main", {"who": "a", "n": 1})
        await engine.operations.pause("main")
        await start(engine, "a2 a3")
        await engine.redrive((await engine.incidents())[0].id)
        await engine.operations.unpause("main")
        await engine.idle()
    assert lab.calls == ["a1", "a1", "a2", "a3"]


@pytest.mark.parametrize("input", [{}, {"who": None}, {"who": ""}])
@virtual
async def test_a_start_with_no_key_is_refused_and_a_call_with_none_fails(lab, input):
    lab.write(main=workflow(SEQUENTIAL, "{set: 1}"), caller="steps: [{call: main, with: '{{ input }}'}]")
    async with lab.engine() as engine:
        with pytest.raises(Refused, match="no key for `sequential`") as refusal:
            await engine.start("main", input)
        assert refusal.value.code == "INVALID_INPUT"
        assert (await engine.run("caller", input)).error.type == "DataError"
        assert await statuses(engine, "main") == []


@virtual
async def test_a_start_with_no_key_and_no_caller_opens_an_incident_that_can_be_redriven(lab):
    handler = workflow(f"triggers: [{{error: {{watch: all}}}}], {SEQUENTIAL}", step("alert"))
    lab.write(main=f"steps: [{step('fail')}]", alert=handler)
    async with lab.engine() as engine:
        await engine.run("main")
        await engine.idle()
        [incident] = await engine.incidents(workflow="alert")
        assert ("no key for `sequential`" in incident.error.message, lab.calls) == (True, ["fail"])
        with pytest.raises(Refused, match="no key"):
            await engine.redrive(incident.id)
        assert (await engine.redrive(incident.id, input={"who": "a"})).status == "completed"
    assert lab.calls == ["fail", "alert"]


@pytest.mark.parametrize("gate", [SEQUENTIAL, f"concurrency: {{limit: 1, {BY_WHO}}}"])
@virtual
async def test_workflows_that_call_themselves_and_each_other_with_one_key_do_not_deadlock(lab, gate):
    def calling(other):
        return workflow(gate, f"{{call: {other}, when: input.n > 0, with: {{who: a, n: '{{{{ input.n - 1 }}}}'}}}}")

    lab.write("limits: {concurrency: 1}", a=calling("b"), b=calling("a"), c=calling("c"))
    async with lab.engine() as engine, asyncio.timeout(60):
        runs = await asyncio.gather(*(engine.run(id, {"who": "a", "n": 4}) for id in "abcabc"))
    assert {run.status for run in runs} == {"completed"}


@virtual
async def test_awaited_children_wait_for_their_key_in_order(lab):
    call = "{call: child, with: {who: '{{ item }}', n: '{{ index }}'}}"
    lab.write(
        main=f"steps: [{{for_each: [a, a, b, a], concurrency: 4, steps: [{call}]}}]",
        child=workflow(SEQUENTIAL, step(LABEL, takes=5)),
    )
    async with lab.engine() as engine:
        assert (await engine.run("main")).status == "completed"
    assert (lab.calls, lab.peak) == (["a0", "b2", "a1", "a3"], 2)


@pytest.mark.parametrize(
    ("before", "after", "then_run"),
    [
        ("sequential: true", SEQUENTIAL, ["b1"]),
        ("sequential: {key: all}", SEQUENTIAL, ["b1"]),
        ("sequential: {key: all}", "sequential: true", []),
        ("sequential: {key: all}", "enabled: true", ["a2", "b1", "a3"]),
    ],
)
async def test_a_changed_key_applies_to_the_runs_that_wait_and_to_parked_work(local, before, after, then_run):
    local.write(main=workflow(before, PARKS))
    local.broken = {"a1"}
    async with local.engine() as engine:
        await start(engine, "a1 a2 b1 a3")
        await engine.idle()
    local.write(main=workflow(after, PARKS))
    async with local.engine(background=False) as engine:
        await engine.drain()
        assert local.calls == ["a1", *then_run]
        await engine.dismiss((await engine.incidents())[0].id)
        await engine.drain()
    assert sorted(local.calls) == ["a1", "a2", "a3", "b1"]
    assert local.calls.index("a2") < local.calls.index("a3")


async def test_an_engine_that_follows_one_run_carries_on_only_those_before_it_in_its_line(local):
    local.write(main=workflow(SEQUENTIAL, step(LABEL)))
    async with local.engine(background=False) as engine:
        await start(engine, "a1 b1 a2", detach=True)
        await engine.run("main", {"who": "a", "n": 3})
    assert local.calls == ["a1", "a2", "a3"]


async def test_neither_a_confidential_key_nor_a_secret_in_a_key_is_stored_or_shown(local, monkeypatch):
    monkeypatch.setenv("MENDFLOW_SECRET_PASS", "correct-horse-battery")
    both = f"{SEQUENTIAL}, debounce: {{{BY_WHO}, period: 1h}}"
    local.write(main=workflow(f"{both}, confidential: true", "{set: 1}"), open=workflow(both, "{set: 1}"))
    async with local.engine() as engine:
        hidden = await engine.start("main", {"who": "ann@example.com"})
        masked = await engine.start("open", {"who": "correct-horse-battery"})
    assert (hidden.concurrency_key, hidden.debounce_key) == (None, None)
    assert (masked.concurrency_key, masked.debounce_key) == ("***", "***")
    stored = b"".join(file.read_bytes() for file in (local.folder / ".mendflow").rglob("*") if file.is_file())
    assert hidden.id.encode() in stored
    assert b"ann@example.com" not in stored
    assert b"correct-horse-battery" not in stored


@virtual
async def test_the_watchdog_tells_of_a_key_behind_parked_work_but_not_of_one_that_is_busy_or_not_quiet(lab):
    lab.write(
        main=workflow(SEQUENTIAL, "{wait_for: go, when: input.who == 'b'}", PARKS),
        calm=workflow(f"debounce: {{{BY_WHO}, period: 1d}}", "{set: 1}"),
    )
    lab.broken = {"a1"}
    async with lab.engine() as engine:
        await engine.operations.keep_time()
        await engine.start("calm", {"who": "a"})
        first, _, second = await start(engine, "a1 b1 b2")
        await asyncio.sleep(7200)
        assert (await reasons(engine), (await engine.show(second.id)).waits_for) == ([], "key")
        await start(engine, "a2")
        [parked] = await engine.incidents(kind="incomplete")
        await stuck_until_mended(engine, f"run {first.id} has parked work", lambda: engine.dismiss(parked.id))


@pytest.mark.parametrize("seed", range(4))
@virtual
async def test_whatever_people_do_no_key_exceeds_its_limit_and_no_run_is_left_waiting(lab, seed):
    chance, limit = random.Random(seed), 1 + seed % 2
    gate = (SEQUENTIAL, TWO_EACH)[seed % 2] + f", debounce: {{key: '{LABEL}', period: 2s, max: 5s}}" * (seed > 1)
    first = step(LABEL, takes=1, more="on_error: break", id="first")
    lab.write(main=workflow(gate, first, "{sleep: 3s}", step(LABEL, takes=1, id="last")))
    lab.broken, overlaps, started = {"a0", "b1"}, Overlaps(lab), []
    async with lab.engine() as engine, asyncio.timeout(86_400):
        for _ in range(60):
            await asyncio.sleep(chance.random())
            incidents = await engine.incidents()
            try:
                match chance.choice(["start"] * 5 + ["cancel", "redrive", "dismiss", "signal", "pause", "unpause"]):
                    case "start":
                        started += await start(engine, f"{chance.choice('ab')}{chance.randrange(6)}")
                    case "cancel" if started:
                        await engine.cancel(chance.choice(started).id)
                    case "signal" if started:
                        await engine.signal(chance.choice(started).id, "hurry")
                    case "redrive" if incidents:
                        await engine.redrive(chance.choice(incidents).id, wait=False)
                    case "dismiss" if incidents:
                        await engine.dismiss(chance.choice(incidents).id)
                    case "pause" | "unpause" as what:
                        await getattr(engine.operations, what)("main")
            except Refused:  # it has ended, or is being redriven
                continue
        await engine.operations.unpause("main")
        lab.broken = set()
        while {"queued", "running", "waiting"} & set(await statuses(engine, "main")):
            await asyncio.sleep(600)
            for incident in await engine.incidents():
                await engine.dismiss(incident.id)
    assert max(overlaps.most.values()) == limit


async def test_a_restored_store_keeps_each_keys_order_and_joins_no_start_to_a_held_run(local, request):
    local.write(main=workflow(f"{SEQUENTIAL}, debounce: {{key: '{LABEL}', period: 0.01}}", step(LABEL)))
    backup = Backup(local, request)
    async with local.engine(background=False) as engine:
        held, _ = await start(engine, "a1 a2", detach=True)
        await backup.make(engine)
    backup.restore()
    async with local.engine(background=False) as engine:
        again, _, _ = await start(engine, "a1 a3 b1", detach=True)
        await engine.drain(wait=1)
        assert (local.calls, again.id == held.id) == (["b1"], False)
        await engine.redrive((await the_hold(engine)).id)
        await engine.drain(wait=1)
    assert local.calls == ["b1", "a1", "a2", "a1", "a3"]


@pytest.mark.parametrize(
    ("secret", "before", "after"),
    [("late-secret-77665544", 185, "…"), ("late-secret\n77665544", 185, "…"), ("late-secret\n77665544", 5, "")],
)
async def test_a_secret_that_is_set_later_shows_in_no_key_and_no_label(local, monkeypatch, secret, before, after):
    rules = f"{SEQUENTIAL}, debounce: {{{BY_WHO}, period: 1h}}, labels: {{who: '{{{{ input.who }}}}'}}"
    local.write(main=workflow(rules, "{set: 1}"))
    async with local.engine(background=False) as engine:
        run = await engine.start("main", {"who": "w" * before + secret})
        guess = await engine.start("main", {"who": "w" * 197 + "lately"})
    monkeypatch.setenv("MENDFLOW_SECRET_LATE", secret)
    async with local.engine(background=False) as engine:
        shown, hidden = await engine.show(run.id), "w" * before + "***"
        assert (shown.concurrency_key, shown.debounce_key) == (hidden + after,) * 2
        assert (shown.labels, await engine.runs(search="late-sec")) == ({"who": hidden}, [])
        assert (await engine.show(guess.id)).concurrency_key.endswith("wlat…")
