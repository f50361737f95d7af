"""What `terminate` cuts off has an unknown outcome, and a redrive that is stopped does not resolve its incident."""

import asyncio

import pytest
from support.lab import do

from mendflow import Refused

PAY = "{action: x:pay, undo: [x:refund]}"
HANGS = do(takes=100)


def stop_midway(lab, begin, how="terminate"):
    async def command(engine):
        run = await begin(engine)
        await asyncio.sleep(5)
        await getattr(engine, how)(run.id)
        await engine.wait(run.id)
        await engine.idle()
        return await engine.show(run.id)

    return lab.within(command)


def stop_redrive(lab, how="terminate"):
    (incident,) = lab.incidents()
    return stop_midway(lab, lambda engine: engine.redrive(incident.id, wait=False), how)


@pytest.mark.parametrize("step", [PAY, "{action: x:pay, idempotent: true}"])
def test_an_attempt_that_it_cuts_off_shows_an_unknown_outcome(make, step):
    lab = make(f"[{step}]", {"pay": HANGS})
    run = stop_midway(lab, lambda engine: engine.start("main"))
    (pay,) = run.steps
    assert (run.status, pay.status, pay.error.outcome_unknown) == ("terminated", "failed", True)
    assert pay.error.idempotency_key == lab.of("pay")[0].key


@pytest.mark.parametrize("step", [PAY, "{call: child}", "{call: middle}"])
@pytest.mark.parametrize(
    ("method", "assume", "calls"),
    [("redrive", "not-applied", ["pay"]), ("redrive", "applied", []), ("rollback", "applied", ["refund", "undo_b"])],
)
def test_a_terminated_redrive_leaves_its_incident_open_with_what_it_did(make, step, method, assume, calls):
    lab = make(
        f"[x:a, {{action: x:b, undo: [x:undo_b]}}, {step}]",
        {"b": ["Boom", "ok"], "pay": [HANGS, "ok"]},
        child=f"[{PAY}]",
        middle="[{call: child}]",
    )
    (before,) = lab.run().incidents
    stopped = stop_redrive(lab)
    (after,) = lab.incidents()
    assert (after.id, after.state, after.run, after.in_doubt) == (before.id, "open", stopped.id, ["pay"])
    with pytest.raises(Refused, match="whether pay took"):
        getattr(lab, method)()
    getattr(lab, method)(assume=assume)
    assert (lab.calls, lab.keys("pay"), lab.incidents()) == (calls, 1, [])


def test_a_terminated_redrive_of_a_parked_item_still_stands_for_that_item_alone(make):
    lab = make(
        "[{for_each: [1, 2], steps: [{action: x:b, on_error: break}, x:pay]}, x:after]",
        {"b[1]": ["Boom", "ok"], "pay[1]": [HANGS, "ok"]},
    )
    lab.run()
    stop_redrive(lab)
    assert (lab.redrive(assume="not-applied").status, lab.calls) == ("completed", ["pay[1]"])


def test_a_step_that_is_half_undone_is_neither_kept_nor_undone_twice(make):
    lab = make(
        "{on_failure: rollback, steps: [x:b, {action: x:hold, undo: [x:refund, x:release]}, {fail: no}]}",
        {"b": ["Boom", "ok"], "release": [HANGS, "ok"]},
    )
    lab.run()
    stop_redrive(lab)
    with pytest.raises(Refused, match="still owed"):
        lab.redrive(assume="not-applied")
    assert (lab.rollback(assume="not-applied").resolution, lab.calls) == ("rolled_back", ["release"])


def test_a_cancelled_redrive_dismisses_its_incident(make):
    lab = make("[{action: x:b, undo: [x:undo_b]}, {sleep: 1d}]", {"b": ["Boom", "ok"]})
    lab.run()
    assert (stop_redrive(lab, "cancel").status, lab.calls) == ("cancelled", ["b", "undo_b"])
    assert [(each.state, each.resolution) for each in lab.incidents(all=True)] == [("dismissed", "cancelled")]
