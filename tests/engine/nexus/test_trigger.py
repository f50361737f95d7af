"""The `nexus` trigger, with a scripted caller and with Mendflow itself."""

import os
from datetime import datetime
from email.utils import parsedate_to_datetime
from urllib.parse import urlencode

import pytest

from mendflow import Engine
from mendflow.store.database import StoreError

DECLINE = {"fail": {"type": "Declined", "message": "No funds", "details": {"card": "4111"}}, "when": "input.fail"}


def offer(operation, steps, auth="none", **more):
    trigger = {"operation": operation} | ({"auth": auth} if auth else {})
    return {"triggers": [{"nexus": trigger}], "steps": steps, **more}


@pytest.fixture
async def shop(site, peer, monkeypatch):
    monkeypatch.setenv("MENDFLOW_SECRET_OWN", "the-operations-own-token")
    echo, slow = [DECLINE, {"set": "{{ input }}"}], [{"wait_for": "go"}, DECLINE, {"set": "{{ input }}"}]
    await site.serve(
        {"hosts": {peer.url: {}}, "limits": {"payload": "50KB"}},
        echo=offer("echo", echo, input={"required": ["fail"]}),
        slow=offer("slow", slow),
        hidden=offer("hidden", slow, confidential=True),
        guarded=offer("guarded", echo, None),
        own=offer("own", echo, {"bearer": {"secret": "OWN"}}),
        unset=offer("unset", echo, {"bearer": {"secret": "UNSET"}}),
        off=offer("off", echo, enabled=False),
    )

    async def start(operation, input=None, callback=f"{peer.url}/done", **headers):
        query = urlencode({"callback": callback} if callback else {})
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        return await peer.post(f"{site.url}/nexus/shop/{operation}?{query}", input or {"fail": False}, headers)

    return start


def run_of(answer):
    assert (answer.status, answer.headers["Content-Type"], answer.json["state"]) == (201, "application/json", "running")
    return answer.json["token"].partition(".")[0]


def refusal(answer):
    assert answer.json["metadata"] == {"type": "nexus.HandlerError"}
    return answer.status, answer.json["details"]["type"], answer.json["details"]["retryableOverride"]


async def test_a_quick_run_answers_at_once_and_a_repeated_request_id_starts_no_other(shop, site, peer):
    for _ in range(2):
        answer = await shop("echo", callback=None, Nexus_Request_Id="r1")
        assert (answer.status, answer.json) == (200, {"fail": False})
        assert answer.headers["Nexus-Operation-State"] == "succeeded"
        content = {name.lower(): text for name, text in answer.headers.items() if name.lower().startswith("content-")}
        assert content == {"content-type": "application/json", "content-length": "14"}  # all that Temporal takes
    assert (await shop("echo", Nexus_Request_Id="r1")).status == 200
    await site.engine.idle()
    assert (len(await site.engine.runs()), peer.seen) == (1, [])


async def test_a_failed_run_is_a_failed_operation_without_internals(shop):
    answer = await shop("echo", {"fail": True}, None)
    assert (answer.status, answer.headers["Nexus-Operation-State"]) == (424, "failed")
    assert (answer.json["metadata"]["type"], answer.json["details"]) == ("nexus.OperationError", {"state": "failed"})
    assert answer.json["message"] == "No funds"
    assert b"Declined" in answer.body
    assert b"4111" not in answer.body


async def test_refusals_say_whether_to_try_again(shop, site, monkeypatch):
    assert refusal(await shop("echo", {"other": 1})) == (400, "BAD_REQUEST", False)
    assert refusal(await shop("echo", {"fail": "x" * 60_000})) == (400, "BAD_REQUEST", False)
    assert refusal(await shop("nothing")) == refusal(await shop("off")) == (404, "NOT_FOUND", False)
    assert refusal(await shop("unset")) == (500, "INTERNAL", True)
    for callback in ("temporal://system", "done", site.url):  # the project does not name its own address
        assert refusal(await shop("echo", callback=callback)) == (400, "BAD_REQUEST", False)
    assert await site.engine.runs() == []

    async def broken(*_, **__):
        raise StoreError("/var/lib/store.db is full")

    monkeypatch.setattr(site.engine, "start", broken)
    assert refusal(await shop("echo")) == (500, "INTERNAL", True)


async def test_a_start_past_a_limit_may_be_retried(site, peer):
    await site.serve({"limits": {"start_rate": "1/h"}}, echo=offer("echo", [{"set": 1}]))
    assert (await peer.post(f"{site.url}/nexus/shop/echo")).status == 200
    answer = await peer.post(f"{site.url}/nexus/shop/echo")
    assert refusal(answer) == (429, "RESOURCE_EXHAUSTED", True)
    assert int(answer.headers["Retry-After"]) > 1


async def test_an_operation_needs_a_token_unless_it_says_otherwise(shop, site):
    admin, own = f"Bearer {os.environ['MENDFLOW_TOKEN']}", "Bearer the-operations-own-token"
    viewer = await site.server.access.tokens("test").create_token("looker", "viewer")
    for path in ("guarded", "guarded/cancel", "own", "own/cancel"):
        assert refusal(await shop(path)) == (401, "UNAUTHENTICATED", False)
    assert refusal(await shop("guarded", Authorization=f"Bearer {viewer.token}")) == (403, "UNAUTHORIZED", False)
    assert (await shop("guarded", Authorization=own)).status == (await shop("own", Authorization=admin)).status == 401
    assert await site.engine.runs() == []
    assert (await shop("guarded", callback=None, Authorization=admin)).status == 200
    assert (await shop("own", callback=None, Authorization=own)).status == 200


@pytest.mark.parametrize("operation", ["slow", "hidden"])
async def test_a_run_that_waits_is_completed_by_one_callback(shop, site, peer, operation):
    answer, again = [await shop(operation, Nexus_Request_Id="r1", Nexus_Callback_Ticket="t-123") for _ in range(2)]
    assert again.json == answer.json
    await site.engine.signal(run_of(answer), "go")
    done = await peer.next("done")
    assert (done.json, done.headers["Content-Type"]) == ({"fail": False}, "application/json")
    assert (done.headers["Nexus-Operation-State"], done.headers["Ticket"]) == ("succeeded", "t-123")
    assert done.headers["Nexus-Operation-Token"] == answer.json["token"]
    began = parsedate_to_datetime(done.headers["Nexus-Operation-Start-Time"])
    assert began <= datetime.fromisoformat(done.headers["Nexus-Operation-Close-Time"])
    await site.engine.idle()
    assert len(peer.seen) == 1
    assert not any(b"t-123" in (site.folder / ".mendflow" / name).read_bytes() for name in ("store.db", "store.db-wal"))


async def test_a_confidential_run_gives_only_its_errors_type(shop, site, peer):
    await site.engine.signal(run_of(await shop("hidden", {"fail": True})), "go")
    body = (await peer.next("done")).body
    assert b"Declined" in body
    assert b"No funds" not in body


async def test_a_callback_is_owed_by_whichever_process_ends_the_run(shop, site, peer):
    run = run_of(await shop("slow", {"fail": True}))
    await site.stop()
    peer.replies["done"] = [(503, None), (200, None)]
    async with Engine(site.folder) as engine:
        await engine.signal(run, "go")
        await peer.next("done")
    await site.serve()
    done = await peer.next("done")
    assert (done.headers["Nexus-Operation-State"], done.json["message"]) == ("failed", "No funds")


async def test_a_callback_that_fails_holds_up_no_other_and_one_that_is_refused_opens_an_incident(shop, site, peer):
    gone = {"metadata": {"type": "nexus.HandlerError"}, "details": {"type": "NOT_FOUND"}}
    peer.replies |= {"busy": [(503, None, {"Retry-After": "600"})], "gone": [(404, gone)], "refused": [(403, None)]}
    for name in (*["busy"] * 8, "gone", "done", "refused"):
        await site.engine.signal(run := run_of(await shop("slow", callback=f"{peer.url}/{name}")), "go")
        await peer.next(name)
    await site.engine.idle()
    (incident,) = await site.engine.incidents()
    assert (incident.kind, incident.workflow) == ("stuck", "slow")
    assert f"callback of run {run}" in incident.error.message


async def test_a_cancel_needs_the_token_may_be_repeated_and_ends_as_canceled(shop, site, peer):
    answer = await shop("slow")
    token = answer.json["token"]
    assert refusal(await shop("slow/cancel")) == (400, "BAD_REQUEST", False)
    for path, given in (("slow", run_of(answer)), ("echo", token)):
        assert refusal(await shop(f"{path}/cancel", Nexus_Operation_Token=given)) == (404, "NOT_FOUND", False)
    assert (await shop("slow/cancel", Nexus_Operation_Token=token)).status == 202
    done = await peer.next("done")
    assert (done.headers["Nexus-Operation-State"], done.json["details"]) == ("canceled", {"state": "canceled"})
    assert (await peer.post(f"{site.url}/nexus/shop/slow/cancel?token={token}")).status == 202


async def test_a_large_output_reaches_the_callback(site, peer):
    engine = await site.serve(
        {"hosts": {peer.url: {}}}, big=offer("big", [{"wait_for": "go"}], output="{{ 'é' * 9000 }}")
    )
    await engine.signal(run_of(await peer.post(f"{site.url}/nexus/shop/big?callback={peer.url}/done")), "go")
    assert (await peer.next("done")).json == "é" * 9000


async def test_a_terminated_run_is_a_failed_operation(shop, site, peer):
    await site.engine.terminate(run_of(await shop("slow")))
    assert (await peer.next("done")).headers["Nexus-Operation-State"] == "failed"


async def test_mendflow_calls_itself_and_redrives_on_both_sides_repeat_nothing(site):
    given = {"endpoint": f"{site.url}/nexus", "service": "shop", "operation": "slow", "input": {"fail": True}}
    engine = await site.serve(
        slow=offer("slow", [{"wait_for": "go"}, DECLINE, {"wait_for": "finish"}]),
        main=[{"action": "nexus", "with": given}],
    )
    caller = await site.waiting(await engine.start("main"))
    (callee,) = await engine.runs(workflow="slow")
    await engine.signal(callee.id, "go")
    caller = await engine.wait(caller.id)
    assert (caller.error.cause.type, caller.error.cause.message) == ("Declined", "No funds")

    await engine.redrive((await engine.wait(callee.id)).incidents[0].id, output=None, wait=False)
    caller = await site.waiting(await engine.redrive(caller.incidents[0].id, wait=False))
    await engine.signal(callee.id, "finish", "paid")
    assert (await engine.wait(caller.id)).output == "paid"
    assert len(await engine.runs(workflow="slow")) == 2


ACTIONS = """
import mendflow

def charge():
    return "charged"

def lose_reply():
    raise mendflow.StepError("No reply came", outcome_unknown=True)
"""
CHARGE, GO = {"action": "depot_actions:charge"}, {"wait_for": "go"}
REFUND = [{"action": "log", "with": {"message": "refunded"}}]


async def calling(site, steps, **children):
    """A caller whose step has an `undo`, and the handler's run, once both are waiting."""
    (site.folder / "depot_actions.py").write_text(ACTIONS)
    given = {"endpoint": f"{site.url}/nexus", "service": "shop", "operation": "slow"}
    main = {"on_failure": "rollback", "steps": [{"action": "nexus", "with": given, "undo": REFUND}]}
    engine = await site.serve(slow=offer("slow", steps), main=main, **children)
    caller = await site.waiting(await engine.start("main"))
    return engine, caller, *await engine.runs(workflow="slow")


@pytest.mark.parametrize(
    ("first", "is_left"),
    [
        (CHARGE, True),
        ({"call": "child"}, True),
        (CHARGE | {"undo": REFUND}, False),
        ({"call": "child", "undo": REFUND}, False),
        (CHARGE | {"idempotent": True}, False),
    ],
)
async def test_a_cancel_that_leaves_the_handlers_work_standing_is_a_doubt_of_the_caller(site, first, is_left):
    engine, caller, _ = await calling(site, [first, GO], child=[CHARGE])
    await engine.cancel(caller.id)
    caller = await engine.wait(caller.id)
    assert caller.status == ("failed" if is_left else "cancelled")
    assert [each.in_doubt for each in caller.incidents] == [["nexus"]] * is_left


async def test_a_redrive_does_not_start_anew_a_cancelled_operation_whose_work_stands(site):
    engine, caller, callee = await calling(site, [CHARGE, GO])
    await engine.cancel(callee.id)
    again = await engine.redrive((await engine.wait(caller.id)).incidents[0].id)
    assert again.error.outcome_unknown and "was not undone" in again.error.message
    assert len(await engine.runs(workflow="slow")) == 1


async def test_a_doubt_of_the_handler_keeps_the_caller_from_rolling_back(site):
    engine, caller, callee = await calling(site, [GO, "depot_actions:lose_reply"])
    await engine.signal(callee.id, "go")
    (incident,) = (await engine.wait(caller.id)).incidents
    assert incident.in_doubt == ["nexus"]
    await engine.rollback(incident.id, assume="applied")
    assert (await engine.show(caller.id)).steps[0].status == "undone"
