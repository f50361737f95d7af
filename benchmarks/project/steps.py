"""The benchmarks' actions. Each returns a small dict, as the peers' steps do."""

import asyncio
import itertools
import os

import mendflow

_hanging = itertools.count(1)


async def step(i: int) -> dict:
    return {"i": i, "ok": True}


def plain_step(i: int) -> dict:
    return {"i": i, "ok": True}


async def fail() -> None:
    raise ValueError("boom")


async def lose_reply() -> None:
    await asyncio.sleep(0.5)  # so that all items have begun before the first fails
    raise mendflow.StepError("No reply came", outcome_unknown=True)


async def handle(run: str) -> dict:
    return {"handled": run}


async def echo(value: object) -> object:
    return value


async def flaky() -> None:
    if mendflow.context().attempt < 3:
        raise ValueError("not yet")


async def unless_broken(i: int) -> int:
    if os.environ.get("BROKEN"):
        raise ValueError(f"order {i} cannot be sent")
    return i


async def hang_if_broken() -> None:
    if os.environ.get("BROKEN"):
        os.environ["HANGING"] = str(next(_hanging))
        await asyncio.Event().wait()
