"""A crash before and after each write of a `verify`, of a verification of an ended run, and of a termination."""

import asyncio
import shutil
from collections import Counter

import pytest
from support.on_call import OnCall
from support.proving import FULL, STRIDE
from support.service import post, verify

# What the first requests of each step meet. Later ones go well.
MISHAPS = {
    "hold": ["applies, then 500"],
    "undo_hold": ["applies, then hangs up"],
    "charge": ["slow"],
    "book": ["hangs up"],
    "undo_book": ["500"],
}
EFFECTS = {"hold": 1, "charge": 1, "book": 1}


def workflows(*, verified, fails=False):
    def request(id, body):
        return post(id, body, retry={"attempts": 2, "delay": 0.1}, **({"verify": verify(id)} if verified else {}))

    def step(id):
        return request(id, {"where": "here"}) | {"undo": [request(f"undo_{id}", {"of": f"{{{{ {id}.body.id }}}}"})]}

    steps = [{"parallel": [step("hold"), step("charge"), {"call": "child"}]}, *[{"fail": "no"}] * fails]
    return {
        "main": {"on_failure": "rollback", "steps": steps},
        "child": {"on_failure": "stop", "steps": [step("book")]},
    }


def sweep(folder, story, *, before=None, mishaps=MISHAPS, **shape):
    """Gives each lab once `story` has been played in it, with a crash at one of its writes or, at first, with none."""

    def life(*fault):
        left = {path: iter(moods) for path, moods in mishaps.items()}
        lab = OnCall(folder, lambda _, path: next(left.get(path, iter(())), "well"), **workflows(**shape))
        if before:
            before(lab)
        earlier = lab.writes
        lab.faults = {(side, earlier + number): "crash" for side, number in fault}
        story(lab)
        lab.faults.clear()
        return lab, lab.writes - earlier

    def checked(lab):
        yield lab
        assert not lab.service.wrongs
        shutil.rmtree(folder)

    calm, writes = life()
    yield from checked(calm)
    crashes = 0
    faults = [(side, number) for number in range(1, writes + 1) for side in ("before", "after")]
    faults = faults if FULL else faults[:: 3 * STRIDE]
    for fault in faults:
        print("a crash", *fault)
        lab, _ = life(fault)
        crashes += lab.crashes
        yield from checked(lab)
    assert crashes > len(faults) / 2


def start(lab):
    for _ in range(2):  # a caller who heard nothing asks again
        lab.act(lambda engine: engine.start("main", key="once"))
        if lab.ask("runs"):
            break


def standing(lab):
    return Counter(effect.path for effect in lab.service.standing())


@pytest.mark.parametrize("fails", [False, True], ids=["completed", "undone"])
def test_with_verify_no_crash_needs_a_person(tmp_path, fails):
    for lab in sweep(tmp_path / "lab", start, verified=True, fails=fails):
        assert standing(lab) == ({} if fails else EFFECTS)
        assert [(each.error.type, each.in_doubt) for each in lab.incidents(all=True)] == [("WorkflowError", [])] * fails


@pytest.mark.parametrize("verb", ["redrive", "rollback"])
def test_a_verify_that_was_added_afterwards_settles_an_ended_run(tmp_path, verb):
    def fail(lab):
        start(lab)
        assert len(lab.incidents()[0].in_doubt) == 3
        lab.put(**workflows(verified=True))

    def ask(lab):
        for _ in range(2):
            for incident in lab.incidents():
                lab.act(lambda engine, id=incident.id: getattr(engine, verb)(id))

    for lab in sweep(tmp_path / "lab", ask, before=fail, verified=False):
        assert standing(lab) == (EFFECTS if verb == "redrive" else {})
        assert not lab.incidents()


@pytest.mark.parametrize("verb", ["redrive", "rollback"])
def test_a_terminated_redrive_leaves_what_it_cut_off_in_doubt(tmp_path, verb):
    async def terminate(engine):
        run = await engine.redrive((await engine.incidents())[0].id, wait=False)
        await asyncio.sleep(0.05)
        await engine.terminate(run.id)

    mishaps = {"hold": ["402", "slow"], "charge": ["402", "hangs up"], "book": ["402", "slow"]}
    ends = Counter()
    for lab in sweep(tmp_path / "lab", lambda lab: lab.act(terminate), before=start, mishaps=mishaps, verified=False):
        (incident,) = lab.incidents()
        ends[lab.ask("show", incident.run).status, len(incident.in_doubt)] += 1
        lab.close_all(verb)
        assert standing(lab) == (EFFECTS if verb == "redrive" else {})
    assert ends["terminated", 3] > 1
