"""The source has no circle of imports, and the pages for contributors name files that exist."""

import graphlib
import re
from pathlib import Path

import grimp
import pytest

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


@pytest.mark.parametrize("page", ["CONTRIBUTING.md", "docs/architecture.md"])
def test_the_paths_on_a_page_exist(page):
    paths = re.findall(r"`([\w./-]+(?:/|\.(?:py|md|toml|tsx|sql)))`", (ROOT / page).read_text())
    folders = (ROOT, SOURCE, SOURCE / "engine")
    assert paths
    assert [path for path in paths if not any((folder / path).exists() for folder in folders)] == []
