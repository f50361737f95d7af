"""Where a project's workflows in Python come from, and what becomes of their input."""

import subprocess
import sys
from dataclasses import dataclass

import pytest

import mendflow
from mendflow import Engine, Refused
from mendflow.engine.definitions.checking import check_project
from mendflow.secrets import Vault


def flow(result, name="main", keys=""):
    return f"import mendflow\n\n@mendflow.workflow({keys})\nasync def {name}():\n    return {result}\n"


def errors(folder):
    return [(each.file, each.line, each.message) for each in check_project(folder, Vault(None)).errors]


@dataclass
class Order:
    id: int
    note: str = "none"


@mendflow.workflow
async def typed(order: Order):
    return order.note


def test_files_modules_and_given_functions_make_one_project(write):
    folder = write(
        {
            "mendflow.yaml": "modules: [shop.flows]\nerror_workflow: alert",
            "shop/flows.py": flow(2, "listed"),
            "workflows/deep/flow.py": "from shop.flows import listed\n" + flow(1),
            "workflows/alert.py": flow(0, "alert", "triggers=[{'error': {}}]"),
            "workflows/caller.yaml": "steps: [{call: typed, with: {id: 1}}]",
        }
    )
    with Engine(folder, workflows=[typed]) as engine:
        assert [engine.run(id).output for id in ("main", "listed", "caller")] == [1, 2, "none"]
        assert engine.show(engine.runs(workflow="typed")[0].id).input == {"id": 1, "note": "none"}


def test_input_is_held_to_the_annotation_and_needs_no_file(tmp_path, monkeypatch):
    def made(number):
        @mendflow.workflow(id=f"made{number}")
        async def each(given=7):
            return [number, given]

        return each

    monkeypatch.setenv("MENDFLOW_KEY", "ab" * 32)
    (folder := tmp_path / "empty").mkdir()
    one, two = made(1), made(2)
    with Engine(folder, workflows=[typed, one, two], store=tmp_path / "elsewhere.db") as engine:
        assert engine.run(typed, Order(1, "x")).output == "x"
        assert engine.show(engine.start(typed, {"id": 1}).id).input == {"id": 1, "note": "none"}
        with pytest.raises(Refused, match=r"input: .*id") as refused:
            engine.run(typed, {"id": "seven"})
        assert refused.value.code == "INVALID_INPUT"
        assert [engine.run(one).output, engine.run(two, ["any"]).output] == [[1, 7], [2, ["any"]]]


@pytest.mark.parametrize(
    ("files", "file", "line", "words"),
    [
        ({"workflows/a.py": flow(1, keys="timeout='soon'")}, "workflows/a.py", 3, "timeout"),
        ({"workflows/a.py": flow(1, keys="on_error=[]")}, "workflows/a.py", 3, "`except`"),
        ({"workflows/a.py": flow(1, keys="error_workflow='nobody'")}, "workflows/a.py", 3, "no such workflow"),
        ({"workflows/a.py": flow(1), "workflows/main.yaml": "steps: []"}, "workflows/a.py", 3, "already used"),
        ({"workflows/a.py": "\nx = 1\ndef ("}, "workflows/a.py", 2, "SyntaxError"),
        ({"workflows/a.py": "import lib", "lib.py": "x = 1\n1 / 0"}, "lib.py", 2, "ZeroDivisionError"),
        ({"mendflow.yaml": "modules:\n  - nowhere"}, "mendflow.yaml", 2, "cannot import 'nowhere'"),
        ({"workflows/a.yaml": "steps: []\nbody: 'os:getcwd'"}, "workflows/a.yaml", 2, "`body`"),
    ],
)
def test_a_mistake_names_its_place(write, files, file, line, words):
    [found] = errors(write(files))
    assert found[:2] == (file, line)
    assert words in found[2]


def test_a_bad_edit_leaves_the_last_good_code_and_a_good_one_replaces_it(write):
    folder = write({"workflows/flow.py": flow(1), "workflows/other.yaml": "steps: [{set: 5}]"})
    with Engine(folder) as engine:
        assert engine.run("main").output == 1
        write({"workflows/flow.py": "def ("})
        assert list(engine.reload().broken) == ["main"]
        assert engine.run("main").output == 1
    with Engine(folder) as engine:
        for id in ("main", "perhaps_new"):
            with pytest.raises(Refused, match="SyntaxError"):
                engine.run(id)
        assert engine.run("other").output == 5
        write({"workflows/flow.py": flow(2)})
        assert engine.run("main").output == 2


def test_commands_that_only_read_import_nothing_of_the_users(write):
    folder = write({"workflows/flow.py": "open('imported', 'w').close()\n" + flow(1)})
    for command, imports in ((["run", "main"], True), (["runs"], False)):
        (folder / "imported").unlink(missing_ok=True)
        subprocess.run([sys.executable, "-m", "mendflow", *command], cwd=folder, check=True, capture_output=True)
        assert (folder / "imported").exists() == imports
