"""The client's side of triage and of stored bulk redrives."""

import pytest

from mendflow import Client, Refused


async def test_a_client_triages_a_group_and_follows_a_bulk_redrive(site):
    client, operations = site.client, site.client.operations
    group = [(await client.run("pay", {"amount": -1})).incidents[0].group for _ in range(2)].pop()
    await operations.note_group(group, "Looking")
    await operations.mute_group(group, 60)
    taker = (await operations.take_group(group)).taken_by
    async with Client(site.url, await site.token_of("operator")) as colleague:
        with pytest.raises(Refused, match=f"{taker} has taken"):
            await colleague.operations.take_group(group)
        assert (await colleague.operations.take_group(group, over=True)).taken_by != taker
    await operations.release_group(group)
    triage = await operations.unmute_group(group)
    assert ((await client.groups())[0].triage, triage.note, triage.taken_by) == (triage, "Looking", None)
    assert len(await client.redrive_all(dry_run=True)) == 2

    slow = await operations.start_bulk_redrive(group=group, rate=0.001)
    assert [each.id for each in await operations.bulk_redrives()] == [slow.id]
    assert (await operations.stop_bulk_redrive(slow.id)).state == "stopped"
    bulk = await operations.bulk_redrive((await operations.start_bulk_redrive(since=0)).id, wait=30)
    assert (bulk.state, bulk.total, len(bulk.runs) + len(bulk.skipped)) == ("done", 2, 2)
