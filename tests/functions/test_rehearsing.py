"""Tests, drills and explanations of workflows in Python, and how the server shows them."""

import asyncio
import subprocess
import sys
from dataclasses import dataclass

import httpx
import pytest

import mendflow
from mendflow import Engine, Refused
from mendflow.explain.loading import load
from mendflow.testing.bench import Bench
from mendflow.testing.drill import drill
from mendflow.testing.reading import case_of
from mendflow.testing.recording import recorded_test
from mendflow.testing.running import run_case, run_tests
from mendflow.testing.stage import Stage
from mendflow.testing.tracing import explained

ORDERS = """
    import asyncio, datetime, mendflow
    from dataclasses import dataclass
    class Declined(Exception): ...
    @dataclass
    class Paid:
        id: str
        at: datetime.date
    def release(hold, sku): ...
    def find(card): ...
    @mendflow.step(undo=release)
    def reserve(sku: str) -> int:
        return 7
    @mendflow.step(retry=3, verify=find)
    async def charge(card: str) -> Paid:
        await asyncio.sleep(0.001)
        if card == "bad":
            raise mendflow.StepError("no", type="Declined", retryable=False)
        return Paid(card, datetime.date(2030, 1, 1))
    @mendflow.step
    def send(n: int): ...
    @mendflow.workflow(on_failure="rollback")
    async def orders(card: str):
        await reserve("tea")
        try:
            paid = await charge(card)
        except Declined:
            paid = await charge(await mendflow.wait_for("card"))
        await mendflow.sleep(0.001)
        await mendflow.each([1, 2], send)
        return paid.id
    """
TESTS = """
    input: first
    tests:
      - mocks: {charge: Declined, "charge#2": {output: {id: second, at: "2030-01-01"}}}
        messages: [{name: card, body: other}]
        expect: {output: second, calls: {charge: 4}, with: {"charge#2": {card: other}}}
      - mocks: {"send[1]": DataError}
        expect: {error: DataError, undone: [reserve], steps: {"send[0]": completed}}
    """


@pytest.fixture
def folder(write):
    return write({"workflows/flow.py": ORDERS})


def test_mocks_go_by_id_or_path_and_raise_the_class_that_they_name(write, folder):
    write({"tests/orders.yaml": TESTS})
    report = run_tests(folder)
    assert [test.failure() for test in report.tests if not test.passed] == []
    assert [spot.what for spot in report.unreached] == ["verify of charge"]


def test_a_slip_in_a_name_and_a_result_that_does_not_fit_are_reported(folder):
    with Bench(folder) as bench:
        with pytest.raises(Refused, match="chrage"):
            bench.run("orders", "a", mocks={"chrage": "ok"})
        with pytest.raises(AssertionError, match="does not fit"):
            bench.run("orders", "a", mocks={"charge": {"output": 5}})


def test_the_fixture_takes_functions_exceptions_and_real_steps(tmp_path):
    @dataclass
    class Order:
        total: int

    @mendflow.step(timeout=1)
    async def doubled(order: Order, note="") -> int:
        await asyncio.sleep(0.001)
        return order.total * 2

    @mendflow.workflow
    async def main(order: Order):
        try:
            return await doubled(order, note="x")
        except KeyError:
            return "caught"

    with Bench(tmp_path) as bench:
        for keys, output in (
            ({"mocks": {"doubled": lambda order: order.total + 1}}, 5),
            ({"mocks": {"doubled": KeyError("a")}}, "caught"),
            ({"real": True}, 8),
            ({"real": ["doubled"]}, 8),
        ):
            assert bench.run(main, Order(4), **keys).run.output == output


def test_a_drill_needs_no_test(folder):
    result = drill(folder, "orders")
    rows = {(row.step, row.fault): row.outcome for row in result.rows if not row.after}
    assert result.notes == []
    assert rows["charge", "transient"].handled_by == ["retry"]
    assert rows["charge", "permanent"].undone == ["reserve"]
    assert rows["charge", "crash:applied"].status == "completed"
    assert "catch" in rows["charge", "Declined"].handled_by
    assert rows["send[0]", "crash"].in_doubt == ["send[0]"]
    assert any(row.step == "release" and row.after for row in result.rows)


def test_explain_has_the_steps_that_tests_reach(write, folder):
    steps = {step.id: step for step in explained(folder, "orders").steps}
    assert list(steps) == ["reserve", "release", "charge", "find", "sleep", "each", "send"]
    assert (steps["charge"].attempts, steps["send"].parent) == (3, "each")
    write({"tests/orders.yaml": TESTS})
    assert {"wait_for", "charge#2"} < {step.id for step in explained(folder, "orders").steps}


def test_a_run_becomes_a_test_and_the_server_shows_but_does_not_change_it(folder, monkeypatch):
    monkeypatch.setenv("MENDFLOW_TOKEN", token := "t" * 40)
    (folder / "mendflow.yaml").write_text("name: shop")
    (folder / "workflows/caller.yaml").write_text("steps: [{call: orders, with: '{{ input }}'}]")

    async def scene():
        async with Engine(folder) as engine:
            run = await engine.run("orders", "good")
            transport, headers = httpx.ASGITransport(engine.asgi()), {"authorization": f"Bearer {token}"}
            async with httpx.AsyncClient(
                transport=transport, base_url="http://localhost/api/v1", headers=headers
            ) as api:
                at = "/projects/shop/workflows/orders"
                for address in (f"/runs/{run.id}/diagram", f"{at}/diagram"):
                    drawn = (await api.get(address)).json()
                    assert [step["id"] for step in drawn["steps"]] == ["reserve", "charge", "sleep", "each"]
                for address in ("/projects/shop/workflows", "/projects/shop/palette", f"{at}/explanation"):
                    assert (await api.get(address)).status_code == 200
                assert (await api.get("/projects/shop/workflows/caller/draft")).json()["sketch"]["findings"] == []
                opened = (await api.get(f"{at}/draft")).json()
                assert opened["sketch"]["text"] == (folder / "workflows/flow.py").read_text()
                assert opened["sketch"]["fates"]["charge"]
                saved = await api.put(f"{at}/text", json={"text": "", "version": opened["version"]})
                assert "is in Python" in saved.text
                assert opened["sketch"]["text"] == (folder / "workflows/flow.py").read_text()
            return await recorded_test(engine, engine.hosting.catalog.project, run.id)

    test = asyncio.run(scene())
    result, _ = run_case(Stage(loaded := load(folder)), case_of(loaded.project, test))
    assert (result.passed, result.run.output) == (True, "good")


def test_init_writes_a_project_in_python_that_works(tmp_path):
    subprocess.run(
        [sys.executable, "-m", "mendflow", "init", "--python"], cwd=tmp_path, check=True, capture_output=True
    )
    assert [file.name for file in (tmp_path / "workflows").iterdir()] == ["hello.py"]
    assert (run_tests(tmp_path).passed, drill(tmp_path, "hello").passed) == (2, True)
    with Engine(tmp_path) as engine:
        assert engine.reload().warnings == []
        assert engine.run("hello", {"name": "Ada"}).output == {"greeting": "Hello, Ada!"}
        failed = engine.run("hello")
        assert engine.wait(failed.handlers[0].id).status == "completed"
