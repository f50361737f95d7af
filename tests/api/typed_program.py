"""A user's program, for mypy to read. Each `type: ignore` marks a mistake, and mypy reports one that it misses."""

from collections.abc import Iterator
from typing import assert_type

from mendflow import Client, Engine, Incident, Run
from mendflow.api import views
from mendflow.api.blocking import BlockingApi
from mendflow.api.protocol import Api
from mendflow.journal.records import Ended


def in_the_journal(ended: Ended) -> None:
    ended.value["id"]  # type: ignore[index]


async def awaited(either: Api) -> None:
    (await either.run("orders")).output["id"].upper()
    assert_type(await either.omitting_over(0).show("id"), Run)
    assert_type(await either.redrive("id", wait=False, patch={"a": 1}, assume="applied"), Run)
    assert_type(await either.operations.pause("orders"), views.Workflow)
    await either.redrive("id", pach={})  # type: ignore[call-arg]
    await either.rollback_all(assume="maybe")  # type: ignore[arg-type]


def blocking(either: BlockingApi[Api]) -> None:
    assert_type(either.omitting_over(0).show("id"), Run)
    assert_type(either.redrive(incident="id", wait=False, patch={"a": 1}, assume="applied"), Run)
    assert_type(either.incidents(all=True, since=0), list[Incident])
    assert_type(either.operations.pause("orders"), views.Workflow)
    assert_type(either.operations.events(), Iterator[views.Event])
    either.redrive("id", pach={})  # type: ignore[call-arg]
    either.rollback_all(assume="maybe")  # type: ignore[arg-type]
    either.show()  # type: ignore[call-arg]
    either.shw("id")  # type: ignore[attr-defined]


async def both_awaited() -> None:
    async with Engine() as engine, Client("url", "token") as client:
        await awaited(engine)
        await awaited(client)


def both_blocking() -> None:
    with Engine() as engine, Client("url", "token") as client:
        blocking(engine)
        blocking(client)
        assert_type(engine.omitting_over(0).exec("name", ["true"]), Run)
        assert_type(engine.operations.keep_time(), None)
        assert_type(client.tokens(), list[views.Token])
        client.exec("name", ["true"])  # type: ignore[attr-defined]
