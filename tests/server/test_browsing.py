"""Counts of runs, records by key or field, and a workflow's trend and input, over HTTP."""

from mendflow.engine.views import counting

PROJECT = "/api/v1/projects/shop"


async def test_runs_are_counted_up_to_a_limit(site, monkeypatch):
    async def count(**query):
        return tuple((await site.get("/api/v1/run-count", params=query)).json.values())

    runs = [await site.client.run("pay", {"amount": amount, "note": "Gift"}) for amount in (1, -1, -2)]
    await site.client.run("echo")
    assert [await count(), await count(status="failed"), await count(search="gift")] == [
        (4, False),
        (2, False),
        (3, False),
    ]
    middle = runs[1].ended_at.isoformat()
    assert [await count(workflow="pay", since=middle), await count(until=middle)] == [(1, False), (2, False)]
    monkeypatch.setattr(counting, "_MOST", 3)
    monkeypatch.setattr(counting, "_MOST_FOUND", 2)
    assert [await count(), await count(workflow="pay"), await count(search="gift")] == [
        (3, True),
        (3, False),
        (2, True),
    ]


async def test_the_client_looks_up_records_and_is_told_of_a_breaker_that_is_not_there(serve):
    put = "steps: [{action: datastore, with: {action: upsert, table: t, key: '{{ input.k }}', data: '{{ input }}'}}]"
    site = await serve({"workflows/put.yaml": put})
    for key in ("a1", "a2", "b2"):
        await site.client.run("put", {"k": key, "n": int(key[1])})
    assert [each.key for each in await site.client.operations.records("t", key="a", field="n=2")] == ["a2"]
    assert (await site.post(f"{PROJECT}/breakers/probe", json={"host": "127.0.0.1"})).problem == (404, "NOT_FOUND")


async def test_a_viewer_gets_a_trend_and_an_inputs_schema_without_its_secrets(serve):
    site = await serve({"workflows/typed.yaml": "input: {default: hunter2-hunter2}\nsteps: [set: 1]"})
    await site.client.operations.set_secret("pass", "hunter2-hunter2")
    await site.client.run("pay", {"amount": -1})
    token = await site.token_of("viewer")
    schema = (await site.get(f"{PROJECT}/workflows/typed/input", token=token)).json["schema"]
    assert "hunter2" not in schema["default"]
    periods = (await site.get(f"{PROJECT}/workflows/pay/trend", token=token)).json["periods"]
    assert [each["failed"] for each in periods] == [0] * 23 + [1]
