"""The `nexus` action, against a scripted handler."""

import asyncio
import sys
from datetime import UTC, datetime

import pytest

from mendflow import Engine

STARTED = 201, {"token": "T1", "state": "running"}
QUICKLY = {"attempts": 2, "delay": "1ms"}


def step(peer, operation="charge", params=None, **more):
    given = {"endpoint": f"{peer.url}/api/", "service": "pay", "operation": operation, "input": {"amount": 7}}
    return {"id": operation, "action": "nexus", "with": given | (params or {}), **more}


def handler_error(code, **details):
    return {"message": "No", "metadata": {"type": "nexus.HandlerError"}, "details": {"type": code, **details}}


def operation_error(state="failed", message="Declined"):
    return {"message": message, "metadata": {"type": "nexus.OperationError"}, "details": {"state": state}}


async def begun(site, peer, steps, settings=None):
    peer.replies["charge"] = [STARTED]
    engine = await site.serve(settings, main=steps)
    return await site.waiting(await engine.start("main")), await peer.next("charge")


async def test_a_synchronous_operation_needs_no_server(site, peer):
    peer.replies["charge"] = [(200, {"id": "C1"})]
    params = {"service": "pay/v1 ü", "headers": {"X-Team": "shop"}}
    site.write(main=[step(peer, params=params, timeout={"attempt": "20s", "total": "1h"})])
    async with Engine(site.folder) as engine:
        assert (await engine.run("main")).output == {"id": "C1"}
    (start,) = peer.seen
    assert (start.path, start.query, start.json) == ("/api/pay%2Fv1%20%C3%BC/charge", {}, {"amount": 7})
    assert (start.headers["Content-Type"], start.headers["X-Team"]) == ("application/json", "shop")
    assert start.headers["Request-Timeout"] == "20000ms"
    assert 3_500_000 < int(start.headers["Operation-Timeout"].removesuffix("ms")) <= 3_600_000


async def test_which_answers_are_retried(site, peer):
    final = {400: "BAD_REQUEST", 401: "UNAUTHENTICATED", 403: "UNAUTHORIZED", 404: "NOT_FOUND", 409: "CONFLICT"}
    passing = {408: "REQUEST_TIMEOUT", 429: "RESOURCE_EXHAUSTED", 500: "INTERNAL", 503: "UNAVAILABLE"}
    table = [
        *(((status, None), 1, code) for status, code in final.items()),
        *(((status, "text"), 2, code) for status, code in passing.items()),
        ((501, None), 1, "NOT_IMPLEMENTED"),
        ((520, None), 2, "UPSTREAM_TIMEOUT"),
        ((502, None), 2, None),
        ((302, None, {"Location": "/elsewhere"}), 1, None),
        ((201, {"state": "running"}), 1, None),
        ((424, operation_error()), 1, "FAILED"),
        ((424, operation_error("canceled")), 1, "CANCELED"),
        ((424, {"message": "Stopped"}, {"Nexus-Operation-State": "canceled"}), 1, "CANCELED"),
        ((424, None), 1, "FAILED"),
        ((400, handler_error("BAD_REQUEST", retryableOverride=True)), 2, "BAD_REQUEST"),
        ((500, handler_error("INTERNAL", retryableOverride=False)), 1, "INTERNAL"),
        ((500, handler_error("NOT_FOUND")), 1, "NOT_FOUND"),
        ((400, handler_error("NEW_KIND")), 2, "NEW_KIND"),
        ((503, None, {"Nexus-Request-Retryable": "false"}), 1, "UNAVAILABLE"),
    ]
    site.write(main=[step(peer, params={"endpoint": peer.url + "/{{ input.row }}"}, retry=QUICKLY)])
    async with Engine(site.folder) as engine:
        for row, (reply, attempts, code) in enumerate(table):
            peer.replies["charge"], peer.seen = [reply], []
            error = (await engine.run("main", {"row": row})).error
            assert (error.type, error.kind) == ("NexusOperationError", "nexus_operation"), reply
            assert (len(peer.seen), error.details["nexus_error_code"]) == (attempts, code), reply
            assert len({each.headers["Nexus-Request-Id"] for each in peer.seen}) == 1


async def test_the_run_shows_an_operation_that_backs_off(site, peer):
    peer.replies["charge"] = [(429, handler_error("RESOURCE_EXHAUSTED"), {"Retry-After": "600"})]
    engine = await site.serve(main=[step(peer)])
    (pending,) = (await site.waiting(await engine.start("main"), "BackingOff")).pending
    assert (pending.path, pending.attempt) == ("charge", 2)
    assert 500 < (pending.next_attempt_schedule_time - datetime.now(UTC)).total_seconds() <= 600
    assert pending.last_attempt_failure.details["nexus_error_code"] == "RESOURCE_EXHAUSTED"


async def test_an_asynchronous_operation_waits_outside_memory_and_holds_no_slot(site, peer):
    run, start = await begun(site, peer, [step(peer)], {"limits": {"concurrency": 1}})
    assert run.pending[0].operation_token == "T1"
    assert site.engine.core.dispatcher.holding(run.id) is None
    await site.waiting(await site.engine.start("main"))
    answer = await peer.complete(start, "succeeded", {"id": "C1"})
    assert (answer.status, answer.body) == (200, b"")
    assert (await peer.complete(start, "failed", operation_error())).status == 200  # too late to count
    run = await site.engine.wait(run.id)
    assert (run.output, run.pending, len(run.steps[0].attempts)) == ({"id": "C1"}, [], 1)


async def test_a_failure_names_the_operation_and_has_the_cause(site, peer):
    run, start = await begun(site, peer, [step(peer)])
    await peer.complete(start, "failed", operation_error())
    error = (await site.engine.wait(run.id)).error
    assert (error.type, error.retryable, error.cause.message) == ("NexusOperationError", False, "Declined")
    assert error.details == {
        "endpoint": f"{peer.url}/api",
        "service": "pay",
        "operation": "charge",
        "operation_token": "T1",
        "scheduled_event_id": start.headers["Nexus-Request-Id"],
        "nexus_error_code": "FAILED",
    }


@pytest.mark.parametrize("then", [STARTED, (503, None)])
async def test_a_callback_may_come_before_the_201(site, peer, then):
    async def early(start):
        assert (await peer.complete(start, "succeeded", "early")).status == 200
        return then

    peer.replies["charge"] = [early, STARTED]
    engine = await site.serve(main=[step(peer, retry=QUICKLY)])
    assert (await engine.run("main")).output == "early"


async def test_only_the_url_that_was_given_out_completes_an_operation(site, peer):
    run, start = await begun(site, peer, [step(peer)])
    await site.waiting(await site.engine.start("main"))
    address, _, signature = start.query["callback"].partition("?")
    of_another = (await peer.next("charge")).query["callback"].partition("?")[2]
    for query in ("", signature[:-1], of_another, "signature=ü"):
        assert (await peer.post(f"{address}?{query}", 1, {"Nexus-Operation-State": "succeeded"})).status == 401
    assert (await peer.complete(start, "running", 1)).status == 400
    await peer.complete(start, "succeeded", 2, token=None)
    assert (await site.engine.wait(run.id)).output == 2


async def test_a_result_over_the_limit_fails_the_step(site, peer):
    run, start = await begun(site, peer, [step(peer)], {"limits": {"payload": "5KB"}})
    await peer.complete(start, "succeeded", "x" * 6000)
    assert (await site.engine.wait(run.id)).error.cause.type == "PayloadTooLargeError"


async def test_each_item_gets_its_own_result(site, peer):
    peer.replies["charge"] = [STARTED]
    loop = {"for_each": [1, 2, 3], "concurrency": 3, "steps": [step(peer, params={"input": "{{ item }}"})]}
    run = await (await site.serve(main=[loop])).start("main")
    for start in reversed([await peer.next("charge") for _ in range(3)]):
        await peer.complete(start, "succeeded", start.json * 10)
    assert (await site.engine.wait(run.id)).output == [10, 20, 30]


@pytest.mark.parametrize("store", ["sqlite", "postgres"])
async def test_an_operation_outlives_the_killed_process_that_started_it(site, peer, store, request, monkeypatch):
    if store == "postgres":
        monkeypatch.setenv("MENDFLOW_STORE", request.getfixturevalue("postgres_url"))
    peer.replies |= {"charge": [STARTED], "busy": [lambda _: asyncio.Event().wait(), (200, None)]}
    busy = {"action": "http", "with": {"url": f"{peer.url}/busy"}}  # keeps the run in that process
    site.write({"public_url": site.url}, main=[{"parallel": [step(peer), busy]}])
    command = (sys.executable, "-m", "mendflow", "run", "main", "--project", site.folder)
    process = await asyncio.create_subprocess_exec(*command, stdout=asyncio.subprocess.DEVNULL)
    try:
        start = await peer.next("charge")
        async with Engine(site.folder, background=False) as looking, asyncio.timeout(30):
            (run,) = await looking.runs()
            while not (await looking.show(run.id)).pending:
                await asyncio.sleep(0.01)
    finally:
        process.kill()
        await process.wait()
    engine = await site.serve()
    await peer.complete(start, "succeeded", "done")
    assert (await engine.wait(run.id)).output[0] == "done"
    assert sum(each.path.endswith("charge") for each in peer.seen) == 1


async def test_the_attempt_timeout_covers_only_the_start_and_total_covers_all(site, peer):
    peer.replies["charge"] = [STARTED]
    engine = await site.serve(main=[step(peer, timeout={"attempt": "1s", "total": "2s"})])
    error = (await engine.run("main")).error
    assert (error.type, error.details["timeout_type"]) == ("TimeoutError", "schedule_to_close")
    assert (error.cause.type, error.cause.details["operation_token"]) == ("NexusOperationError", "T1")
    assert error.outcome_unknown
    assert (await peer.next("cancel")).headers["Nexus-Operation-Token"] == "T1"


async def test_cancelling_the_run_cancels_the_operation_until_that_is_taken(site, peer):
    run, _ = await begun(site, peer, [step(peer, params={"headers": {"Authorization": "Bearer k"}})])
    peer.replies["cancel"] = [(503, None), (202, None)]
    await site.engine.cancel(run.id)
    assert (await site.engine.wait(run.id)).status == "cancelled"
    for _ in range(2):
        cancel = await peer.next("cancel")
        assert (cancel.path, cancel.headers["Authorization"]) == ("/api/pay/charge/cancel", "Bearer k")


async def test_a_cancel_during_the_start_request_still_reaches_the_operation(site, peer):
    async def slowly(_):
        await site.engine.cancel((await site.engine.runs())[0].id)
        await asyncio.sleep(0.05)
        return STARTED

    peer.replies["charge"] = [slowly]
    assert (await (await site.serve(main=[step(peer)])).run("main")).status == "cancelled"
    assert (await peer.next("cancel")).headers["Nexus-Operation-Token"] == "T1"


@pytest.mark.parametrize(("state", "status"), [("succeeded", "undone"), ("canceled", "cancelled")])
async def test_an_operation_with_an_undo_is_awaited_after_its_cancel(site, peer, state, status):
    undo = [step(peer, "refund", {"input": "{{ charge }}"})]
    run, start = await begun(site, peer, [step(peer, undo=undo)])
    await site.engine.cancel(run.id)
    await peer.next("cancel")
    await site.waiting(run, "CancelRequested")
    await peer.complete(start, state, "C1")
    run = await site.engine.wait(run.id)
    assert (run.status, run.steps[0].status, run.errors) == ("cancelled", status, [])
    assert [each.json for each in peer.seen if each.path.endswith("refund")] == ["C1"] * (state == "succeeded")
    assert sum(each.path.endswith("cancel") for each in peer.seen) == 1


async def test_a_redrive_does_not_wait_for_an_operation_that_has_failed_already(site, peer):
    run, first = await begun(site, peer, [step(peer)])
    await peer.complete(first, "failed", operation_error())
    incident = (await site.engine.wait(run.id)).incidents[0].id
    assert "before this attempt" in (await site.engine.redrive(incident)).error.message

    peer.replies["charge"] = [(201, {"token": "T2", "state": "running"})]  # this time the handler starts anew
    run = await site.waiting(await site.engine.redrive(incident, wait=False))
    await peer.complete(first, "failed", operation_error())  # delivered twice
    await peer.complete(first, "succeeded", "second", token="T2")
    assert (await site.engine.wait(run.id)).output == "second"
    assert len({(each.headers["Nexus-Request-Id"], each.query["callback"]) for each in peer.seen}) == 1


@pytest.mark.parametrize("state", ["succeeded", "canceled"])
async def test_a_redrive_takes_a_late_result_and_starts_a_canceled_operation_anew(site, peer, state):
    gate = {"group": [{"wait_for": "go"}, {"id": "check", "fail": "Not now"}]}
    run, first = await begun(site, peer, [{"parallel": [step(peer), gate]}])
    await site.engine.signal(run.id, "go")
    incident = (await site.engine.wait(run.id)).incidents[0].id
    await peer.next("cancel")
    await peer.complete(first, state, "late")
    run = await site.engine.redrive(incident, output=None, wait=False)
    second = await peer.next("charge")
    assert (second.headers["Nexus-Request-Id"] == first.headers["Nexus-Request-Id"]) == (state == "succeeded")
    if state == "canceled":
        assert (await peer.complete(first, state, "again")).status == 404
        await peer.complete(second, "succeeded", "anew")
    assert (await site.engine.wait(run.id)).output[0] == ("late" if state == "succeeded" else "anew")


async def test_without_an_address_an_asynchronous_operation_is_canceled_and_the_error_says_why(site, peer):
    peer.replies["charge"] = [STARTED]
    site.write(main=[step(peer)])
    async with Engine(site.folder) as engine:
        run = await engine.run("main")
    assert "public_url" in run.error.message
    first, _ = await peer.next("charge"), await peer.next("cancel")
    engine = await site.serve()
    run = await site.waiting(await engine.redrive(run.incidents[0].id, wait=False))
    assert (await peer.next("charge")).headers["Nexus-Request-Id"] != first.headers["Nexus-Request-Id"]


async def test_a_process_without_an_address_also_starts_a_canceled_operation_anew(site, peer):
    peer.replies["charge"] = [STARTED, STARTED, (200, "at once")]
    site.write(main=[step(peer)])
    async with Engine(site.folder) as engine:
        (incident,) = (await engine.run("main")).incidents
        assert (await engine.redrive(incident.id)).error.message.endswith("a redrive then starts it anew")
        assert (await engine.redrive(incident.id)).output == "at once"
    assert len({each.headers["Nexus-Request-Id"] for each in peer.seen if each.path.endswith("charge")}) == 3


async def test_each_endpoint_has_a_breaker(site, peer):
    peer.replies["charge"] = [(503, None)]
    retry = {"attempts": 99, "delay": "1ms"}
    engine = await site.serve(
        main=[step(peer, retry=retry)], other=[step(peer, "ship", {"endpoint": f"{peer.url}/other"})]
    )
    await site.waiting(await engine.start("main"), "BackingOff")
    assert len(peer.seen) == 5
    assert [(each.host, each.state) for each in await engine.operations.breakers()] == [
        (f"nexus {peer.url}/api", "open")
    ]
    assert (await engine.run("other")).status == "completed"


async def test_names_from_data_cannot_lead_to_another_address(site, peer):
    site.write(main=[step(peer, params={"service": "{{ input.name }}"})])
    async with Engine(site.folder) as engine:
        for name in ("..", ""):
            assert (await engine.run("main", {"name": name})).error.type == "DataError"
        await engine.run("main", {"name": "../x?y#z"})
    assert [each.path for each in peer.seen] == ["/api/..%2Fx%3Fy%23z/charge"]
