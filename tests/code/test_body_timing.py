"""What must not depend on whether a run has left memory: its timeout, its loop's time, and `changed`."""

import asyncio
import itertools

import pytest
from support.bodies import write
from support.lab import do

from mendflow.interpreter.tasks import Group, Suspend
from mendflow.testing.clock import VirtualLoop

RETRY = {"attempts": 2, "delay": 30}
RELEASE = {"action": "x:release", "retry": RETRY}
NAPPER = [{"wait_for": "go", "finalize": [{"sleep": 30}, {"action": "x:release"}]}]


def time_out(lab):
    lab.faults["before", 80] = "crash"  # a busy loop would never let the virtual clock move
    run = lab.start()
    lab.drain(100)
    run = lab.show(run)
    return run.status, run.error.kind, len(lab.of("release"))


@pytest.mark.parametrize(
    ("body", "releases"),
    [
        (f"try: await wait_for('go')\nfinally: await step(x.release, retry={RETRY})()", 2),
        (f"try: await s.slow()\nfinally: await step(x.release, retry={RETRY})()", 2),
        ("try: await wait_for('go')\nfinally: await call('child')", 2),
        ("await call('napper')", 1),
    ],
)
def test_a_body_waits_quietly_after_its_timeout(lab_of, body, releases):
    script = {"release": ["Down", "ok"], "slow": do(takes=9)}
    lab = lab_of(body, script, keys="timeout=5", child=[{"sleep": 30}, RELEASE], napper=NAPPER)
    assert time_out(lab) == ("failed", "timeout", releases)


@pytest.mark.parametrize("step", [{"wait_for": "go"}, {"action": "x:slow"}])
def test_a_finalize_waits_quietly_after_the_timeout(make, step):
    main = {"timeout": 5, "steps": [step | {"finalize": [{"sleep": 30}, RELEASE]}]}
    assert time_out(make(main, {"release": ["Down", "ok"], "slow": do(takes=9)})) == ("failed", "timeout", 2)


def test_a_timeout_that_passes_as_the_run_leaves_memory_still_ends_it(lab_of, monkeypatch):
    async def slowly(group, wait=Group.wait, **options):
        try:
            await wait(group, **options)
        except Suspend:
            await asyncio.sleep(9)
            raise

    monkeypatch.setattr(Group, "wait", slowly)
    lab = lab_of("await asyncio.gather(wait_for('a'), wait_for('b'))", keys="timeout=5")
    run = lab.start()
    lab.drain(20)
    assert lab.show(run).error.kind == "timeout"


RACE = """
    async def at_once(): {}
    tasks = [asyncio.create_task({}), asyncio.create_task(at_once())]
    await asyncio.wait(tasks, return_when="FIRST_COMPLETED")
    tasks[0].cancel()
    await s.a(); await sleep(10); await s.b(); await wait_for("end")"""

GROUP = """
    async def check():
        if changed("new"): raise ValueError
    try:
        async with asyncio.TaskGroup() as group:
            group.create_task(wait_for("go")); group.create_task(check())
    except* ValueError: pass
    await s.a(); await sleep(10); await s.b()"""


@pytest.mark.parametrize("loser", ["wait_for('go')", "s.b()"])
@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("changed('new')", "changed('new')"),
        ("pass", "assert not changed('new')"),
        ("changed('new')", "pass"),
        ("mendflow.code.replay.current().match()", "changed('new')"),  # the store has a record of the loser
    ],
    ids=["kept", "added", "removed", "recorded"],
)
def test_changed_has_no_effect_on_a_call_that_is_given_up_at_once(lab_of, loser, before, after):
    lab = lab_of(RACE.format(before, loser))
    run = lab.start()
    lab.drain(15)
    write(lab, RACE.format(after, loser)).ask("signal", run.id, "end", None)
    lab.drain()
    assert (lab.show(run).status, [call.label for call in lab.log]) == ("completed", ["a", "b"])


def test_changed_may_decide_that_a_task_group_fails(lab_of):
    lab = lab_of(GROUP)
    run = lab.start()
    lab.drain(30)
    assert lab.show(run).status == "completed"


def test_changed_counts_a_call_that_has_just_been_made_as_met(lab_of):
    body = "async def ask(): return {}\nreturn await asyncio.gather(sleep(10), ask())"
    lab = lab_of(body.format("None"))
    run = lab.start()
    write(lab, body.format("changed('new')")).drain(30)
    assert lab.show(run).output == [None, True]


def test_the_loops_first_time_is_the_same_in_a_replay_and_a_redrive(lab_of, monkeypatch):
    ticks = itertools.count()
    monkeypatch.setattr(VirtualLoop, "now", lambda loop, now=VirtualLoop.now: now(loop) + next(ticks) / 1e5)
    body = "at = asyncio.get_running_loop().time()\nawait s.a(at=at); await sleep(10); await s.b(); return at"
    lab = lab_of(body, {"b": ["Down", "ok"]})
    lab.start()
    lab.drain(30)
    assert (lab.redrive().output, len(lab.of("a"))) == (lab.args("a")["at"], 1)


def test_after_a_cancel_only_a_child_can_sleep(lab_of):
    body = "try: await wait_for('go')\nfinally: await call('child'); await sleep(1); await s.skipped()"
    lab = lab_of(body, child=[{"sleep": 30}, {"action": "x:release"}])
    run = lab.cancel(lab.start())
    lab.drain(60)
    assert (lab.show(run).status, [call.label for call in lab.log]) == ("cancelled", ["release"])
