import asyncio

from mendflow.base.semaphore import Semaphore


async def test_a_holder_that_asks_again_at_once_keeps_its_place_and_nobody_else_takes_it():
    semaphore = Semaphore(1)
    assert semaphore.acquire("a") is None
    second = semaphore.acquire("b")
    semaphore.release("a")
    third = semaphore.acquire("c")
    assert semaphore.acquire("a") is None
    await asyncio.sleep(0)
    assert not second.done()
    semaphore.release("a")
    await second
    assert not third.done() and semaphore.acquire("a") is not None


async def test_no_place_is_lost_when_one_holder_releases_several():
    semaphore = Semaphore(2)
    assert [semaphore.acquire("a"), semaphore.acquire("a")] == [None, None]
    gone = semaphore.acquire("b")
    semaphore.release("a")
    semaphore.give_up(gone)
    semaphore.release("a")
    await asyncio.sleep(0)
    assert [semaphore.acquire(name) is None for name in "cde"] == [True, True, False]
