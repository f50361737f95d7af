"""Rules that need a socket or a child process, and so the real clock."""

import os

import psutil
import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer
from support.lab import chain, handled

RISKY = """
import os, signal, time
from pathlib import Path

import mendflow

CALLS = Path(__file__).with_name("calls")


def die(times):
    context = mendflow.context()
    with CALLS.open("a") as calls:
        print(context.attempt, context.idempotency_key, file=calls)
    if len(CALLS.read_text().splitlines()) <= times:
        os.kill(os.getpid(), signal.SIGKILL)
    return os.getpid()


def hang():
    mendflow.context().heartbeat(os.getpid())
    time.sleep(600)


def stumble():
    raise ValueError("no price") from KeyError("price")
"""


async def run_of(lab):
    async with lab.engine() as engine:
        return await engine.show((await engine.run("main")).id)


@pytest.fixture
async def service():
    """Answers with the status that the path names."""

    async def answer(request):
        server.keys.append(request.headers.get("Idempotency-Key"))
        if request.path == "/hang-up":
            request.transport.close()
            return web.Response()
        return web.json_response({"why": "no"}, status=int(request.path[1:]), headers={"X-Trace": "7"})

    async with RawTestServer(answer) as server:
        server.keys = []
        yield server


def request(service, path, method="GET", **keys):
    return {"action": "http", "with": {"method": method, "url": str(service.make_url(f"/{path}"))}, **keys}


@pytest.mark.parametrize(
    ("status", "type", "retryable", "unknown"),
    [
        (400, "DataError", False, False),
        (401, "InvalidAccessTokenError", False, False),
        (403, "InvalidAccessTokenError", False, False),
        (408, "ConnectionError", True, False),
        (409, "DuplicateDataError", False, False),
        (429, "RateLimitError", True, False),
        (500, "ServiceError", True, True),
        (501, "ServiceError", True, False),
        (502, "ConnectionError", True, True),
        (503, "ConnectionError", True, False),
        (504, "ConnectionError", True, True),
    ],
)
async def test_a_status_decides_whether_a_post_is_retried_or_in_doubt(make, service, status, type, retryable, unknown):
    run = await run_of(make([request(service, status, "POST", retry={"attempts": 2, "delay": 0})]))
    error = run.error
    assert (error.type, error.retryable, error.outcome_unknown) == (type, retryable, unknown)
    assert str(status) in error.message
    details = error.details
    assert (details["status"], details["body"], details["headers"]["x-trace"]) == (status, {"why": "no"}, "7")
    assert run.incidents[0].in_doubt == (["http"] if unknown else [])
    assert service.keys == [service.keys[0]] * (2 if retryable and not unknown else 1)
    assert service.keys[0] is not None


@pytest.mark.parametrize("path", [502, "hang-up"])
@pytest.mark.parametrize(
    ("method", "keys", "attempts"),
    [("PUT", {}, 2), ("PATCH", {}, 1), ("PATCH", {"idempotent": True}, 2), ("PUT", {"idempotent": False}, 1)],
)
async def test_only_an_idempotent_request_is_repeated_when_its_fate_is_unknown(
    make, service, path, method, keys, attempts
):
    run = await run_of(make([request(service, path, method, retry={"attempts": 2, "delay": 0}, **keys)]))
    assert (run.error.type, run.error.attempts, len(service.keys)) == ("ConnectionError", attempts, attempts)
    assert run.incidents[0].in_doubt == (["http"] if attempts == 1 else [])


async def test_an_attempt_that_queues_too_long_is_never_sent_retried_or_in_doubt(make, service):
    held = request(service, 200, "POST", id="held", timeout={"queue": "50ms"}, retry={"errors": "TimeoutError"})
    first = request(service, 200, undo=[{"set": 1}])
    hosts = {service.host: {"rate": "1/h"}}
    run = await run_of(make({"on_failure": "rollback", "steps": [first, held]}, project={"hosts": hosts}))
    error = run.error
    assert (error.step, error.kind, error.details["timeout_type"]) == ("held", "timeout", "schedule_to_start")
    assert (error.retryable, error.outcome_unknown, len(service.keys)) == (False, False, 1)
    assert run.steps[0].status == "undone"


async def test_the_time_in_the_queue_is_not_the_attempts(make, service):
    steps = [request(service, 200), request(service, 200, id="held", timeout={"queue": "1m", "attempt": "900ms"})]
    run = await run_of(make(steps, project={"hosts": {service.host: {"rate": "1/s"}}}))
    assert (run.status, len(service.keys)) == ("completed", 2)


def isolated(make, function, **keys):
    lab = make([{"action": f"risky:{function}", "isolate": True, **keys}])
    (lab.folder / "risky.py").write_text(RISKY)
    return lab


@pytest.mark.parametrize(
    ("idempotent", "deaths", "calls", "error"),
    [(False, 1, 1, ["CrashError"]), (True, 2, 3, []), (True, 9, 3, ["CrashError"])],
)
async def test_the_death_of_an_isolated_action_is_a_crash(make, idempotent, deaths, calls, error):
    lab = isolated(make, "die", idempotent=idempotent, retry=5, **{"with": {"times": deaths}})
    run = await run_of(lab)
    made = (lab.folder / "calls").read_text().splitlines()
    assert made == [made[0]] * calls  # as the same attempt, with the same key
    assert chain(run.error) == error
    assert run.output != os.getpid()
    assert [path for incident in run.incidents for path in incident.in_doubt] == ([] if idempotent else ["die"])


async def test_a_timeout_kills_an_isolated_action(make):
    run = await run_of(isolated(make, "hang", timeout={"heartbeat": "1s"}))
    assert (run.error.details["timeout_type"], run.incidents[0].in_doubt) == ("heartbeat", ["hang"])
    pid = run.error.details["last_heartbeat"]
    assert not psutil.pid_exists(pid) or psutil.Process(pid).status() == psutil.STATUS_ZOMBIE


async def test_starting_an_isolated_actions_process_does_not_count_against_its_timeout(make):
    lab = make([{"action": "slow:quick", "isolate": True, "timeout": "1s"}])
    slow_to_import = f"import os, time\ntime.sleep(1.2 * (os.getpid() != {os.getpid()}))\ndef quick(): return 1"
    (lab.folder / "slow.py").write_text(slow_to_import)
    assert (await run_of(lab)).output == 1


async def test_an_isolated_actions_exception_is_matched_by_its_causes_base_class(make):
    run = await run_of(isolated(make, "stumble", on_error={"errors": "LookupError", "then": "resume"}))
    assert (handled(run), chain(run.errors[0])) == ([("stumble", "resume")], ["ValueError", "KeyError"])
    assert "risky.py" in run.errors[0].stack


PAGES = """
import mendflow

async def export():
    context = mendflow.context()
    progress = context.last_heartbeat or {"pages": []}
    while len(progress["pages"]) < 2:
        progress["pages"].append(context.attempt)
        if len(progress["pages"]) == 2 and context.attempt < 3:
            raise ValueError("The second page failed")
        context.heartbeat(progress)
    return progress["pages"]
"""


async def test_changing_the_last_heartbeat_reports_no_progress(make):
    lab = make([{"action": "pages:export", "retry": {"attempts": 3, "delay": 0}}])
    (lab.folder / "pages.py").write_text(PAGES)
    assert (await run_of(lab)).output == [1, 3]
