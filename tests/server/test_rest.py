import asyncio
import contextlib
import json
import sqlite3

import pytest

from mendflow import Client, Refused

START = "/api/v1/projects/shop/workflows/{}/runs"


async def test_a_start_answers_202_or_waits_and_a_key_gives_the_first_run(site):
    key = {"idempotency-key": "k"}
    stored = await site.post(START.format("pay"), json={"amount": 5}, headers=key)
    ended = await site.post(START.format("pay") + "?wait=true", json={"amount": 6}, headers=key)
    assert (stored.status, ended.status) == (202, 200)
    assert (ended.json["id"], ended.json["output"]) == (stored.json["id"], {"charged": 5})


@pytest.mark.parametrize("body", [b'{"a": "\xc3\xa9"}', b'\xef\xbb\xbf{"a": "\xc3\xa9"}\r\n'])
async def test_a_body_as_an_editor_saves_it_is_the_same_input(site, body):
    assert (await site.post(START.format("echo") + "?wait=true", data=body)).json["output"] == {"a": "é"}


@pytest.mark.parametrize(
    ("method", "path", "body", "problem"),
    [
        ("POST", START.format("nope"), b"{}", (404, "NOT_FOUND")),
        ("POST", "/api/v1/projects/nope/workflows/pay/runs", b"{}", (404, "NOT_FOUND")),
        ("POST", START.format("echo"), b"{", (400, "INVALID_ARGUMENT")),
        ("POST", START.format("echo"), b'"\xff"', (400, "INVALID_ARGUMENT")),
        ("POST", START.format("echo"), b"[" * 100_000, (400, "INVALID_ARGUMENT")),
        ("POST", START.format("echo"), b"[" * 300 + b"]" * 300, (422, "INVALID_INPUT")),
        ("POST", START.format("typed"), b"[]", (422, "INVALID_INPUT")),
        ("POST", START.format("echo") + "?wiat=true", b"{}", (400, "INVALID_ARGUMENT")),
        ("POST", "/api/v1/projects/shop/redrives", b'{"all": true, "gruop": "a"}', (400, "INVALID_ARGUMENT")),
        ("POST", "/api/v1/projects/shop/redrives", b"{}", (400, "INVALID_ARGUMENT")),
        ("GET", "/api/v1/runs?limit=0", None, (400, "INVALID_ARGUMENT")),
        ("GET", "/api/v1/runs?workflow=%00", None, (400, "INVALID_ARGUMENT")),
        ("GET", "/api/v1/runs?status=failed&status=warning", None, (400, "INVALID_ARGUMENT")),
        ("GET", "/api/v1/runs/%00", None, (404, "NOT_FOUND")),
        ("DELETE", "/api/v1/runs", None, (405, "METHOD_NOT_ALLOWED")),
    ],
    ids=lambda value: str(value)[-24:],
)
async def test_a_bad_request_gets_a_problem_and_starts_nothing(serve, method, path, body, problem):
    site = await serve({"workflows/typed.yaml": "input: {type: object}\nsteps: [set: 1]"})
    assert (await site.ask(method, path, data=body)).problem == problem
    assert await site.client.runs() == []


async def test_a_gate_refuses_with_its_cause_and_when_to_come_back(serve):
    site = await serve({"mendflow.yaml": "limits: {start_rate: 1/h}"})
    await site.post(START.format("echo"))
    answer = await site.post(START.format("echo"))
    assert (*answer.problem, answer.json["cause"]) == (429, "RESOURCE_EXHAUSTED", "RPS_LIMIT")
    assert 3000 < int(answer.headers["retry-after"]) <= 3600


async def test_lists_and_ids_span_projects_page_by_page(serve, project):
    site = await serve({}, project(name="billing"))
    started = [
        (await site.post(f"/api/v1/projects/{name}/workflows/pay/runs?wait=true", json={"amount": -1})).json
        for name in ("shop", "billing", "billing", "shop", "billing")
    ]
    for path, wanted in (
        ("runs", started[::-1]),
        ("incidents", [run["incidents"][0] | {"project": run["project"]} for run in started]),
    ):
        seen, cursor = [], {}
        for _ in range(3):
            page = (await site.get(f"/api/v1/{path}", params={"limit": 2} | cursor)).json
            seen, cursor = seen + page["items"], {"cursor": page["next"]}
        assert page["next"] is None
        assert [(each["id"], each["project"]) for each in seen] == [(each["id"], each["project"]) for each in wanted]
        assert [(await site.get(f"/api/v1/{path}/{each['id']}")).json["id"] for each in wanted] == [
            each["id"] for each in wanted
        ]
    assert len((await site.get("/api/v1/runs?project=billing")).json["items"]) == 3
    assert [(group["project"], group["count"]) for group in (await site.get("/api/v1/groups")).json["items"]] == [
        ("billing", 3),
        ("shop", 2),
    ]


async def test_a_watcher_hears_of_another_project_that_lets_it(serve, project):
    watcher = "triggers: [{error: {watch: ['billing/*']}}]\nsteps: [set: '{{ input.workflow.projectId }}']"
    billing = project({"mendflow.yaml": "watchers: [shop]"}, name="billing")
    site = await serve({"workflows/watcher.yaml": watcher}, billing)
    async with contextlib.aclosing(site.server.projects.home.engine.operations.events()) as events:
        await anext(events)
        await site.post("/api/v1/projects/billing/workflows/pay/runs", json={"amount": -1})
        async with asyncio.timeout(20):
            told = await anext(events)
    assert (await site.client.wait(told.id)).output == "billing"


async def test_last_steps_shortens_a_long_loop(serve):
    site = await serve(
        {"workflows/loop.yaml": "steps: [{for_each: '{{ input }}', steps: [{action: log, with: {message: a}}]}]"}
    )
    run = await site.client.run("loop", list(range(200)))
    excerpt = await site.client.show(run.id, last_steps=10)
    assert len(excerpt.steps) < 30 and len(excerpt.steps) + excerpt.steps_left_out == len(run.steps) == 201
    assert "steps_left_out" not in (await site.client.show(run.id, last_steps=201)).to_json()


async def test_last_steps_keeps_the_item_of_an_early_problem(serve):
    inner = "{for_each: '{{ item }}', id: inner, steps: [{id: divide, set: '{{ 1 / item }}', on_error: break}]}"
    site = await serve(
        {"workflows/loop.yaml": f"steps: [{{id: outer, for_each: '{{{{ input }}}}', steps: [{inner}]}}]"}
    )
    run = await site.client.run("loop", [[1], [1, 0], *[[1]] * 50])
    paths = [step.path for step in (await site.client.show(run.id, last_steps=10)).steps]
    assert {"outer", "inner[1]", "divide[1][1]"} <= set(paths) and "divide[1][0]" not in paths


async def test_a_bulk_redrive_goes_on_without_its_caller_and_can_be_stopped(site):
    for _ in range(3):
        await site.client.run("pay", {"amount": -1})
    start, patch = "/api/v1/projects/shop/redrives", {"all": True, "with": {"amount": 1}}
    slow = (await site.post(start, json=patch | {"rate": 0.001})).json
    await site.client.incidents()
    assert [each["id"] for each in (await site.get("/api/v1/redrives")).json["items"]] == [slow["id"]]
    while not (await site.get(f"/api/v1/redrives/{slow['id']}?wait=0.02")).json["done"]:
        pass
    assert (await site.post(f"/api/v1/redrives/{slow['id']}/stop")).json["state"] == "stopped"
    assert len(await site.client.incidents()) == 2
    begun = await site.post(start, json=patch)
    ended = (await site.get(f"/api/v1/redrives/{begun.json['id']}?wait=30")).json
    assert (begun.status, ended["state"], ended["done"], ended["total"]) == (202, "done", 2, 2)
    assert [run["output"] for run in ended["runs"]] == [{"charged": 1}] * 2
    assert await site.client.incidents() == []


async def test_events_tell_of_runs_and_incidents_until_the_token_is_revoked(site):
    async with Client(site.url, await site.token_of("viewer")) as viewer, asyncio.timeout(20):
        events = viewer.operations.events()
        assert (await anext(events)).type == "sync"
        run = await site.client.run("pay", {"amount": -1})
        wanted = {("run", run.id, "failed"), ("incident", run.incidents[0].id, "open")}
        while wanted:
            event = await anext(events)
            wanted.discard((event.type, event.id, event.status))
        await site.client.revoke_token("a-viewer")
        await site.client.run("echo")
        assert [event async for event in events] == []


async def test_a_caller_who_leaves_a_wait_frees_it_and_the_run_stays(site, until):
    def waits():
        return [task for task in asyncio.all_tasks() if "run_asgi" in repr(task)]

    asking = asyncio.create_task(site.post(START.format("approve") + "?wait=true"))
    (run,) = await until(lambda: site.client.runs(status="waiting"))
    assert waits()
    asking.cancel()
    await until(lambda: not waits())
    assert (await site.client.update(run.id, "answer", "yes")).output == "yes"


async def test_health_is_public_and_empty_and_metrics_count_dispatches(serve):
    site = await serve({"mendflow.yaml": "error_workflow: alert"})
    await site.client.run("pay", {"amount": -1})
    assert (await site.get("/healthz", token=None)).json == {"status": "ok"}
    lines = (await site.get("/metrics")).body.decode().splitlines()
    (line,) = [line for line in lines if "dispatch_total{" in line and '"dispatched"' in line]
    assert line.endswith(" 1.0")


async def test_operations_work_as_on_the_engine(serve, tmp_path):
    note = "steps: [{action: datastore, with: {action: insert, table: a/b, key: '{{ input }}', data: {}}}]"
    timed = "triggers: [{schedule: {every: 1d}}]\nsteps: [set: 1]"
    site = await serve({"workflows/note.yaml": note, "workflows/timed.yaml": timed})
    operations = site.client.operations
    for key in "abc":
        await site.client.run("note", key)
    assert [(table.name, table.count) for table in await operations.tables()] == [("a/b", 3)]
    assert [record.key for record in await operations.records("a/b", after="a", limit=1)] == ["b"]
    assert [each.workflow for each in await operations.schedules()] == ["timed"]
    span = {"since": "1970-01-02T00:00:00Z", "until": "1970-01-02T01:00:01+01:00", "dry_run": True}
    assert len((await site.ask("POST", "/api/v1/projects/shop/workflows/timed/backfill", json=span)).json["slots"]) == 1
    (slot,) = await operations.backfill("timed", 86_400, 86_401)
    assert ((await site.client.wait(slot.run)).input, slot.skipped) == (
        {"scheduled_at": "1970-01-02T00:00:00.000Z"},
        None,
    )
    assert (await operations.pause("echo")).paused
    held = await site.client.start("echo", 1)
    assert held.status == "queued"
    await operations.unpause("echo")
    assert (await site.client.wait(held.id)).output == 1
    await operations.set_secret("KEY", "a-secret-value")
    assert await operations.secrets() == ["KEY"]
    assert (await site.client.run("echo", "a-secret-value")).output == "***"
    await operations.delete_secret("KEY")
    assert (await operations.secrets(), await operations.breakers()) == ([], [])
    assert (await operations.health()).ok
    assert "error" not in {each.level for each in await operations.doctor()}
    with pytest.raises(Refused, match="no channel"):
        await operations.test_notifications()
    assert (await operations.prune()).runs == 0
    copy = await operations.backup(tmp_path / "copy.db")
    with contextlib.closing(sqlite3.connect(copy.path)) as db:
        assert db.execute("SELECT count(*) FROM runs WHERE workflow = 'note'").fetchone() == (3,)
    with pytest.raises(Refused, match="exists already"):
        await operations.backup(copy.path)


async def test_a_workflow_can_be_explained_tested_drilled_and_made_to_fail(serve):
    site = await serve(
        {"tests/pay.yaml": "- {name: pays, input: {amount: 1}, mocks: {charge: {output: 1}}, expect: {output: 1}}"}
    )
    pay = "/api/v1/projects/shop/workflows/pay"
    assert [step["id"] for step in (await site.get(f"{pay}/explanation")).json["steps"]] == ["charge"]
    assert (await site.post("/api/v1/projects/shop/tests")).json["passed"] == 1
    assert {row["step"] for row in (await site.post(f"{pay}/drill")).json["rows"]} == {"charge"}
    assert await site.client.runs() == []
    run = await site.client.run("pay", {"amount": 1}, dev=True, fail="charge=ConnectionError")
    assert (run.is_dev, run.error.type) == (True, "ConnectionError")


async def test_the_description_names_every_schema_that_it_refers_to(site):
    description = (await site.get("/openapi.json")).json
    operations = [operation for path in description["paths"].values() for operation in path.values()]
    assert len({operation["operationId"] for operation in operations}) == len(operations)
    named = {part.partition('"')[0] for part in json.dumps(description).split("#/components/schemas/")[1:]}
    assert named == set(description["components"]["schemas"])
    assert [name for name in named if not name.isalpha()] == []


async def test_half_an_emoji_in_an_input_is_the_replacement_character(site):
    answer = await site.post(START.format("echo") + "?wait=true", data=b'"a\\ud83d"')
    assert answer.json["input"] == "a\ufffd"
