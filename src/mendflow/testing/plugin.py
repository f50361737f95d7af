"""The pytest plugin. Every pytest session loads it, so it imports the engine only when its fixture is used."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from mendflow.testing.bench import Bench


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addini("mendflow_project", "The Mendflow project's folder. Default: the nearest one above the test.")


@pytest.fixture
def workflows(request: pytest.FixtureRequest) -> Iterator["Bench"]:
    """Runs the Mendflow project's workflows with mocks, on a virtual clock."""
    from mendflow.testing.bench import Bench

    root = request.config.rootpath
    if written := request.config.getini("mendflow_project"):
        folder = root / written
    else:
        parents = request.path.parents
        folder = next((up for up in parents if (up / "workflows").is_dir() or (up / "mendflow.yaml").is_file()), root)
    with Bench(folder) as bench:
        yield bench
