"""Labels and search over HTTP."""

import pytest

from mendflow import Client, Refused

ORDER = 'labels: {order: "{{ input.id }}", kind: web}\nsteps: [{wait_for: paid}, {fail: No stock}]'


async def test_a_client_finds_runs_and_incidents(serve):
    site = await serve({"workflows/order.yaml": ORDER})
    async with Client(site.url, await site.token_of("operator")) as client:
        run, other = [await client.start("order", {"id": id, "note": "Tea"}) for id in ("A&1=ü", "A2")]
        labels = {"order": "A&1=ü", "kind": "web"}
        assert [each.id for each in await client.runs(labels=labels)] == [run.id]
        assert [each.id for each in await client.runs(search="tea")] == [other.id, run.id]
        assert [each.id for each in await client.signal_all(labels, "paid")] == [run.id]
        await client.wait(run.id)
        assert [each.labels for each in await client.incidents(labels=labels)] == [labels]
        with pytest.raises(Refused, match="No open run"):
            await client.signal_all(labels, "paid")
    async with Client(site.url, await site.token_of("viewer")) as viewer:
        with pytest.raises(Refused, match="operator"):
            await viewer.signal_all({"order": "A2"}, "paid")
    assert (await site.get("/api/v1/runs?label=order")).status == 400
    assert (await site.get("/api/v1/runs?search=a&search=b")).status == 400
