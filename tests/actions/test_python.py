import asyncio
import logging
import os
import sys

import pytest

from mendflow.base.errors import Unavailable

both_ways = pytest.mark.parametrize("isolate", [False, True])


@both_ways
@pytest.mark.parametrize("prefix", ["", "async "])
async def test_a_function_has_its_context_heartbeats_and_masked_logs(project, prefix, isolate, capfd, caplog):
    caplog.set_level(logging.INFO)
    project.vault.load({"KEY": "canary"})
    project.write(
        "shop.py",
        f"""
        import logging, mendflow
        {prefix}def work(n):
            context = mendflow.context()
            context.heartbeat(n)
            logging.getLogger(__name__).debug("left out")
            logging.getLogger(__name__).info("row %s", n)
            logging.warning("key %s", "canary")
            return [context.path, context.idempotency_key, context.last_heartbeat]
        """,
    )
    output = await project.start("shop:work", {"n": 3}, isolate=isolate, last_heartbeat=2)
    assert output == ["step[0]", project.context.idempotency_key, 2]
    assert await project.heartbeats.get() == 3
    lines = [(line["level"], line["message"]) for line in project.context.logs]
    assert lines == [("info", "row 3"), ("warning", "key ***")]
    assert "canary" not in capfd.readouterr().err


async def test_logs_are_bounded(project):
    project.write("shop.py", "import logging\ndef work():\n for n in range(3000): logging.warning('%s', n)")
    await project.start("shop:work")
    messages = [line["message"] for line in project.context.logs]
    assert (len(messages), messages[0], messages[-1]) == (1000, "0", "2999") and "left out" in messages[500]


@pytest.mark.parametrize(("prefix", "isolate"), [("", False), ("async ", False), ("", True)])
@pytest.mark.parametrize(
    ("statement", "type"),
    [
        ("raise ValueError('x') from KeyError()", "ValueError"),
        ("raise SystemExit(3)", "SystemExit"),
        ("import absent_module", "ModuleNotFoundError"),
        ("raise asyncio.CancelledError", "CancelledError"),
    ],
)
async def test_an_exception_comes_from_code_with_the_users_stack(project, prefix, isolate, statement, type):
    project.write("shop.py", f"import asyncio\n{prefix}def work():\n    {statement}")
    failure = await project.failure("shop:work", isolate=isolate)
    assert (failure.type, failure.from_code) == (type, True)
    assert failure.stack.count("File ") == 1 and "shop.py" in failure.stack


async def test_stop_iteration_does_not_hang_the_step(project):
    project.write("shop.py", "def work(): next(iter([]))")
    assert (await project.failure("shop:work")).type == "StopIteration"


async def test_a_thousand_blocking_calls_run_at_once(project):
    project.write("shop.py", "import threading\nall = threading.Barrier(1000)\ndef work(): return all.wait(60)")
    assert sorted(await asyncio.gather(*(project.start("shop:work") for _ in range(1000)))) == list(range(1000))


TYPED = """
from __future__ import annotations
import dataclasses, datetime, decimal, typing, msgspec, pydantic
if typing.TYPE_CHECKING:
    from nowhere import Unknown
@dataclasses.dataclass
class Line:
    count: int
class Order(pydantic.BaseModel):
    day: datetime.date
class Row(typing.TypedDict):
    n: int
class Packed(msgspec.Struct):
    n: int
def work(n: int = 0, text: str = None, ratio: float | None = None, lines: list[Line] = (), order: Order = None,
         price: decimal.Decimal = 0, other: Unknown = None, row: Row = None, packed: Packed = None, **rest: bool):
    return {name: repr(value) for name, value in locals().items()}
"""


@pytest.mark.parametrize(
    ("name", "given", "received"),
    [
        ("n", 3.0, "3"),
        ("text", None, "None"),
        ("ratio", 2, "2.0"),
        ("lines", [{"count": 1}], "[Line(count=1)]"),
        ("order", {"day": "2027-01-02"}, "Order(day=datetime.date(2027, 1, 2))"),
        ("price", "1.10", "Decimal('1.10')"),
        ("other", "x", "'x'"),
        ("row", {"n": 1}, "{'n': 1}"),
        ("packed", {"n": 1}, "Packed(n=1)"),
    ],
)
async def test_arguments_become_their_annotated_types(project, name, given, received):
    project.write("shop.py", TYPED)
    assert (await project.start("shop:work", {name: given}))[name] == received


@pytest.mark.parametrize(
    "params",
    [{"n": "7"}, {"n": True}, {"n": 1.5}, {"text": 7}, {"lines": [{"count": "1"}]}, {"row": {"n": "1"}}, {"x": 1}],
)
async def test_arguments_that_do_not_fit_are_a_data_error(project, params):
    project.write("shop.py", TYPED)
    failure = await project.failure("shop:work", params)
    assert (failure.type, failure.retryable) == ("DataError", False) and repr(*params) in failure.message


async def test_a_function_has_a_schema(project):
    project.write("shop.py", TYPED)
    schema = project.actions.schema_of("shop:work")
    assert schema["properties"]["n"] == {"type": "integer", "default": 0} and "Line" in schema["$defs"]


async def test_mistakes_name_the_cause_and_the_nearest_name(project):
    project.write("shop.py", "def reserve(sku, count=1): ...\nLIMIT = 3")
    project.write("broken.py", "\n1 / 0")
    project.write("typo.py", "def (")
    for action, params, expected in [
        ("htpp", {}, "'http'"),
        ("shop:reserv", {}, "'reserve'"),
        ("shp:reserve", {}, "'shop'"),
        ("shop:LIMIT", {}, "not a function"),
        ("broken:a", {}, "ZeroDivisionError: division by zero (broken.py, line 2)"),
        ("typo:a", {}, "typo.py, line 1"),
        ("shop:reserve", {"sku": 1, "cuont": 2}, "'count'"),
        ("shop:reserve", None, "needs the parameter 'sku'"),
        ("http", {}, "needs the parameter 'url'"),
    ]:
        [mistake] = project.actions.mistakes(project.step(action, params))
        assert expected in mistake
    assert not project.actions.mistakes(project.step("shop:reserve", "{{ input }}"))


async def test_a_module_may_make_its_functions_on_demand(project):
    project.write("probe.py", "def __getattr__(name):\n    return lambda **given: [name, given]")
    assert await project.start("probe:anything", {"a": 1}) == ["anything", {"a": 1}]


async def test_projects_keep_their_own_modules(make_project):
    projects = [make_project(), make_project()]
    for number, project in enumerate(projects):
        project.write("lib/values.py", f"N = {number}")
        project.write(
            "shop.py",
            """
            import importlib, lib.values
            def work():
                from lib import values
                assert values is lib.values is importlib.import_module("lib.values")
                return values.N
            """,
        )
    assert [await project.start("shop:work") for project in projects] == [0, 1]
    assert [await project.start("shop:work") for project in projects] == [0, 1]


@both_ways
async def test_a_module_named_like_a_standard_one_is_refused_and_hides_nothing(project, isolate, monkeypatch):
    monkeypatch.chdir(project.folder)
    project.write("json.py", "import json\ndef dump(): return json.dumps(1)")
    project.write("email.py", "from email.message import Message\nimport json\ndef send(): return json.dump()")
    project.write("shop.py", "import json\ndef work(): return json.dumps(1)")
    with pytest.raises(Unavailable, match=r"email\.py has the same name as a module of the standard library; rename"):
        await project.start("email:send", isolate=isolate)
    assert await project.start("shop:work", isolate=isolate) == "1"
    assert hasattr(sys.modules["email"], "message_from_bytes")


async def test_reload_sees_an_edit_of_the_same_size_and_time(project):
    project.write("shop.py", "from prices import N\ndef work(): return N")
    for number in (1, 2):
        project.write("prices.py", f"N = {number}")
        os.utime(project.folder / "prices.py", (1, 1))
        project.actions.reload()
        assert await project.start("shop:work") == number


async def test_what_could_not_be_found_is_tried_afresh(project):
    for source in ("import sibling", "from sibling import work", "def other(): ...", "def work(): return 1"):
        with pytest.raises(Unavailable):
            project.start("shop:work")
        project.write("shop.py" if "import" in source else "sibling.py", source)
    assert await project.start("shop:work") == 1


async def test_a_package_adds_an_action_through_its_entry_point(project, tmp_path, monkeypatch):
    (tmp_path / "greeter-1.dist-info").mkdir()
    (tmp_path / "greeter-1.dist-info/METADATA").write_text("Name: greeter\nVersion: 1")
    (tmp_path / "greeter-1.dist-info/entry_points.txt").write_text("[mendflow.actions]\ngreet = greeter:greet")
    (tmp_path / "greeter.py").write_text("def greet(name): return f'hello {name}'")
    monkeypatch.syspath_prepend(tmp_path)
    assert await project.start("greet", {"name": "Ada"}) == "hello Ada"


async def test_an_isolated_death_is_a_crash_that_keeps_its_logs(project):
    project.write("shop.py", "import logging, os\ndef work(): logging.info('bye'); os.kill(os.getpid(), 9)")
    failure = await project.failure("shop:work", isolate=True)
    assert (failure.type, failure.kind, failure.outcome_unknown) == ("CrashError", "server", True)
    assert project.context.logs[0]["message"] == "bye"


@pytest.mark.parametrize(
    ("result", "type"),
    [
        ("object()", "SerializationError"),
        ("float('nan')", "SerializationError"),
        ("'x' * 2**21", "PayloadTooLargeError"),
    ],
)
async def test_an_isolated_result_that_cannot_be_stored_is_an_unknown_outcome(project, result, type):
    project.write("shop.py", f"def work(): return {result}")
    failure = await project.failure("shop:work", isolate=True)
    assert (failure.type, failure.outcome_unknown) == (type, True)
