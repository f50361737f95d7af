import pytest

from mendflow import Refused

FILES = {
    "bank.py": "import mendflow\ndef pay(): raise mendflow.StepError('lost', outcome_unknown=True)",
    "workflows/lost.yaml": "{on_failure: stop, steps: [{action: 'bank:pay', undo: [{set: '{{ pay.id }}'}]}]}",
}


async def test_doubts_are_settled_and_incidents_closed_in_bulk_through_the_client(site):
    site.write(FILES)
    client = site.client
    await client.reload()
    first, second, third = [(await client.run("lost")).incidents[0] for _ in range(3)]
    stale = await client.preview(first.id)
    settled = await client.settle(first.id, "pay", assume="applied", output={"id": 1})
    assert (settled.in_doubt, settled.doubts[0].idempotency_key) == ([], first.error.idempotency_key)
    with pytest.raises(Refused, match="changed since"):
        await client.redrive(first.id, preview=stale.id)
    assert (await client.rollback(second.id, assume="not-applied", original=True)).resolution == "rolled_back"
    closed, skipped = await client.rollback_all(workflow="lost")
    assert (closed.id, closed.resolution, skipped.incident) == (first.id, "rolled_back", third.id)
    assert [each.id for each in await client.dismiss_all(workflow="lost")] == [third.id]
    assert (await site.post("/api/v1/projects/shop/dismissals", json={})).status == 400
