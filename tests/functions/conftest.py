import textwrap

import pytest


@pytest.fixture(autouse=True)
def own_settings(monkeypatch):
    for name in ("MENDFLOW_STORE", "MENDFLOW_TEMPORAL", "MENDFLOW_URL", "MENDFLOW_TOKEN"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def write(tmp_path):
    """Writes files of the project, and gives its folder."""

    def write(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(textwrap.dedent(text).lstrip("\n"))
        return tmp_path

    return write
