import sys
import textwrap
import uuid
from types import ModuleType

import pytest
from support.postgres import postgres_server, postgres_url  # noqa: F401


@pytest.fixture(autouse=True)
def own_settings(monkeypatch):
    for name in ("MENDFLOW_STORE", "MENDFLOW_TEMPORAL", "MENDFLOW_URL", "MENDFLOW_TOKEN"):
        monkeypatch.delenv(name, raising=False)


class Application:
    """A project, and a module that the application has imported already. `app:` in a file stands for that module."""

    def __init__(self, folder):
        self.folder = folder
        self.module = ModuleType(f"app_{uuid.uuid4().hex}")

    def has(self, function):
        setattr(self.module, function.__name__, function)
        return function

    def write(self, settings="", **workflows):
        files = {"mendflow.yaml": f"name: shop\n{settings}"} | {f"workflows/{k}.yaml": v for k, v in workflows.items()}
        (self.folder / "workflows").mkdir(exist_ok=True)
        for name, text in files.items():
            (self.folder / name).write_text(textwrap.dedent(text).replace("app:", f"{self.module.__name__}:"))
        return self.folder


@pytest.fixture
def app(tmp_path, monkeypatch):
    made = Application(tmp_path)
    monkeypatch.setitem(sys.modules, made.module.__name__, made.module)
    return made
