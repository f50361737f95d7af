"""Redrive and rollback of workflows in Python."""

import pytest
from support.bodies import write
from support.lab import UNKNOWN, do

from mendflow import Refused

ONCE = ["Boom", "ok"]
ROLLBACK = "on_failure='rollback'"


def test_only_the_failed_call_runs_again_and_under_its_key(lab_of):
    body = "try: await s.caught()\nexcept StepFailed: pass\nawait s.a(); await s.b(); await s.c()"
    lab = lab_of(body, {"caught": "Boom", "b": ["Boom", *ONCE]})
    lab.run()
    preview = lab.preview()
    assert (preview.kept, preview.run, preview.repeated) == (["a"], ["b"], [])
    assert (lab.redrive().status, lab.calls) == ("failed", ["b"])
    assert (lab.redrive().status, lab.calls, lab.keys("b")) == ("completed", ["b", "c"], 1)


def test_a_group_runs_its_failed_and_its_cancelled_calls_again(lab_of):
    body = """
        async def later():
            await sleep(3)
            await s.later()
        async with asyncio.TaskGroup() as group:
            for each in (s.bad(), s.slow(), later()): group.create_task(each)"""
    lab = lab_of(body, {"bad": ONCE, "slow": do(takes=0.5)})
    assert (lab.run().error.path, lab.calls) == ("bad", ["bad", "slow"])
    assert (lab.redrive().status, lab.calls) == ("completed", ["bad", "later"])


@pytest.mark.parametrize("first", ["Boom", do(takes=9, error="Boom")])
def test_a_timeout_around_the_failure_starts_anew(lab_of, first):
    lab = lab_of("async with asyncio.timeout(5): await s.a(); await s.b()", {"a": [first, do(takes=1)]})
    assert lab.run().status == "failed"
    assert (lab.redrive().status, lab.calls) == ("completed", ["a", "b"])


def test_a_bug_in_the_body_is_mended_and_the_preview_shows_what_comes_next(lab_of):
    lab = lab_of("await s.a(); 1 / 0")
    assert "main.py" in lab.run().error.stack
    assert write(lab, "await s.a(); await s.b()").preview().run == ["b"]
    assert (lab.redrive().status, lab.calls) == ("completed", ["b"])


def test_the_options_of_a_redrive(lab_of):
    lab = lab_of("await s.a(to=input['to']); return await s.b(to=input['to'], n=1)", {"b": "Boom"})
    lab.run(input={"to": "x"})
    lab.redrive(patch={"n": 2})
    assert (lab.calls, lab.args("b")) == (["b"], {"to": "x", "n": 2})
    assert lab.preview(input={"to": "y"}).notes == ["a is kept, though its arguments are now different"]
    lab.redrive(input={"to": "y"})
    assert (lab.calls, lab.args("b")["to"]) == (["b"], "y")
    lab.redrive(start_from="a")
    assert (lab.calls, lab.args("a")) == (["a", "b"], {"to": "y"})
    assert (lab.redrive(output=7).output, lab.calls) == (7, [])


@pytest.mark.parametrize(("option", "calls"), [({"start_from": "label"}, ["label", "ship"]), ({"output": 1}, ["ship"])])
def test_a_kept_call_whose_arguments_have_changed_stops_the_redrive(lab_of, option, calls):
    body = "await s.label(hold=await step(x.reserve, undo=x.release)()); await s.ship()"
    lab = lab_of(body, {"ship": ONCE, "reserve": [do(returns=1), do(returns=2)]}, keys=ROLLBACK)
    lab.run()
    assert (lab.redrive().error.type, lab.calls) == ("InconsistencyError", ["reserve", "release"])
    assert (lab.redrive(**option).status, lab.calls) == ("completed", ["reserve", *calls])


@pytest.mark.parametrize(
    ("option", "calls"), [({"pass_over": True}, ["ship", "note"]), ({"start_from": "lock"}, ["lock", "ship", "note"])]
)
def test_calls_made_after_the_error_need_a_decision(lab_of, option, calls):
    body = """
        await s.lock()
        try: await s.ship()
        except StepFailed:
            await s.note(text="failed")
            raise
        await s.note(text="done")"""
    lab = lab_of(body, {"ship": ONCE})
    lab.run()
    assert lab.preview().passed_over == ["note"]
    with pytest.raises(Refused, match="--pass-over"):
        lab.redrive()
    assert (lab.redrive(**option).status, lab.calls, lab.args("note")) == ("completed", calls, {"text": "done"})


def test_a_passed_over_call_that_is_met_is_kept(lab_of):
    lab = lab_of("try: await s.ship()\nfinally: await s.unlock()", {"ship": ONCE})
    lab.run()
    assert (lab.redrive(pass_over=True).status, lab.calls) == ("completed", ["ship"])


@pytest.mark.parametrize(("assume", "calls"), [("applied", ["ship"]), ("not-applied", ["charge", "ship"])])
def test_a_doubt_is_settled_before_a_redrive(lab_of, assume, calls):
    lab = lab_of("await s.charge(); await s.ship()", {"charge": [UNKNOWN, "ok"]})
    lab.run()
    with pytest.raises(Refused, match="Nobody knows"):
        lab.redrive()
    assert (lab.redrive(assume=assume).status, lab.calls) == ("completed", calls)


def test_an_answer_without_output_is_refused_where_the_result_has_a_type(lab_of):
    above = "@step\nasync def charge() -> str: return await x.charge()"
    lab = lab_of("return await charge()", {"charge": UNKNOWN}, above)
    lab.run()
    with pytest.raises(Refused, match="--output"):
        lab.redrive(assume="applied")
    assert lab.redrive(output="paid").output == "paid"


def test_a_verify_and_an_undo_that_are_added_later_are_used(lab_of):
    lab = lab_of("await s.a(n=1); await s.charge()", {"charge": UNKNOWN, "find": do(returns=None)})
    lab.run()
    write(lab, "await step(x.a, undo=x.undo_a)(n=1); await step(x.charge, verify=x.find)()")
    assert (lab.rollback().resolution, lab.calls, lab.args("undo_a")) == ("rolled_back", ["find", "undo_a"], {"n": 1})


ITEMS = """
    async def one(n):
        await step(x.send, undo=x.unsend)(n=n)
        await s.mark(n=n)
    first = await each([7, 8], lambda n: s.fetch(n=n), on_error="ignore")
    await each(first + ["z"], one, on_error="break", concurrency=2)
    await s.report()"""


def test_each_parked_item_is_redriven_or_rolled_back_by_itself(lab_of):
    lab = lab_of(ITEMS, {"fetch[0]": "Boom", "mark": ONCE})
    assert lab.run().status == "warning"
    assert (lab.redrive().status, lab.calls) == ("completed", ["mark[0]"])
    assert (lab.rollback().resolution, lab.calls, lab.incidents()) == ("rolled_back", ["unsend[1]"], [])


def test_an_item_that_fails_again_stays_parked(lab_of):
    lab = lab_of(ITEMS, {"mark[1]": ["Boom", *ONCE]})
    lab.run()
    assert (lab.redrive().status, lab.calls, len(lab.incidents())) == ("warning", ["mark[1]"], 1)
    assert (lab.redrive().status, lab.calls, lab.incidents()) == ("completed", ["mark[1]"], [])


def test_the_redrive_of_a_failed_run_finishes_its_parked_items_too(lab_of):
    lab = lab_of(ITEMS, {"send[0]": ONCE, "report": ONCE})
    assert lab.run().status == "failed"
    assert (lab.redrive().status, lab.calls, lab.incidents()) == ("completed", ["send[0]", "mark[0]", "report"], [])


def test_an_item_whose_own_code_failed_is_mended_and_redriven(lab_of):
    body = (
        "async def one(n):\n  await s.send(n=n)\n  await s.mark(n=6 // {})\nawait each([0, 1], one, on_error='break')"
    )
    lab = lab_of(body.format("n"))
    lab.run()
    assert (write(lab, body.format("(n or 1)")).redrive().status, lab.calls) == ("completed", ["mark[0]"])


def test_a_parked_item_is_redriven_automatically(lab_of):
    body = "await each([0, 1], lambda n: s.send(n=n), on_error='break', redrive={'attempts': 1, 'delay': '1m'})"
    lab = lab_of(body, {"send[1]": ONCE})
    lab.run()
    lab.drain(100)
    assert (lab.calls, lab.incidents()) == (["send[1]"], [])


def test_a_child_goes_on_from_its_failed_step(lab_of):
    lab = lab_of("await s.a(); return await call('child')", {"d": ONCE}, child="[x:c, x:d]")
    assert lab.run().error.path == "child"
    assert (lab.redrive().output, lab.calls) == ("d", ["d"])


@pytest.mark.parametrize("function", ["lambda n: s.unlock(n=n)", "lambda n: (s.unlock)(n=int(n))"])
def test_a_new_loop_is_not_taken_for_one_that_was_passed_over(lab_of, function):
    body = """
        try:
            await s.a()
            await each([1, 2], lambda n: s.send(n=n))
        finally: await each([1, 2], {}, on_error="ignore")"""
    lab = lab_of(body.format("lambda n: s.unlock(n=n)"), {"a": ONCE, "unlock[0]": "Boom"})
    lab.run()
    run = write(lab, body.format(function)).redrive(pass_over=True)
    assert (run.status, lab.calls) == ("completed", ["a", "send[0]", "send[1]"])


PAY = "await each(input['names'], lambda name: s.pay(name=name), on_error={!r})"


@pytest.mark.parametrize("on_error", [None, "break"])
@pytest.mark.parametrize(("names", "paid"), [(["bob", "ada"], "bob"), (["ada", "rob"], "rob")])
def test_a_failed_item_is_found_by_its_content_or_edited_in_place(lab_of, on_error, names, paid):
    lab = lab_of(PAY.format(on_error), {"pay[1]": ONCE})
    lab.run(input={"names": ["ada", "bob"]})
    assert (lab.redrive(input={"names": names}).status, lab.calls) == ("completed", ["pay[1]"])
    assert lab.args("pay[1]") == {"name": paid}


@pytest.mark.parametrize("names", [["ada"], ["ada", "bob", "cy"], ["Bob", "Ada"]])
def test_a_parked_item_is_not_redriven_with_another_list(lab_of, names):
    lab = lab_of(PAY.format("break"), {"pay[1]": ONCE})
    lab.run(input={"names": ["ada", "bob"]})
    with pytest.raises(Refused):
        lab.redrive(input={"names": names})


def test_an_added_item_runs_and_a_finished_one_is_not_replaced(lab_of):
    lab = lab_of(PAY.format(None), {"pay[1]": ONCE})
    lab.run(input={"names": ["ada", "bob"]})
    assert (lab.redrive(input={"names": ["eve", "bob"]}).error.type, lab.calls) == ("InconsistencyError", [])
    assert (lab.redrive(input={"names": ["cy", "ada", "bob"]}).output, lab.calls) == (None, ["pay[1]", "pay[2]"])
    assert lab.args("pay[2]") == {"name": "cy"}


@pytest.mark.parametrize(
    "hold",
    [
        "[error] = await asyncio.gather(s.ship(), return_exceptions=True)",
        "try: await s.ship()\nexcept Exception as e: error = e",
    ],
)
def test_a_call_between_holding_an_error_and_raising_it_is_passed_over(lab_of, hold):
    lab = lab_of(f"await s.charge()\n{hold}\nawait s.refund()\nraise error", {"ship": ONCE})
    lab.run()
    assert lab.preview().passed_over == ["refund"]


def test_each_step_of_a_factory_has_its_own_undo(lab_of):
    above = """
        def gateway(client):
            async def refund(paid): await x.refund(at=client[0])
            return step(x.charge, undo=refund)
        eu, us = gateway(["eu"]), gateway(["us"])"""
    lab = lab_of("await eu(); await us(); await s.bad()", {"bad": "Boom"}, above, ROLLBACK)
    lab.run()
    assert [call.args["at"] for call in lab.of("refund")] == ["us", "eu"]


def test_a_parked_item_that_now_succeeds_joins_the_loop_that_follows(lab_of):
    body = """
        rows = await each("abc", lambda name: s.fetch(name=name), on_error="break")
        await each(rows, lambda row: s.store(row=row))
        await s.report()"""
    script = {f"fetch[{at}]": do(returns=at) for at in (0, 2)} | {"fetch[1]": ["Boom", do(returns=1)], "report": ONCE}
    lab = lab_of(body, script)
    lab.run()
    assert (lab.redrive().status, lab.calls) == ("completed", ["fetch[1]", "store[2]", "report"])
    assert lab.args("store[2]") == {"row": 1}


@pytest.mark.parametrize("wait", ["asyncio.sleep(9)", "asyncio.Event().wait()", "sleep(9)"])
def test_what_a_cancelled_sibling_does_in_its_finally_is_passed_over(lab_of, wait):
    body = f"""
        async def locked():
            await s.lock()
            try: await {wait}
            finally: await s.unlock()
        async with asyncio.TaskGroup() as group:
            group.create_task(locked()); group.create_task(s.bad())"""
    lab = lab_of(body, {"bad": do(takes=0.5, error="Boom")})
    lab.run()
    assert lab.preview().passed_over == ["unlock"]


def test_a_step_whose_group_was_caught_in_part_runs_again(lab_of):
    group = ExceptionGroup("two", [KeyError(1), ValueError(2)])
    lab = lab_of("try: await s.a()\nexcept* KeyError: pass", {"a": [do(group), "ok"]})
    assert lab.run().error.path == "a"
    assert (lab.redrive().status, lab.calls) == ("completed", ["a"])


REFUNDS = """
    @mendflow.workflow
    async def kid():
        await s.charge()
        try: await s.pack()
        except StepFailed:
            await s.refund()
            raise
        await s.ship()
"""


@pytest.mark.parametrize(("child", "passed"), [("kid", "refund"), ("between", "kid/refund")])
def test_a_retry_of_a_child_passes_over_nothing(lab_of, child, passed):
    lab = lab_of(f"await call('{child}', retry=2)", {"pack": ONCE}, above=REFUNDS, between="[call: kid]")
    error = lab.run().error
    assert (error.type, lab.calls) == ("ChildWorkflowError", ["charge", "pack", "refund"])
    assert f"as {passed} ran after" in error.message
    assert lab.preview().passed_over == [f"{child}/{passed}"]
    assert (lab.redrive(pass_over=True).status, lab.calls) == ("completed", ["pack", "ship"])
