"""What a failed call raises into a body, and what becomes of it."""

import gc
import sys

import pytest
from support.lab import UNKNOWN, do, handled, statuses

from mendflow import Refused

ODD = """
import subprocess, pydantic
class Odd(Exception):
    def __init__(self, *, status, socket):
        super().__init__(f"status {status}")
        self.status, self.socket = status, socket
class Slotted(Exception):
    __slots__ = ("status",)
    def __init__(self): self.status = 402
class Model(pydantic.BaseModel):
    n: int
@step
async def boom(how):
    if how == "os": open("/nowhere/at/all")
    if how == "process": raise subprocess.CalledProcessError(3, ["make"])
    if how == "model": Model(n="x")
    if how == "group": raise ExceptionGroup("some", [KeyError("k"), ValueError("v")])
    if how == "text": bytes([97, 255]).decode()
    if how == "slots": raise Slotted
    raise Odd(status=402, socket=object())
"""


@pytest.mark.parametrize(
    ("how", "catch", "read", "value"),
    [
        ("os", "except FileNotFoundError", "e.errno", 2),
        ("process", "except subprocess.CalledProcessError", "e.returncode", 3),
        ("model", "except ValueError", "error_of(e).type", "ValidationError"),
        ("group", "except* KeyError", "len(e.exceptions)", 1),
        ("text", "except UnicodeDecodeError", "[e.reason, e.start]", ["invalid start byte", 1]),
        ("slots", "except Slotted", "e.status", 402),
        ("odd", "except Odd", "[e.status, str(e), hasattr(e, 'socket')]", [402, "status 402", False]),
    ],
)
def test_the_exception_is_the_same_before_and_after_a_crash(lab_of, how, catch, read, value):
    rest = "except* ValueError: pass" if how == "group" else ""
    body = f"""
        try: await boom({how!r})
        {catch} as e: seen = {read}
        {rest}
        await step(x.tell, idempotent=True)(seen=seen)"""
    lab = lab_of(body, {"tell": ["crash", "ok"]}, ODD)
    lab.crash()
    [run] = lab.drain(10)
    assert [call.args for call in lab.of("tell")] == [{"seen": value}] * 2
    assert (run.status, handled(lab.show(run))) == ("completed", [("boom", "catch")])


def test_an_error_that_gets_out_fails_the_run_at_its_step_and_rolls_back(lab_of):
    body = "await step(x.a, undo=x.undo_a)(n=1); await step(x.b, retry=2)()"
    lab = lab_of(body, {"b": "Boom"}, keys="on_failure='rollback'")
    run = lab.run()
    assert (run.status, run.error.path, run.error.attempts, run.errors) == ("failed", "b", 2, [])
    assert (lab.calls, lab.args("undo_a")) == (["a", "b", "b", "undo_a"], {"n": 1})


@pytest.mark.parametrize(
    "swallow",
    [
        "await asyncio.gather(s.charge(), return_exceptions=True)",
        "\n  try: await s.charge()\n  except BaseException: pass",
        "\n  try:\n    try: await s.charge()\n    finally: raise ValueError\n  except ValueError: pass",
    ],
)
def test_a_doubt_stands_however_it_is_swallowed(lab_of, swallow):
    lab = lab_of(f"for _ in range(3): {swallow}", {"charge": UNKNOWN})
    assert (lab.run().status, lab.calls) == ("failed", ["charge"])
    assert lab.incidents()[0].in_doubt == ["charge"]


def test_an_accepted_doubt_lets_the_step_be_called_again(lab_of):
    body = """
        try: await s.charge()
        except InDoubt as doubt:
            doubt.accept()
            await s.charge()"""
    lab = lab_of(body, {"charge": [UNKNOWN, "ok"]})
    assert (lab.run().status, lab.calls, lab.incidents()) == ("completed", ["charge", "charge"], [])


def test_a_verify_answers_a_doubt(lab_of):
    lab = lab_of("return await step(x.charge, verify=x.find)(n=1)", {"charge": UNKNOWN})
    assert (lab.run().output, lab.calls, lab.args("find")) == ("find", ["charge", "find"], {"n": 1})


def test_an_attempt_that_was_given_up_goes_to_the_next_equal_call(lab_of):
    body = """
        for _ in range(9):
            try:
                async with asyncio.timeout(2): return await s.charge()
            except TimeoutError: pass"""
    lab = lab_of(body, {"charge": do(takes=5)})
    assert (lab.run().output, lab.calls) == ("charge", ["charge"])


def test_a_cancel_lets_the_body_clean_up_but_not_go_on(lab_of):
    body = """
        await step(x.a, undo=x.undo_a)()
        try: await sleep("1d")
        except asyncio.CancelledError: await s.cleanup()
        try: await wait_for("never")
        except asyncio.CancelledError: return 1"""
    lab = lab_of(body)
    run = lab.cancel(lab.start())
    assert (run.status, run.output, lab.calls) == ("cancelled", None, ["cleanup", "undo_a"])


def test_the_runs_timeout_fails_it_whatever_the_body_catches(lab_of):
    lab = lab_of("try: await sleep(100)\nexcept BaseException: return 1", keys="timeout='5s'")
    run = lab.run()
    assert (run.status, run.error.kind) == ("failed", "timeout")


@pytest.mark.parametrize(
    "line",
    [
        "await asyncio.to_thread(print)",
        "await asyncio.open_connection('localhost', 1)",
        "await asyncio.Event().wait()",
    ],
)
def test_what_is_not_durable_fails_at_once_and_names_the_line(lab_of, line):
    error = lab_of(line).run().error
    assert (error.type, "main.py, line 9" in error.message) == ("NotDurable", True)


def test_too_many_dropped_items_fail_the_loop(lab_of):
    lab = lab_of("await each(range(5), lambda n: s.send(n=n), on_error='ignore', max_errors=1)", {"send": "Boom"})
    run = lab.run()
    assert (run.status, lab.calls) == ("failed", ["send[0]", "send[1]"])
    assert statuses(run)["each"] == "failed"


def test_a_terminated_body_leaves_its_attempt_in_doubt(lab_of):
    lab = lab_of("await s.a(); await s.b()", {"b": ["crash", "ok"]})
    lab.crash()
    [run] = lab.ask("runs")
    run = lab.terminate(run)
    assert (run.status, run.steps[1].error.outcome_unknown) == ("terminated", True)


def test_an_error_workflow_gets_the_bodys_calls_as_its_logs(lab_of):
    alert = "{triggers: [{error: {}}], steps: [{action: x:alert, with: {logs: '{{ input.execution_logs }}'}}]}"
    lab = lab_of(
        "await each([1], lambda n: s.a(n=n)); await s.b()", {"b": "Boom"}, keys="error_workflow='alert'", alert=alert
    )
    lab.run()
    lines = [(line["node"], line["status"]) for line in lab.args("alert")["logs"]]
    assert lines == [("a", "ok"), ("b", "error")]


@pytest.mark.filterwarnings("ignore:coroutine .* was never awaited")
@pytest.mark.parametrize("call", ["s.reserve()", "sleep(1)", "each([1], s.reserve)"])
def test_a_forgotten_await_fails_the_run_before_the_next_step(lab_of, call):
    lab = lab_of(f"{call}\nawait s.charge()")
    assert ("no `await` (main.py, line 9)" in lab.run().error.message, lab.calls) == (True, [])
    gc.collect()  # or the warning would come in a later test


def test_a_call_that_is_kept_and_never_awaited_gives_a_warning(lab_of):
    with pytest.warns(RuntimeWarning, match="The call of a was never awaited"):
        lab_of("held = s.a()\nawait s.b()").run()


def test_an_argument_with_no_json_form_names_its_step(lab_of):
    assert "arguments of charge" in lab_of("await s.charge(card=object())").run().error.message


def test_an_error_in_a_task_that_nobody_awaits_fails_the_run(lab_of):
    lab = lab_of("async def aside(): {}['k']\nasyncio.create_task(aside())\nawait s.a()")
    assert lab.run().error.type == "KeyError"


MODELS = """
import pydantic
class Cents(pydantic.BaseModel):
    amount: int
    @pydantic.field_validator("amount")
    def in_cents(amount): return amount * 100
class Card(pydantic.BaseModel): number: str
class Bank(pydantic.BaseModel): number: str
class Gold(Card): perks: int
@step
def pay(cents: Cents | None = None, by: Card | Bank | None = None, card: Card | None = None): pass
@mendflow.workflow
async def typed(given: Cents): return given.amount
"""


@pytest.mark.parametrize("argument", ["cents=Cents(amount=5)", "by=Bank(number='1')", "card=Gold(number='1', perks=2)"])
def test_an_argument_that_would_arrive_changed_is_refused(lab_of, argument):
    assert "would arrive" in lab_of(f"await pay({argument})", above=MODELS).run().error.message


def test_a_validator_is_applied_to_the_input_once(lab_of):
    assert lab_of("pass", above=MODELS).run("typed", {"amount": 5}).output == 500


def test_a_model_that_would_arrive_changed_is_refused_as_input(lab_of):
    lab = lab_of("pass", above=MODELS)

    async def start(engine):
        await engine.run("main")
        await engine.run("typed", sys.modules["workflows.main"].Cents(amount=5))

    with pytest.raises(Refused, match="another value"):
        lab.within(start)
