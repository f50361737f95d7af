"""`wait_for` with `remind`."""

import asyncio

from engine.support import step, virtual

import mendflow
from mendflow import Engine

HOUR = 3600
NUDGE = step("nudge", more="retry: 1")
WAITING = f"steps: [{{id: wait, wait_for: yes-no, timeout: 3h, remind: {{every: 1h, steps: [{NUDGE}]}}}}]"


@virtual
async def test_reminders_run_until_the_message_and_no_step_fails(lab):
    lab.write(main=WAITING)
    async with lab.engine() as engine:
        run = await engine.start("main")
        await asyncio.sleep(2.5 * HOUR)
        await engine.signal(run.id, "yes-no", 7)
        run = await engine.wait(run.id)
    assert (run.output, run.errors, [round(time / HOUR) for time in lab.times]) == (7, [], [1, 2])
    assert [(each.role, each.status) for each in run.steps] == [("step", "completed"), *[("remind", "completed")] * 2]


@virtual
async def test_the_timeout_covers_all_reminders_and_has_none_of_its_own(lab):
    lab.write(main=WAITING)
    async with lab.engine() as engine:
        assert ((await engine.run("main")).error.type, lab.calls) == ("TimeoutError", ["nudge"] * 2)


@virtual
async def test_a_failed_reminder_fails_the_wait_and_a_redrive_waits_anew(lab):
    lab.write(main=WAITING)
    lab.broken.add("nudge")
    async with lab.engine() as engine:
        error = (await engine.run("main")).error
        assert (error.type, error.step, error.cause.type) == ("ReminderError", "wait", "ConnectionError")
        lab.broken.clear()
        again = await engine.redrive((await engine.incidents())[0].id)
    assert (again.error.type, lab.calls) == ("TimeoutError", ["nudge"] * 3)


NUDGED = []


@mendflow.step
async def nudge():
    NUDGED.append(round(asyncio.get_running_loop().time() / HOUR))


@mendflow.workflow
async def patient():
    return await mendflow.wait_for("yes-no", timeout="5h", remind={"every": "1h", "steps": nudge})


@virtual
async def test_a_body_reminds_too(lab):
    lab.write()
    async with Engine(lab.folder, store=lab.store, workflows=[patient]) as engine:
        run = await engine.start(patient)
        await asyncio.sleep(2.5 * HOUR)
        await engine.signal(run.id, "yes-no", 7)
        run = await engine.wait(run.id)
    assert (run.output, NUDGED, [each for each in run.steps if each.status == "failed"]) == (7, [1, 2], [])
