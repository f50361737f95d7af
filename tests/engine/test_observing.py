import asyncio
import contextlib

import pytest
from engine.support import START, metric, step, virtual
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from prometheus_client import generate_latest

from mendflow import Refused
from mendflow.base.values import encode
from mendflow.engine.datastore import tables as datastore
from mendflow.engine.observability import feed
from mendflow.store.queries import changes, tables

NAMED = f"steps: [{step('{{ input }}')}]"


async def test_events_tell_of_another_engines_work_and_nothing_is_logged_before_somebody_listens(shop):
    shop.write(main=NAMED)
    async with shop.engine() as worker, shop.engine(background=False) as viewer:
        await worker.run("main", "a")
        assert await viewer.core.store.read(changes.last) == 0
        async with contextlib.aclosing(viewer.operations.events()) as events, asyncio.timeout(10):
            assert (await anext(events)).type == "sync"
            run = await worker.run("main", "fail")
            heard = [await anext(events) for _ in range(3)]
    expected = [(run.id, "running"), (run.incidents[0].id, "open"), (run.id, "failed")]
    assert [(event.id, event.status) for event in heard] == expected


@virtual
async def test_a_slow_reader_is_told_to_read_anew_instead_of_being_queued_for(lab, monkeypatch):
    monkeypatch.setattr(feed, "MOST_UNREAD", 10)
    lab.write(main=NAMED)
    async with lab.engine() as engine:
        events = engine.operations.events()
        await anext(events)
        last = [await engine.run("main", "a") for _ in range(30)][-1]
        await asyncio.sleep(5)
    heard = [event async for event in events]
    assert (heard[0].type, heard[-1].id, len(heard) <= 10) == ("sync", last.id, True)


async def test_a_response_is_given_while_the_run_goes_on_and_again_later(shop):
    respond = "{action: respond, with: {status: 201, body: '{{ input }}'}}"
    shop.write(
        main="{triggers: [{webhook: {path: a}}], steps: [{call: child, with: '{{ request.query }}'}, {wait_for: go}]}",
        child=f"steps: [{respond}]",
        mute=NAMED,
    )
    async with shop.engine() as engine:
        run = await engine.start("main", request={"headers": {}, "query": {"n": "1"}})
        for _ in range(2):
            assert (await engine.operations.response(run.id)).to_json() == {
                "status": 201,
                "headers": {},
                "body": {"n": "1"},
            }
        assert await engine.operations.response((await engine.start("mute", "a")).id) is None


async def test_metrics_count_what_came_of_failures_and_time_steps(shop):
    alert = "{triggers: [{error: {watch: [main], throttle: 1h}}], steps: [{set: 1}]}"
    shop.write(main=NAMED, alone=NAMED, alert=alert)
    async with shop.engine() as engine:
        await engine.operations.keep_time()
        for workflow in ("main", "main", "main", "alone"):
            await engine.run(workflow, "fail")
        text = generate_latest(await engine.operations.metrics()).decode()
        assert await metric(engine, "step_duration_seconds_count") == 4
    for outcome, count in {"dispatched": 1, "throttled": 2, "skipped_no_config": 1, "skipped_unsupported": 0}.items():
        assert f'mendflow_error_workflow_dispatch_total{{outcome="{outcome}"}} {count}.0' in text
    assert 'mendflow_open_incidents{kind="failed"} 4.0' in text


async def test_a_run_its_child_and_their_attempts_are_one_trace(local, inbox, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", inbox.url)
    local.write(main="steps: [{call: child}]", child="steps: [{action: log, with: {message: hi, level: loud}}]")
    async with local.engine() as engine:
        await engine.run("main")
    sent = [ExportTraceServiceRequest.FromString(body).resource_spans[0].scope_spans[0] for *_, body in inbox]
    attempt, child, main = (span for scope in sent for span in scope.spans)
    assert (attempt.name, attempt.status.message, child.name, main.name) == ("log", "DataError", "child", "main")
    assert (attempt.parent_span_id, child.parent_span_id, attempt.trace_id) == (
        child.span_id,
        main.span_id,
        main.trace_id,
    )


async def test_every_filter_pages_through_the_same_runs_and_incidents_as_a_plain_search(shop):
    shop.write(a=NAMED, b=NAMED)
    async with shop.engine() as engine:
        made = [await engine.run("ab"[n % 2], "fail" if n % 3 else "ok", dev=n % 5 == 0) for n in range(24)]
        await engine.dismiss(made[1].incidents[0].id)
        middle = (made[9].started_at.timestamp() + made[10].started_at.timestamp()) / 2

        async def paged(list, cursor, **filters):
            found = []
            while page := await list(limit=3, **{cursor: found[-1] if found else None}, **filters):
                found += [each.id for each in page]
            return found

        for filters, expected in [
            ({}, made),
            ({"since": middle}, made[10:]),
            ({"until": middle, "workflow": "a"}, made[:10:2]),
            ({"is_dev": True, "status": "completed"}, made[::15]),
        ]:
            assert await paged(engine.runs, "before", **filters) == [run.id for run in reversed(expected)]
        every = [run.incidents[0] for run in made if run.incidents]
        for filters, expected in [
            ({}, every[1:]),
            ({"all": True, "kind": "failed"}, every),
            ({"state": "dismissed"}, every[:1]),
            ({"group": every[1].group}, [run.incidents[0] for run in made[::2] if run.incidents and not run.is_dev]),
            ({"group": every[1].group, "workflow": "b"}, []),
        ]:
            assert await paged(engine.incidents, "after", **filters) == [each.id for each in expected]
        assert [(each.count, each.trend[-1]) for each in await engine.groups(trend=True)] == [
            (6, 6),
            (6, 6),
            (2, 2),
            (1, 1),
        ]
        with pytest.raises(Refused, match="no kind 'odd'"):
            await engine.incidents(kind="odd")


@virtual
async def test_a_trend_counts_the_last_day_by_hour(lab):
    lab.write(main=NAMED)
    async with lab.engine() as engine:
        for hours in (5, 21.5, 0, 0):
            await engine.run("main", "fail")
            await asyncio.sleep(hours * 3600)
        [group] = await engine.groups(trend=True)
    assert (group.count, group.first_at.timestamp(), group.trend) == (4, START, [0, 0, 1, *[0] * 20, 2])


async def test_find_gives_exactly_the_matching_records_however_they_are_stored(shop, monkeypatch):
    monkeypatch.setenv("MENDFLOW_SECRET_A", "hunter2-value")
    values = [2, 2.0, 20, "2", True, 1, 0, -0.0, 1e16, 10**16, 2.5, "a%", "A%", "a_^\\", 'é"\0', None, [2], {"n": 2}]
    shop.write(main=NAMED)
    async with shop.engine() as engine:
        core = engine.core
        rows = [{"n": value, "more": more} for value in values for more in ("", "hunter2-value")]
        await core.transact(
            lambda tx: [tables.put(tx.db, core.project, "t", f"{key:02}", tx.seal(row)) for key, row in enumerate(rows)]
        )
        for value in values:
            found = await datastore.find(core, "run", "t", {"n": value})
            same = [row for row in rows if row["n"] == value and (row["n"] is True) == (value is True)]
            assert encode([each["data"] for each in found]) == encode(same)
        assert [(each.name, each.count) for each in await engine.operations.tables()] == [("t", len(rows))]
        assert [each.data["more"] for each in await engine.operations.records("t", "00", 2)] == ["***", ""]
