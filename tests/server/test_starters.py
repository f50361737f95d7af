"""Who started a run, and the run behind a key."""

from mendflow import Client

PROJECT = "/api/v1/projects/shop"
FILES = {
    "workflows/hook.yaml": "triggers: [{webhook: {path: hook}}]\nsteps: [{call: echo}]",
    "workflows/quiet.yaml": "debounce: {key: '{{ input.id }}', period: 1h}\nsteps: [set: 1]",
    "workflows/hidden.yaml": "confidential: true\nsteps: [set: 1]",
}


async def test_a_run_names_who_started_it_by_hand_and_nobody_otherwise(serve):
    site = await serve(FILES)
    async with Client(site.url, await site.token_of("operator")) as operator:
        runs = [await operator.run("hook"), await operator.start("echo"), await operator.start("echo", detach=True)]
        assert [run.started_by for run in runs] == ["a-operator"] * 3
        assert (await site.client.show(runs[0].steps[0].child)).started_by is None
        first = await site.client.start("quiet", {"id": 1})
        await operator.start("quiet", {"id": 1})
        assert (first.started_by, (await site.client.show(first.id)).started_by) == ("admin", "a-operator")
    hooked = (await site.post("/hooks/shop/hook", json={})).json["id"]
    assert (await site.client.show(hooked)).started_by is None


async def test_a_key_leads_to_its_run_and_starts_none(serve):
    async def found(workflow, key):
        answer = await site.get(f"{PROJECT}/workflows/{workflow}/runs", params={"key": key})
        return [run["id"] for run in answer.json["items"]]

    site = await serve(FILES)
    for workflow in ("echo", "hidden", "quiet"):
        await site.client.start(workflow, {"id": 1})
        assert await found(workflow, "k") == []
        run = await site.client.start(workflow, {"id": 1}, key="k")
        assert await found(workflow, "k") == [run.id]
