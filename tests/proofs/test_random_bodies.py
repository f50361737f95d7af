"""Random workflows in Python, crashed at a write, edited while they are down, and redriven until they are done."""

import contextlib
import logging
import os
import random
from collections import Counter

import pytest
from support import bodies
from support.lab import Crashed, Lab
from support.proving import FULL, STRIDE
from support.random_bodies import RandomBody

from mendflow import Refused

SEEDS = range(int(os.environ.get("MENDFLOW_BODIES", 1000 if FULL else 20)))
# The step that a redrive mends had decided a race by failing, so the calls after the race cannot be met again.
OTHER_WINNER = {199}
SWEPT = """
async def one(n):
    await step(x.send, undo=x.undo_send)(at=[n])
try:
    await asyncio.gather(s.a(at=[]), step(x.b, idempotent=True)(at=[]))
    await each(range(2), one, concurrency=2, on_error="break")
    await s.bad(at=[])
except StepFailed:
    await asyncio.wait([asyncio.create_task(call) for call in (s.c(at=[]), sleep(3))], return_when="FIRST_COMPLETED")
finally:
    await s.last(at=[])"""


def until_quiet(lab, command):
    for attempt in [command, *[lambda: lab.drain(100)] * 4]:
        with contextlib.suppress(Crashed):
            attempt()
            if attempt is not command:
                return


def effects(lab, idempotent):
    """How often each call has taken effect, less its undos. Repeats of an idempotent call count once."""
    counts = Counter()
    for call in (call for call in lab.log if call.finished):
        name = call.label.partition("[")[0]
        key = name.removeprefix("undo_"), tuple(call.args["at"])
        counts[key] = 0 if name != key[0] else 1 if name in idempotent else counts[key] + 1
        assert counts[key] <= 1, f"{key} took effect twice"
    return counts


def mend(lab, may_stick):
    """As a person on call: says truthfully what became of each action in doubt, and redrives."""
    for _ in range(40):
        if not (incidents := lab.incidents()):
            return None
        incident = incidents[0]
        if stuck := [each.error.message for each in incidents if each.kind == "stuck"]:
            assert may_stick, stuck
            return "given up"
        if "await that task" in incident.error.message:  # a mistake in the program, which no redrive mends
            return "given up"
        run = lab.ask("show", incident.run)
        for path in incident.in_doubt:
            last = lab.of(path)[-1:] if lab.of(path) else []
            happened = any(call.finished for call in last if call.run == run.id)
            lab.ask(
                "settle",
                incident.id,
                path,
                assume="applied" if happened else "not-applied",
                **({"output": 1} if happened else {}),
            )
        try:
            until_quiet(lab, lambda id=incident.id: lab.ask("redrive", id, pass_over=True, wait=False))
        except Refused as refusal:
            if "undo" not in str(refusal):
                raise
            lab.rollback(incident)
            return "given up"
    raise AssertionError("The incidents never ended")


def play(lab, text, keys, fault, idempotent, sure, *, edit, may_stick=False):
    bodies.write(lab, text, keys=keys)
    lab.faults[fault] = "crash"
    with contextlib.suppress(Crashed):
        lab.start()
    lab.faults.clear()
    if edit and (before := len(lab.log)) > 1:
        bodies.write(lab, f"await s.inserted(at=[])\n{text}", keys=keys).drain(5)
        assert "inserted" not in [call.label for call in lab.log[before:]]
        bodies.write(lab, f"if changed('x'): pass\n{text}", keys=keys)
    until_quiet(lab, lambda: None)
    runs = lab.ask("runs")
    assert all(run.ended_at for run in runs), "a run stands still"
    assert all(run.status == "completed" for run in runs) or lab.incidents(), "a failure is silent"
    is_given_up = mend(lab, may_stick)
    made = effects(lab, idempotent)
    assert not runs or is_given_up or not [call for call in sure if not made[call]], "work was lost"


@pytest.fixture(autouse=True)
def no_fault_of_the_engine(caplog):
    yield
    errors = [each for each in caplog.get_records("call") if each.levelno >= logging.ERROR]
    assert not [each.message for each in errors if each.name != "mendflow.incidents"]


@pytest.mark.parametrize("seed", SEEDS[::STRIDE])
def test_nothing_is_lost_repeated_or_silent(tmp_path, seed):
    body, chance = RandomBody(seed), random.Random(seed)
    print(body.keys, body.text, {name: does[0] for name, does in body.script.items()}, sep="\n")
    fault = chance.choice(["before", "after"]), chance.randint(2, 12)
    lab = Lab(tmp_path, None, body.script)
    edit = chance.random() < 0.3
    play(lab, body.text, body.keys, fault, body.idempotent, body.sure, edit=edit, may_stick=seed in OTHER_WINNER)


@pytest.mark.parametrize("side", ["before", "after"])
@pytest.mark.parametrize("write", range(2, 11, STRIDE))
def test_a_crash_at_every_write(tmp_path, side, write):
    lab = Lab(tmp_path, None, {"bad": "Boom", "send[1]": ["Boom", "ok"]})
    sure = {("a", ()), ("b", ()), ("send", (0,)), ("send", (1,)), ("last", ())}
    play(lab, SWEPT, "", (side, write), {"b"}, sure, edit=write % 2)
