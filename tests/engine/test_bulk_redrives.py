"""A stored bulk redrive tells the truth, outlasts its process, and redrives nothing twice."""

import asyncio
from collections import Counter

import pytest
from engine.support import step, until, virtual

from mendflow import Refused
from mendflow.engine.redrive.stored import carrying, progress

SHIP = step("{{ input.id }}", id="ship")


async def fail(shop, engine, count, workflow="main", first=0):
    ids = [f"o{number:02}" for number in range(first, first + count)]
    shop.broken |= set(ids)
    for id in ids:
        await engine.run(workflow, {"id": id})
    shop.calls.clear()
    return ids


def counts(bulk):
    return {name: number for name, number in bulk.counts.to_json().items() if number}


async def reaching(engine, id, **wanted):
    async def look():
        bulk = await engine.operations.bulk_redrive(id)
        return counts(bulk) == wanted and bulk

    return await until(look)


async def test_it_stops_by_itself_when_the_first_ten_all_fail_again(shop):
    shop.write(main=f"steps: [{SHIP}]")
    async with shop.engine() as engine:
        ids, operations = await fail(shop, engine, 13), engine.operations
        bulk = await operations.bulk_redrive((await operations.start_bulk_redrive()).id, wait=20)
        assert (bulk.state, bulk.stopped_by, counts(bulk)) == ("stopped", None, {"failed": 10, "left": 3})
        assert "first 10 all failed again" in bulk.reason
        assert sorted(shop.calls) == ids[:10]
        assert (bulk.unmended[0].outcome, bulk.unmended[0].reason) == ("failed", "o00 is down <b>")
        assert [each.action for each in await engine.audit(subject=bulk.id)] == ["stop bulk redrive", "bulk redrive"]
        assert await operations.bulk_redrives() == []
        assert [each.id for each in await operations.bulk_redrives(all=True)] == [bulk.id]

        shop.broken -= set(ids[10:])
        bulk = await operations.bulk_redrive((await operations.start_bulk_redrive(keep_going=True)).id, wait=20)
        assert (bulk.state, counts(bulk), len(bulk.runs)) == ("done", {"failed": 10, "mended": 3}, 13)


async def test_it_goes_on_after_a_restart_and_two_engines_redrive_nothing_twice(shop):
    shop.write(main=f"steps: [{SHIP}]")
    async with shop.engine() as engine:
        ids = await fail(shop, engine, 6)
        shop.broken -= set(ids[1:])
        id = (await engine.operations.start_bulk_redrive(rate=0.001)).id
        await reaching(engine, id, failed=1, left=5)
    async with shop.engine() as one, shop.engine() as other:
        await reaching(other, id, failed=1, mended=1, left=4)
        await one.core.transact(lambda tx: tx.db.execute("UPDATE bulk_redrives SET rate = NULL"))
    async with shop.engine() as one, shop.engine():
        bulk = await one.operations.bulk_redrive(id, wait=20)
    assert (bulk.state, counts(bulk), sorted(shop.calls)) == ("done", {"failed": 1, "mended": 5}, ids)


async def test_without_the_lease_each_incident_still_has_one_turn(shop):
    shop.write(main=f"steps: [{SHIP}]")
    async with shop.engine(background=False) as engine:
        ids, core = await fail(shop, engine, 4), engine.core
        id = (await engine.operations.start_bulk_redrive()).id
        row = await core.store.read(lambda db: progress.get(core, db, id))
        await asyncio.gather(*(carrying._Carrier(core, row).work() for _ in range(2)))
        await engine.idle()
        assert Counter(shop.calls).most_common(1)[0][1] == 1
        assert (await engine.operations.bulk_redrive(id)).done == len(ids)


async def test_stop_holds_in_every_process_and_the_counts_go_on(shop):
    shop.write(main=f"steps: [{SHIP}, {{wait_for: go}}]")
    async with shop.engine() as one, shop.engine() as other:
        await fail(shop, one, 3)
        shop.broken.clear()
        id = (await one.operations.start_bulk_redrive(rate=0.001)).id
        (waiting,) = (await reaching(other, id, waiting=1, left=2)).unmended
        bulk = await other.acting_as("ada").operations.stop_bulk_redrive(id)
        assert (bulk.state, bulk.stopped_by, bulk.reason) == ("stopped", "ada", None)
        await other.signal(waiting.run, "go")
        await reaching(one, id, mended=1, left=2)
        with pytest.raises(Refused, match="no bulk redrive"):
            await one.operations.stop_bulk_redrive("nothing")
    assert shop.calls == ["o00"]


@virtual
async def test_runs_that_wait_hold_the_rest_back_only_if_they_wait_for_a_retry(lab):
    retried = step("{{ input.id }}", id="ship", more="retry: {attempts: 2, delay: 1m}")
    lab.write(asks=f"steps: [{SHIP}, {{wait_for: go}}]", retries=f"steps: [{retried}]")
    async with lab.engine() as engine:
        operations = engine.operations
        lab.broken -= set(await fail(lab, engine, 12, "asks"))
        await fail(lab, engine, 12, "retries", first=20)
        asking, retrying = [(await operations.start_bulk_redrive(workflow=each)).id for each in ("asks", "retries")]
        assert counts(await operations.bulk_redrive(asking, wait=20)) == {"waiting": 12}
        assert counts(await operations.bulk_redrive(retrying)) == {"waiting": 10, "left": 2}
        assert counts(await operations.bulk_redrive(retrying, wait=100)) == {"failed": 10, "left": 2}
        assert [each.id for each in await operations.bulk_redrives()] == [asking]


@virtual
async def test_what_others_did_meanwhile_is_skipped_and_the_counts_outlast_the_runs(lab):
    lab.write("{limits: {retention: 1h}}", main=f"steps: [{SHIP}]")
    async with lab.engine() as engine:
        operations = engine.operations
        await fail(lab, engine, 4)
        _, second, third, _ = await engine.incidents()
        lab.broken -= {"o00", "o03"}
        id = (await operations.start_bulk_redrive(rate=1 / 7200)).id
        await engine.redrive(second.id)
        await engine.dismiss(third.id)
        await asyncio.sleep(4000)
        assert (await operations.prune()).runs > 0
        bulk = await operations.bulk_redrive(id, wait=30_000)
        assert (counts(bulk), sorted(lab.calls)) == ({"mended": 2, "skipped": 2}, ["o00", "o01", "o03"])
        assert "redriven meanwhile" in bulk.skipped[0].reason
        await operations.prune()
        assert await operations.bulk_redrives(all=True) == []


@virtual
async def test_an_action_in_doubt_is_skipped_unless_it_is_answered(lab):
    charge = step("charge", takes=9, more="timeout: 1s, idempotent: false")
    lab.write(main=f"steps: [{charge}]")
    async with lab.engine() as engine:
        operations = engine.operations
        await engine.run("main")
        bulk = await operations.bulk_redrive((await operations.start_bulk_redrive()).id, wait=20)
        assert (counts(bulk), bulk.unmended[0].in_doubt) == ({"skipped": 1}, ["charge"])
        bulk = await operations.bulk_redrive((await operations.start_bulk_redrive(assume="applied")).id, wait=20)
        assert (counts(bulk), lab.calls) == ({"mended": 1}, ["charge"])


async def test_a_restore_stops_it(local, tmp_path):
    local.write(main=f"steps: [{SHIP}]")
    async with local.engine(background=False) as engine:
        await fail(local, engine, 2)
        id = (await engine.operations.start_bulk_redrive()).id
        await engine.operations.backup(tmp_path / "backup.db")
    (tmp_path / "backup.db").replace(local.folder / ".mendflow/store.db")
    async with local.engine() as engine:
        bulk = await engine.operations.bulk_redrive(id)
    assert (bulk.state, counts(bulk), "restored" in bulk.reason) == ("stopped", {"left": 2}, True)
