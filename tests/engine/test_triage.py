"""Taking a group, its note and its mute. A mute ends, and hides no failure for good."""

import asyncio
import json

import pytest
from engine.support import step, until

from mendflow import Refused

DAY = 86_400
SHIP = f"steps: [{step('ship')}]"


def write(shop, inbox, events="[JOB_FAILED]", **more):
    shop.broken.add("ship")
    shop.write(
        f"{{error_workflow: alert, notifications: [{{events: {events}, webhook: {{url: '{inbox.url}'}}}}]}}",
        main=SHIP,
        alert=f"triggers: [{{error: {{}}}}]\nsteps: [{step('alert')}]",
        **more,
    )


async def heard(engine, inbox):
    """The events and counts that the channel has had since this was last asked."""
    await engine.idle()
    messages = [json.loads(body) for *_, body in inbox]
    inbox.clear()
    return [(each["event"], each["count"]) for each in messages]


async def first_failure(engine, inbox, workflow="main"):
    group = (await engine.run(workflow)).incidents[0].group
    await heard(engine, inbox)
    return group


async def test_a_group_has_one_taker_and_a_note_until_its_last_incident_closes(shop, inbox):
    write(shop, inbox)
    async with shop.engine() as engine:
        group = await first_failure(engine, inbox)
        ada, bob = (engine.acting_as(name).operations for name in ("ada", "bob"))
        both = await asyncio.gather(ada.take_group(group), bob.take_group(group), return_exceptions=True)
        assert sorted(type(each).__name__ for each in both) == ["Refused", "Triage"]
        assert (await bob.take_group(group, over=True)).taken_by == "bob"
        await engine.operations.set_secret("KEY", "a-long-secret-value")
        await ada.note_group(group, " The carrier knows; a-long-secret-value \n")
        with pytest.raises(Refused, match="at most 2,000"):
            await ada.note_group(group, "x" * 2001)
        (shown,) = await engine.groups()
        assert (shown.triage.taken_by, shown.triage.noted_by) == ("bob", "ada")
        assert shown.triage.note == "The carrier knows; ***"
        assert (await engine.audit(subject=group))[0].details == {"note": "The carrier knows; ***"}

        await engine.dismiss_all()
        with pytest.raises(Refused, match="no group"):
            await ada.take_group(group)
        await engine.run("main")
        (shown,) = await engine.groups()
        assert (shown.group, shown.triage.taken_by, shown.triage.note) == (group, None, None)


async def test_a_mute_holds_back_only_its_groups_messages_and_then_tells_their_number(shop, inbox):
    write(shop, inbox, other=SHIP)
    async with shop.engine() as engine:
        operations, group = engine.operations, await first_failure(engine, inbox)
        for wrong in (0, 3 * DAY + 1, float("inf"), float("nan")):
            with pytest.raises(Refused, match="at most 3 days"):
                await operations.mute_group(group, wrong)
        await operations.mute_group(group, 3 * DAY)
        await engine.redrive((await engine.run("main")).incidents[0].id)
        assert await heard(engine, inbox) == []
        assert shop.calls.count("alert") == 3
        assert [(each.count, each.triage.muted_failures) for each in await engine.groups()] == [(2, 2)]
        await engine.run("other")
        assert await heard(engine, inbox) == [("JOB_FAILED", 1)]

        await operations.mute_group(group, DAY)  # renewing it does not hide the count
        assert await heard(engine, inbox) == [("MUTE_ENDED", 2)]
        await engine.run("main")
        assert (await operations.unmute_group(group)).muted_until is None
        await engine.run("main")
        assert await heard(engine, inbox) == [("MUTE_ENDED", 1), ("JOB_FAILED", 1)]


async def test_a_mute_ends_by_itself_also_over_a_restart_and_reminds_of_what_is_open(shop, inbox):
    write(shop, inbox, "[GROUP_OPENED]")
    async with shop.engine(background=False) as engine:
        await engine.operations.mute_group(await first_failure(engine, inbox), 0.05)
    async with shop.engine() as engine:
        await until(lambda: asyncio.sleep(0, inbox))
        assert "failures meanwhile: 0, open incidents: 1" in json.loads(inbox[0][2])["title"]
        assert await heard(engine, inbox) == [("MUTE_ENDED", 0)]
        assert (await engine.groups())[0].triage.muted_by is None


async def test_a_failure_after_the_time_is_told_even_if_no_timer_has_fired(shop, inbox):
    write(shop, inbox)
    async with shop.engine(background=False) as engine:
        await engine.operations.mute_group(await first_failure(engine, inbox), 60)
        await engine.run("main")
        now = engine.core.now
        engine.hosting.set_clock(lambda: now() + 61)
        await engine.run("main")
        assert await heard(engine, inbox) == [("MUTE_ENDED", 1), ("JOB_FAILED", 1)]


async def test_a_relapse_after_the_group_has_closed_is_not_muted(shop, inbox):
    write(shop, inbox, "[JOB_WARNING]", parks=f"steps: [{step('ship', more='on_error: break')}]")
    async with shop.engine() as engine:
        await engine.operations.mute_group(await first_failure(engine, inbox, "parks"), DAY)
        await engine.run("parks")
        await engine.dismiss_all()
        await engine.run("parks")
        assert await heard(engine, inbox) == [("MUTE_ENDED", 1), ("JOB_WARNING", 1)]


async def test_bulk_dismissals_and_rollbacks_leave_later_incidents_alone(shop, inbox):
    write(shop, inbox)
    async with shop.engine() as engine:
        first, second, third = [(await engine.run("main")).incidents[0].id for _ in range(3)]
        assert [each.id for each in await engine.dismiss_all(up_to=first)] == [first]
        assert [each.id for each in await engine.rollback_all(up_to=second)] == [second]
        assert [each.id for each in await engine.incidents()] == [third]
