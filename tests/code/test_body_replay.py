"""A body that is run again gets what it got before, or stops."""

import pytest
from support.bodies import write
from support.lab import UNKNOWN, do

from mendflow import Refused

WAIT = "\nreturn await wait_for('go')"


def go(lab, run):
    lab.ask("signal", run.id, "go", 1)
    lab.drain(5)
    return lab.show(run)


def test_the_time_and_uuids_are_drawn_once(lab_of):
    lab = lab_of("drawn = [now(), uuid(), uuid()]\nawait s.a(drawn=drawn)\nawait wait_for('go')\nreturn drawn")
    run = lab.start()
    lab.now += 1000
    assert go(lab, run).output == lab.args("a")["drawn"]
    assert len(set(lab.args("a")["drawn"])) == 3


@pytest.mark.parametrize(
    "edited",
    [
        "await asyncio.gather(s.b(), s.a(tags={2, 1}, map={'y': 2, 'x': 1}))",
        "await asyncio.gather(step(x.a, retry=9)(map={'x': 1, 'y': 2}, tags={1, 2}), s.b())",
    ],
)
def test_order_and_keys_are_no_change(lab_of, edited):
    lab = lab_of("await asyncio.gather(s.a(tags={1, 2}, map={'x': 1, 'y': 2}), s.b())" + WAIT)
    run = lab.start()
    assert (go(write(lab, edited + WAIT), run).status, len(lab.log)) == ("completed", 2)


@pytest.mark.parametrize(
    ("edited", "says"),
    [
        ("await s.a(n=2)", "other arguments (n)"),
        ("await s.new(); await s.a(n=1)", "calls new instead"),
        ("return", "ends before it"),
        ("1 / 0", "raises ZeroDivisionError"),
    ],
)
def test_a_changed_body_is_stuck_until_it_is_mended(lab_of, edited, says):
    lab = lab_of("await s.a(n=1)" + WAIT)
    run = lab.start()
    assert go(write(lab, edited + WAIT), run).status == "waiting"
    [incident] = lab.incidents()
    assert (incident.kind, says in incident.error.message) == ("stuck", True)
    write(lab, "await s.a(n=1)" + WAIT).drain(60)
    assert (lab.show(run).status, len(lab.log), lab.incidents()) == ("completed", 1, [])


LINE = """
    from dataclasses import dataclass

    @dataclass
    class Line:
        sku: str
        count: int = 1

    @step
    async def price(line: Line, unit: str = "kg"):
        return await x.price(sku=line.sku)
"""


@pytest.mark.parametrize(("old", "new"), [(" = 1", " = 2"), (" = 1", ""), ('"kg"', '"lb"')])
def test_another_default_is_no_change_to_a_call_that_has_the_same_values(lab_of, old, new):
    body = """
        await price(Line("a", 1), "kg")
        await each([Line("b", 1), Line("c", 1)], price, on_error="break")
        await wait_for("go")"""
    lab = lab_of(body, {"price[1]": ["Broken", "ok"]}, above=LINE)
    run = lab.start()
    assert (go(write(lab, body, LINE.replace(old, new)), run).status, len(lab.log)) == ("warning", 3)
    assert (lab.redrive().status, lab.calls) == ("completed", ["price[1]"])


def test_changed_is_false_only_for_runs_that_were_past_it(lab_of):
    lab = lab_of("await s.a()" + WAIT)
    old = lab.start()
    write(lab, "if changed('new'): await s.new()\nawait s.a()" + WAIT)
    new = lab.start()
    assert [go(lab, run).status for run in (old, new)] == ["completed"] * 2
    assert [call.label for call in lab.log] == ["a", "new", "a"]


def test_a_stuck_run_is_cancelled_without_its_body(lab_of):
    lab = lab_of("await step(x.a, undo=x.undo_a)()" + WAIT)
    run = lab.start()
    assert (write(lab, "await s.b()").cancel(run).status, lab.calls) == ("cancelled", ["undo_a"])


def test_a_stuck_run_is_redriven_only_from_the_call_that_differs(lab_of):
    lab = lab_of("await s.a(); await s.b(n=1)" + WAIT)
    run = lab.start()
    go(write(lab, "await s.a(); await s.b(n=2)"), run)
    with pytest.raises(Exception, match="would be stuck"):
        lab.redrive()
    assert lab.show(run).status == "waiting"
    assert (lab.redrive(start_from="b").status, lab.calls, lab.args("b")) == ("completed", ["b"], {"n": 2})


def test_the_first_to_finish_is_the_same_after_leaving_memory(lab_of):
    body = """
        tasks = [asyncio.create_task(call) for call in (s.slow(), s.fast())]
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        await asyncio.wait(tasks)
        await wait_for("go")
        return [task.result() for task in done]"""
    lab = lab_of(body, {"slow": do(takes=0.5)})
    assert go(lab, lab.start()).output == ["fast"]


def test_nested_loops_go_on_after_a_crash(lab_of):
    body = "return await each('ab', lambda a: each('cd', lambda b: step(x.send, idempotent=True)(to=a + b)))"
    lab = lab_of(body, {"send[1][0]": ["crash", "ok"]})
    lab.crash()
    [run] = lab.drain(10)
    assert lab.calls == ["send[1][0]", "send[1][1]"]
    assert lab.show(run).output == [["send[0][0]", "send[0][1]"], ["send[1][0]", "send[1][1]"]]


def test_a_loops_function_may_be_renamed(lab_of):
    body = "async def {0}(n): await s.send(n=n)\nawait each([1, 2], {0})" + WAIT
    lab = lab_of(body.format("one"))
    run = lab.start()
    assert (go(write(lab, body.format("other")), run).status, len(lab.log)) == ("completed", 2)


def test_reminders_go_on_through_many_replays(lab_of):
    lab = lab_of("await asyncio.sleep(5)\nreturn await wait_for('go', remind={'every': '10s', 'steps': s.nudge})")
    run = lab.start()
    for _ in range(4):
        lab.now += 10
        lab.drain()
    assert (len(lab.of("nudge")), lab.incidents()) == (3, [])
    assert go(lab, run).output == 1


def test_running_a_stuck_runs_key_again_tries_the_present_code(lab_of):
    body = "await s.a(n=1)" + WAIT
    lab = lab_of(body)
    run = lab.ask("start", "main", {}, key="k")
    go(write(lab, body.replace("1", "2")), run)
    assert (lab.run(key="k").status, len(lab.incidents())) == ("waiting", 1)
    assert (write(lab, body).run(key="k").status, len(lab.log), lab.incidents()) == ("completed", 1, [])


GIVES_UP = """
    try:
        async with asyncio.timeout(5): await call("child")
    except TimeoutError: pass
    await asyncio.gather(call("child"), wait_for("poke"))
    await s.after()"""
CHILD = "[{action: x:charge, undo: [x:refund]}, {wait_for: go}, x:ship]"


@pytest.mark.parametrize(("after", "rest"), [("ok", []), ("Boom", ["refund"])])
def test_a_child_that_was_given_up_goes_on_at_the_next_equal_call(lab_of, after, rest):
    lab = lab_of(GIVES_UP, {"after": after}, keys="on_failure='rollback'", child=CHILD)
    run = lab.start()
    lab.drain(10)
    lab.ask("signal", run.id, "poke")
    lab.drain()
    going_on, given_up = lab.ask("runs", workflow="child")
    assert (given_up.status, going_on.status, going_on.redrive_of) == ("cancelled", "waiting", given_up.id)
    lab.ask("signal", going_on.id, "go")
    lab.drain()
    assert [call.label for call in lab.log] == ["charge", "ship", "after", *rest]


def test_a_stuck_run_stays_open_while_its_redrive_lacks_an_answer(lab_of):
    body = "await s.a(n=1); await s.pay()"
    lab = lab_of(body, {"pay": ["crash", "ok"]})
    lab.crash()
    write(lab, body.replace("1", "2")).drain(5)
    assert lab.preview(start_from="a").in_doubt == ["pay"]
    with pytest.raises(Refused, match="whether pay took effect"):
        lab.redrive(start_from="a")
    assert [run.status for run in lab.ask("runs")] == ["waiting"]
    assert (lab.redrive(start_from="a", assume="not-applied").status, lab.calls) == ("completed", ["a", "pay"])


def test_what_a_body_binds_with_partial_is_compared_like_any_argument(lab_of):
    body = "for to in 'ab': await step(functools.partial(x.send, to=to))()" + WAIT
    lab = lab_of(body, above="import functools")
    run = lab.start()
    assert go(write(lab, body.replace("ab", "bc"), "import functools"), run).status == "waiting"
    assert [each.kind for each in lab.incidents()] == ["stuck"]


BANK = """
    def same(cents): return cents

    class Bank:
        fee = 2
        as_it_is = step(same)

        @step
        def pay(self, cents: int = 0):
            return cents + self.fee
"""


def test_a_step_that_is_a_method_gets_its_object(lab_of):
    assert lab_of("return [await Bank().pay(5), await Bank().as_it_is(1)]", above=BANK).run().output == [7, 1]


WITHIN = """
    async def within(seconds, call):
        try:
            async with asyncio.timeout(seconds): return await call
        except TimeoutError: pass

    class Account:
        def __init__(this, name): this.name = name

        @step
        async def charge(this, cents):
            await x.charge(name=this.name)
            return this.name
"""


@pytest.mark.parametrize("again", ["await each([1], pay)", "[await pay(1)]"])
def test_an_attempt_that_was_given_up_in_a_loop_goes_to_an_equal_call_outside_it(lab_of, again):
    body = f"""
        pay = lambda n: s.pay(n=n)
        await within(1, each([1], pay))
        paid = {again}
        await wait_for("go")
        return paid"""
    lab = lab_of(body, {"pay": do(takes=2, returns=7)}, above=WITHIN)
    run = lab.start()
    lab.drain(5)
    assert (go(lab, run).output, len(lab.log)) == ([7], 1)


def test_a_doubt_in_a_loop_stands_for_an_equal_call_in_another(lab_of):
    body = "for _ in 'ab': await asyncio.gather(each([1], lambda n: s.pay(n=n)), return_exceptions=True)"
    lab = lab_of(body, {"pay": [UNKNOWN, "ok"]})
    assert (lab.run().incidents[0].in_doubt, lab.calls) == (["pay[0]"], ["pay[0]"])


@pytest.mark.parametrize(("second", "charged"), [("A", ["A"]), ("B", ["A", "B"])])
def test_an_attempt_that_was_given_up_goes_only_to_a_like_object(lab_of, second, charged):
    body = f"await within(1, Account('A').charge(5)); return await Account('{second}').charge(5)"
    lab = lab_of(body, {"charge": do(takes=2)}, above=WITHIN)
    assert (lab.run().output, [call.args["name"] for call in lab.log]) == (second, charged)


def test_an_undone_call_that_was_given_up_and_wanted_again_is_redriven(lab_of):
    body = "pay = step(x.pay, undo=x.refund)\nawait within(1, pay()); await sleep(3); await pay(); await s.ship()"
    lab = lab_of(body, {"pay": do(takes=2), "ship": ["Boom", "ok"]}, above=WITHIN, keys="on_failure='rollback'")
    lab.run()
    assert (lab.redrive().status, lab.calls) == ("completed", ["pay", "ship"])
