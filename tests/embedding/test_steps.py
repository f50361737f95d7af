"""What surrounds a step inside an application: `lifespan`, `around_step`, threads and context variables."""

import asyncio
import contextlib
import contextvars
import subprocess
import sys
import threading

import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider

from mendflow import Engine, context
from mendflow.engine.definitions.checking import check_project
from mendflow.secrets import Vault

WORK = "steps: [{id: work, action: 'app:work', retry: 1}]"


def manager(name, kind, enter, leave):
    def sync():
        enter()
        try:
            yield
        except Exception as error:
            leave(error)  # swallowed, which must not hide it
        else:
            leave(None)

    async def of_async():
        with contextlib.contextmanager(sync)():
            yield

    made = contextlib.contextmanager(sync) if kind == "sync" else contextlib.asynccontextmanager(of_async)
    made.__name__ = name
    return made


def step(kind, body):
    async def of_async():
        return body()

    made = of_async if kind == "async" else lambda: body()
    made.__name__ = "work"
    return made


@pytest.mark.parametrize("kind", ["sync", "async"])
async def test_the_lifespan_is_entered_once_and_only_to_run_steps(app, kind):
    seen = []
    app.has(manager("resources", kind, lambda: seen.append("enter"), lambda _: seen.append("leave")))
    app.has(step("sync", lambda: seen.append("step")))
    folder = app.write("lifespan: app:resources", main=WORK)
    async with Engine(folder, background=False) as engine:
        await engine.runs()
        assert seen == []
        await asyncio.gather(engine.run("main"), engine.run("main"))
    assert seen == ["enter", "step", "step", "leave"]


async def test_a_lifespan_that_fails_holds_up_python_steps_only_and_is_tried_again(app):
    problems = [ConnectionError("no database")] * 9

    def enter():
        if problems:
            raise problems.pop()

    app.has(manager("resources", "async", enter, lambda _: None))
    app.has(step("sync", lambda: "done"))
    folder = app.write("lifespan: app:resources", main=WORK, alert="steps: [{action: log, with: {message: hi}}]")
    async with Engine(folder) as engine:
        held = await engine.start("main")
        assert (await engine.run("alert")).status == "completed"
        await engine.idle()
        assert [each.attempts for each in (await engine.show(held.id)).steps if each.attempts] == []
        problems.clear()
        await engine.drain()
        assert (await engine.wait(held.id)).output == "done"


async def test_the_lifespans_module_comes_first_in_a_check_and_in_an_isolated_step(app):
    boot = "import contextlib, os\nos.environ['BOOTED'] = 'yes'\nstate = []\n"
    for name in ("resources", "scope"):
        boot += f"@contextlib.contextmanager\ndef {name}():\n    state.append('{name}')\n    yield\n"
    (app.folder / "first_boot.py").write_text(boot)
    (app.folder / "first_steps.py").write_text(
        "import os\nos.environ.pop('BOOTED')\nimport first_boot\ndef work():\n    return first_boot.state\n"
    )
    main = "steps: [{action: 'first_steps:work', isolate: true}]"
    folder = app.write("lifespan: first_boot:resources\naround_step: first_boot:scope", main=main)
    async with Engine(folder) as engine:
        assert (await engine.run("main")).output == ["resources", "scope"]


async def test_a_step_can_be_mended_beside_a_lifespan(app):
    app.has(manager("resources", "sync", lambda: None, lambda _: None))
    (steps := app.folder / "mended_steps.py").write_text("def work():\n    return 1 / 0\n")
    async with Engine(app.write("lifespan: app:resources", main=WORK.replace("app:", "mended_steps:"))) as engine:
        failed = await engine.run("main")
        await engine.reload()
        steps.write_text("def work():\n    return 'mended'\n")
        assert (await engine.redrive(failed.incidents[0].id)).output == "mended"


def test_check_names_a_hook_that_is_missing(app):
    (error,) = check_project(app.write("around_step: app:scope"), Vault(None)).errors
    assert (error.file, error.line, "has no function 'scope'" in error.message) == ("mendflow.yaml", 2, True)


@pytest.mark.parametrize("of_step", ["sync", "async"])
@pytest.mark.parametrize("kind", ["sync", "async"])
async def test_around_step_sees_each_attempt_and_its_own_exception(app, kind, of_step):
    seen, threads, outcomes = [], [], ["done", KeyError("sku")]

    def body():
        threads.append(threading.get_ident())
        if isinstance(outcome := outcomes.pop(), Exception):
            raise outcome
        return outcome

    app.has(manager("scope", kind, lambda: threads.append(threading.get_ident()), lambda e: seen.append(type(e))))
    app.has(step(of_step, body))
    async with Engine(app.write("around_step: app:scope", main=WORK)) as engine:
        failed, done = await engine.run("main"), await engine.run("main")
    assert (failed.error.type, done.output, seen) == ("KeyError", "done", [KeyError, type(None)])
    assert (threads[0] == threads[1]) == ((kind, of_step) != ("async", "sync"))


async def test_a_step_is_not_repeated_when_around_step_fails_after_it(app):
    calls = []
    app.has(manager("scope", "sync", lambda: None, lambda _: 1 / 0))
    app.has(step("sync", lambda: calls.append(1)))
    async with Engine(app.write("around_step: app:scope", main=WORK.replace("retry: 1", "retry: 3"))) as engine:
        run = await engine.run("main")
    assert (run.error.type, run.error.outcome_unknown, calls) == ("ZeroDivisionError", True, [1])


async def test_steps_over_the_limit_of_threads_wait_unmarked(app):
    entered, go = threading.Semaphore(0), threading.Event()
    app.has(step("sync", lambda: entered.release() or go.wait()))
    folder = app.write("limits: {threads: 2}", main=WORK)
    async with Engine(folder, grace=0) as engine:
        started = [await engine.start("main") for _ in range(5)]
        for _ in range(2):
            await asyncio.to_thread(entered.acquire)
    assert not entered.acquire(blocking=False)
    go.set()
    async with Engine(folder) as engine:
        statuses = [(await engine.wait(run.id)).status for run in started]
    assert statuses == ["failed"] * 2 + ["completed"] * 3  # only those in flight were left in doubt


async def test_runs_of_endless_quick_steps_leave_another_run_its_turn_with_the_threads(app):
    served, stop = [], threading.Event()

    @app.has
    def spin():
        served.append(context().run_id)
        return stop.is_set()

    app.has(step("sync", stop.set))
    spinning = "steps: [{repeat: [{id: spin, action: 'app:spin'}], until: spin, max: 100000}]"
    async with Engine(app.write("limits: {threads: 1}", main=WORK, spinning=spinning)) as engine:
        others = asyncio.gather(engine.run("spinning"), engine.run("spinning"))
        while len(set(served)) < 2:
            await asyncio.sleep(0.01)
        runs = [await engine.run("main"), *await others]
    assert [run.status for run in runs] == ["completed"] * 3 and len(served) < 100_000


async def test_a_thread_that_outlived_its_timeout_does_not_count(app):
    go, waits = threading.Event(), [False, True]
    app.has(step("sync", lambda: waits.pop() and go.wait()))
    folder = app.write("limits: {threads: 1}", slow=WORK.replace("retry: 1", "retry: 1, timeout: 0.3s"), main=WORK)
    async with Engine(folder) as engine:
        assert (await engine.run("slow")).error.type == "TimeoutError"
        assert (await engine.run("main")).status == "completed"
        go.set()


async def test_verify_waits_for_a_thread_that_an_async_step_started(app):
    go, charges = threading.Event(), []

    @app.has
    async def charge():
        await asyncio.to_thread(lambda: go.wait() and charges.append("charge"))

    @app.has
    async def find():
        return list(charges)

    main = """steps: [{action: 'app:charge', timeout: 0.3s, retry: 1,
                       verify: {after: 0s, steps: [{action: 'app:find'}]}}]"""
    async with Engine(app.write(main=main)) as engine:
        running = asyncio.ensure_future(engine.run("main"))
        try:
            while not (engine.core.late_results or running.done()):
                await asyncio.sleep(0.01)
        finally:
            go.set()
        assert (await running).output == ["charge"]


@pytest.mark.parametrize("kind", ["sync", "async"])
async def test_a_step_has_its_starters_trace_and_no_other_variable(app, kind):
    user = contextvars.ContextVar("user", default=None)
    app.has(step(kind, lambda: [user.get(), str(trace.get_current_span().get_span_context().trace_id)]))
    folder = app.write(main=WORK, outer="steps: [{call: main}]")
    user.set("ada")
    with TracerProvider().get_tracer("app").start_as_current_span("request") as span:
        async with Engine(folder, background=False) as engine:
            at_once, queued = await engine.run("main"), await engine.start("outer", detach=True)
    async with Engine(folder) as engine:
        later, untraced = await engine.wait(queued.id), await engine.run("main")
    assert at_once.output == later.output == [None, str(span.get_span_context().trace_id)]
    assert untraced.output == [None, "0"]


async def test_each_incident_is_logged_with_secrets_masked(app, caplog, monkeypatch):
    monkeypatch.setenv("MENDFLOW_SECRET_CARD", "4242-4242-4242")
    async with Engine(app.write(main="steps: [{id: pay, fail: 'declined 4242-4242-4242'}]")) as engine:
        run = await engine.run("main")
    (record,) = [each for each in caplog.records if each.name == "mendflow.incidents"]
    assert (record.levelname, record.run, record.incident) == ("ERROR", run.id, run.incidents[0].id)
    assert "main at pay" in record.message and "declined" in record.message and "4242" not in record.message


def test_the_incidents_of_a_drill_are_not_logged(app):
    folder = app.write(main="steps: [{action: http, with: {method: POST, url: 'https://shop.example/pay'}}]")
    done = subprocess.run([sys.executable, "-m", "mendflow", "drill", "main"], cwd=folder, capture_output=True)
    assert (b"main fails" in done.stdout, done.stderr) == (True, b"")
