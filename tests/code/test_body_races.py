"""Waits of a body that are due at once, as after a time with no process."""

import pytest
from support.lab import do, handled


def test_a_wait_that_loses_a_race_takes_no_message(lab_of):
    body = """
        await sleep(10)
        got = []
        while len(got) < 3:
            waits = [asyncio.create_task(wait_for(name)) for name in "ab"]
            done, rest = await asyncio.wait(waits, return_when="FIRST_COMPLETED")
            got += [task.result() for task in done]
            for task in rest:
                task.cancel()
        return got"""
    lab = lab_of(body)
    run = lab.start()
    for message in ("b1", "a1", "a2", "b2"):
        lab.now += 1
        lab.ask("signal", run.id, message[0], message)
    lab.drain(20)
    run = lab.show(run)
    assert (run.output, [each.body for each in run.unread_messages]) == (["b1", "a1", "a2"], ["b2"])


def send_with_no_worker(lab, run, name="go"):
    engine = lab.engine
    lab.engine = lambda: engine(worker=False)
    lab.ask("signal", run.id, name, "yes")
    lab.engine = engine


@pytest.mark.parametrize(("sent_after", "timeouts"), [(5, 0), (15, 1)])
def test_a_message_is_in_time_by_when_it_was_sent(lab_of, sent_after, timeouts):
    body = """
        for timeouts in range(3):
            try:
                async with asyncio.timeout(10):
                    return [await wait_for("go"), timeouts]
            except TimeoutError:
                pass"""
    lab = lab_of(body)
    run = lab.start()
    lab.now += sent_after
    send_with_no_worker(lab, run)
    lab.now += 100
    lab.drain(30)
    assert lab.show(run).output == ["yes", timeouts]


def test_timers_end_in_the_order_of_their_times(lab_of):
    body = """
        woken = []
        async def nap(seconds):
            await sleep(seconds)
            woken.append(seconds)
        await asyncio.gather(*map(nap, input))
        return woken"""
    lab = lab_of(body)
    run = lab.start(input=[30, 10, 20])
    lab.now += 100
    lab.drain()
    assert lab.show(run).output == [10, 20, 30]


def test_waits_for_one_name_each_get_a_message(lab_of):
    lab = lab_of("await sleep(10)\nreturn await asyncio.gather(*map(wait_for, ['go'] * 3))")
    run = lab.start()
    for number in range(3):
        lab.ask("signal", run.id, "go", number)
    lab.drain(20)
    assert lab.show(run).output == [0, 1, 2]


@pytest.mark.parametrize(("is_answered", "status"), [(True, "completed"), (False, "failed")])
def test_nobody_is_reminded_of_a_wait_that_is_over(lab_of, is_answered, status):
    lab = lab_of("await wait_for('go', timeout=50, remind={'every': 10, 'steps': s.nudge})")
    run = lab.start()
    lab.now += 15
    if is_answered:
        send_with_no_worker(lab, run)
    lab.now += 100
    lab.drain()
    assert (lab.show(run).status, lab.log) == (status, [])


def test_a_reminder_that_fails_drops_no_answer(lab_of):
    body = "return await wait_for('go', remind={'every': 10, 'steps': step(x.nudge, retry={'delay': 20})})"
    lab = lab_of(body, {"nudge": "Bounced"})
    run = lab.start()
    lab.drain(15)
    lab.ask("signal", run.id, "go", "yes")
    lab.drain(100)
    run = lab.show(run)
    assert (run.output, handled(run)) == ("yes", [("nudge", "catch")])


@pytest.mark.parametrize(
    "body",
    [
        "asyncio.create_task(s.mail())",
        "async def hold():\n    try: await sleep(99)\n    finally: await s.mail()\n"
        "task = asyncio.create_task(hold())\nawait sleep(1)\ntask.cancel()",
    ],
    ids=["just started", "just cancelled"],
)
def test_a_call_that_the_end_of_the_body_would_drop_fails_the_run(lab_of, body):
    run = lab_of(body).run()
    assert run.error.message == "The body returned before its task could call mail; await that task"


def test_a_timer_ends_while_a_step_runs(lab_of):
    body = "async def soon(): await sleep(1); await s.second()\nawait asyncio.gather(s.first(), soon())"
    lab = lab_of(body, {"first": do(takes=5)})
    lab.run()
    assert round(lab.of("second")[0].at - lab.of("first")[0].at) == 1


def test_the_redrive_of_a_wait_that_timed_out_can_get_its_message(lab_of):
    lab = lab_of("async with asyncio.timeout(10):\n    return await wait_for('go')")
    lab.run()
    again = lab.ask("redrive", lab.incidents()[0].id, wait=False)
    lab.ask("signal", again.id, "go", "yes")
    lab.drain(30)
    assert lab.show(again).output == "yes"
