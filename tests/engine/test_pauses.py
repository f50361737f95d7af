"""A pause loses no slot, and one that no person asked for has an incident."""

import asyncio

import pytest
from engine.support import statuses, step, virtual
from engine.test_timekeeping import minutes_run, scheduled

from mendflow import Refused

REMEDY = """{triggers: [{error: {watch: all, kinds: [%s]}}],
 steps: [{action: redrive, with: {incident: "{{ input.incident.id }}"}, continue_on_error: true}]}"""
ALERT = "{triggers: [{error: {watch: all}}], steps: [{set: 1}]}"
PAUSING = f"{{pause_after_failures: 2, steps: [{step('a')}]}}"


async def is_paused(engine):
    return next(each.paused for each in await engine.operations.workflows() if each.id == "main")


@pytest.mark.parametrize("unpause", [True, False])
@virtual
async def test_the_slots_of_a_paused_workflow_are_one_missed_incident_that_a_person_can_run(lab, unpause):
    lab.write(main=scheduled("every: 1m", takes=1), alert=ALERT)
    async with lab.engine() as engine:
        await engine.operations.keep_time()
        await engine.operations.pause("main")
        await asyncio.sleep(14 * 60 + 1)
        [incident] = await engine.incidents()
        assert (incident.kind, incident.error.details["count"]) == ("missed", 14)
        assert "as main is paused" in incident.error.message
        assert await statuses(engine, "alert") == ["completed"]
        if unpause:
            await engine.operations.unpause("main")
        assert (await engine.redrive(incident.id)).status == "completed"
        assert (await minutes_run(engine), lab.peak) == (list(range(1, 15)), 1)
        assert (await engine.incidents(), await is_paused(engine)) == ([], not unpause)


@virtual
async def test_slots_that_queue_by_their_overlap_wait_for_the_pause_to_end(lab):
    lab.write(main=scheduled("every: 1m, overlap: queue"))
    async with lab.engine() as engine:
        await engine.operations.keep_time()
        await engine.operations.pause("main")
        await asyncio.sleep(14 * 60 + 1)
        await engine.operations.unpause("main")
        await engine.idle()
        assert (await statuses(engine, "main"), await engine.incidents(all=True)) == (["completed"] * 14, [])


@virtual
async def test_slots_behind_a_run_that_the_cost_cap_holds_back_are_missed_and_not_skipped(lab):
    lab.write("limits: {monthly_cost: 1}", main=scheduled("every: 1m"))
    async with lab.engine() as engine:
        await engine.operations.keep_time()
        await asyncio.sleep(4 * 60 + 1)
        [incident] = await engine.incidents()
        assert (await statuses(engine, "main"), incident.error.details["count"]) == (["completed", "queued"], 2)


@virtual
async def test_a_remedy_runs_no_slot_through_a_pause(lab):
    lab.write(main=scheduled("every: 1m"), remedy=REMEDY % "missed")
    async with lab.engine() as engine:
        await engine.operations.keep_time()
        await engine.operations.pause("main")
        await asyncio.sleep(121)
        runs = await engine.runs(workflow="main")
        assert [(run.status, run.error_handler_for is not None) for run in runs] == [("queued", True)] * 2


@virtual
async def test_a_pause_after_failures_has_an_incident_that_only_its_end_closes(lab):
    lab.write(main=PAUSING, alert=ALERT, remedy=REMEDY % "stuck")
    lab.broken = {"a"}
    async with lab.engine() as engine:
        for _ in range(2):
            await engine.run("main")
        await engine.idle()
        lab.broken = set()
        await engine.redrive_all()
        [incident] = await engine.incidents()
        assert (incident.kind, incident.error.type, await is_paused(engine)) == ("stuck", "PausedError", True)
        assert incident.id in [run.input["incident"]["id"] for run in await engine.runs(workflow="alert")]
        with pytest.raises(Refused, match="mendflow unpause main"):
            await engine.dismiss(incident.id)
        await engine.operations.unpause("main")
        assert (await engine.incident(incident.id)).resolution == "recovered"


@virtual
async def test_a_person_who_takes_the_pause_over_may_dismiss_its_incident(lab):
    lab.write(main=PAUSING)
    lab.broken = {"a"}
    async with lab.engine() as engine:
        for _ in range(2):
            await engine.run("main")
        await engine.operations.pause("main")
        [incident] = await engine.incidents(kind="stuck")
        assert ((await engine.dismiss(incident.id)).state, await is_paused(engine)) == ("dismissed", True)
