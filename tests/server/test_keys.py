import pytest

from mendflow import Client, Refused

SYNC = """
triggers: [{webhook: {path: sync, auth: none}}]
sequential: {key: "{{ input.who }}"}
debounce: {key: "{{ input.doc }}", period: 1h}
steps: [{set: 1}]
"""


async def test_a_delivery_joins_a_clients_start_and_the_client_sees_why_the_run_waits(serve):
    site = await serve({"workflows/sync.yaml": SYNC})
    async with Client(site.url, site.token) as client:
        first = await client.start("sync", {"who": "ann", "doc": 7})
        assert (await site.ask("POST", "/hooks/shop/sync", json={"who": "bob", "doc": 7})).status == 202
        with pytest.raises(Refused, match="no key for `debounce`"):
            await client.start("sync", {"who": "ann"})
        [run] = await client.runs()
    assert (run.id, run.starts, run.concurrency_key, run.debounce_key) == (first.id, 2, "bob", "7")
    assert (run.waits_for, run.begins_at >= first.begins_at) == ("quiet", True)
