import asyncio
import threading

import pytest

from mendflow.base import thread_turns
from mendflow.base.thread_turns import give_way, in_turn
from mendflow.base.values import decode, encode, encode_in_parts

ROWS = [{"id": number} for number in range(100_000)]


@pytest.fixture
def patient(monkeypatch):
    monkeypatch.setattr(thread_turns, "_LONGEST_WAIT", 60)


async def test_no_two_threads_work_at_once(patient, monkeypatch):
    monkeypatch.setattr(thread_turns, "_TURN", 0)
    working, together = set(), []

    def work(name):
        for _ in range(50):
            working.add(name)
            sum(range(50_000))
            together.append(len(working))
            working.remove(name)
            give_way()

    await asyncio.gather(*(in_turn(work, name) for name in "abcd"))
    assert together == [1] * 200


@pytest.mark.parametrize(("work", "given"), [(decode, encode(ROWS)), (encode_in_parts, ROWS)], ids=["decode", "encode"])
async def test_a_short_job_does_not_wait_for_a_long_one(patient, work, given):
    began, done = threading.Event(), threading.Event()

    def long():
        began.set()
        return any(work(given) and done.is_set() for _ in range(1000))

    working = asyncio.ensure_future(in_turn(long))
    await asyncio.to_thread(began.wait)
    await in_turn(done.set)
    assert await working


async def test_work_that_hangs_or_fails_does_not_keep_the_others_out(monkeypatch):
    monkeypatch.setattr(thread_turns, "_LONGEST_WAIT", 0.01)
    began, done = threading.Event(), threading.Event()
    hanging = asyncio.ensure_future(in_turn(lambda: began.set() or done.wait(60)))
    await asyncio.to_thread(began.wait)
    await in_turn(done.set)
    assert await hanging
    with pytest.raises(ZeroDivisionError):
        await in_turn(divmod, 1, 0)
    assert not thread_turns._turn.locked()
