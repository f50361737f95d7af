"""The source has layers and no circle of imports, and the pages for contributors name files that exist."""

import graphlib
import re
import tomllib
from pathlib import Path

import grimp
import pytest

from mendflow.cli import COMMANDS
from mendflow.definition import model
from mendflow.definition.compile import STEP_KINDS
from mendflow.interpreter import steps
from mendflow.server.editor.changes import NEW_STEPS

ROOT = Path(__file__).parents[1]
SOURCE = ROOT / "src" / "mendflow"


def test_no_files_import_each_other():
    """Imports inside functions and under TYPE_CHECKING count too."""
    graph = grimp.build_graph("mendflow", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert "mendflow.engine.transaction" in imports["mendflow.engine.core"]
    try:
        graphlib.TopologicalSorter(imports).prepare()
    except graphlib.CycleError as error:
        pytest.fail(" imports ".join(reversed(error.args[1])))


@pytest.mark.parametrize("package", ["mendflow", "mendflow.engine"])
def test_every_module_is_in_a_layer(package):
    """import-linter lets a module that no layer names import anything. Its own `exhaustive` looks one level deep."""
    contracts = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["importlinter"]["contracts"]
    [layers] = [contract["layers"] for contract in contracts if contract.get("containers") == [package]]
    placed = {tuple(name.split(".")) for layer in layers for name in re.split(" [|:] ", layer)}
    folder = SOURCE.parent.joinpath(*package.split("."))
    modules = [file.relative_to(folder).with_suffix("").parts for file in folder.rglob("[!_]*.py")]
    assert modules
    assert [".".join(module) for module in modules if not any(module[: len(name)] == name for name in placed)] == []


def test_every_table_of_steps_has_every_kind():
    """The editor's tests then compile a step of each kind."""
    assert {*STEP_KINDS} == {*model.STEPS} == {*steps.KINDS} == {"action", *NEW_STEPS}


def test_the_reference_names_every_command():
    page = (ROOT / "docs/reference/commands.md").read_text()
    assert [name for name in COMMANDS if not re.search(rf"`{name}\b", page)] == []


@pytest.mark.parametrize("page", ["CONTRIBUTING.md", "docs/architecture.md"])
def test_the_paths_on_a_page_exist(page):
    paths = re.findall(r"`([\w./-]+(?:/|\.(?:py|md|toml|tsx|sql)))`", (ROOT / page).read_text())
    folders = (ROOT, SOURCE, SOURCE / "engine")
    assert paths
    assert [path for path in paths if not any((folder / path).exists() for folder in folders)] == []


@pytest.mark.parametrize("folder", [SOURCE, SOURCE / "engine"], ids=lambda folder: folder.name)
def test_the_architecture_page_names_every_part(folder):
    page = (ROOT / "docs/architecture.md").read_text()
    modules = [file.name for file in folder.glob("[!_]*.py")]
    packages = [f"{file.parent.name}/" for file in folder.glob("*/__init__.py")]
    assert modules and packages
    assert [name for name in (*modules, *packages) if f"`{name}`" not in page] == []
