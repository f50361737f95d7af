"""A project's modules are the ones that Python itself would import."""

import importlib
import subprocess
import sys

import pytest

from mendflow.base.errors import Unavailable

STEP = "import pool\ndef work(): return [__name__, pool.value, %d]"


@pytest.fixture
def application(monkeypatch):
    """Imports a module from a project's folder, as the program around the engine would."""
    names = []

    def load(project, name):
        (project.folder / "workflows").mkdir(exist_ok=True)
        monkeypatch.syspath_prepend(project.folder)
        sys.modules.pop(name, None)
        names.append(name)
        return importlib.import_module(name)

    yield load
    for name in names:
        sys.modules.pop(name, None)


async def test_a_step_sees_what_the_application_set_also_after_an_edit(project, application):
    project.write("pool.py", "value = None")
    application(project, "pool").value = "open"
    hooks = [*sys.meta_path], [*sys.path_hooks], sys.path.count(str(project.folder))
    for number in (1, 2):
        project.write("shop.py", STEP % number)
        project.write("pool.py", f"value = {number}")
        project.actions.reload_if_changed()
        assert await project.start("shop:work") == ["shop", "open", number]
    await project.actions.close()
    assert (sys.meta_path, sys.path_hooks, sys.path.count(str(project.folder))) == hooks
    assert str(project.folder) not in sys.path_importer_cache  # each reload would go through those of closed projects


async def test_an_edit_leaves_the_modules_that_do_not_import_it_as_they_are(project):
    project.write("pool.py", "value = None")
    project.write("shop.py", STEP % 1)
    await project.start("shop:work")
    importlib.import_module("pool").value = "open"
    project.write("shop.py", STEP % 2)
    project.actions.reload_if_changed()
    assert await project.start("shop:work") == ["shop", "open", 2]


async def test_an_edit_of_what_a_step_imports_by_itself_is_noticed(project):
    project.write("shop.py", "import time\ndef work():\n    import prices\n    time.sleep(0.02)\n    return prices.N")
    for number in (1, 2):
        project.write("prices.py", f"N = {number}")
        project.actions.reload_if_changed()
        assert await project.start("shop:work") == number


@pytest.mark.parametrize("closed", [True, False])
async def test_another_projects_module_is_never_taken(make_project, closed):
    one, two = make_project(), make_project()
    one.write("shop.py", "def work(): return 1")
    one.write("workflows/orders.py", "N = 1")
    assert (await one.start("shop:work"), one.actions.modules.load("workflows.orders").N) == (1, 1)
    if closed:
        await one.actions.close()
    with pytest.raises(Unavailable, match="No module named 'shop'"):
        two.start("shop:work")
    two.write("workflows/orders.py", "N = 2")
    assert [each.actions.modules.load("workflows.orders").N for each in (two, one, two)] == [2, 1, 2]


async def test_what_the_application_imported_from_another_project_gives_way_and_comes_back(make_project, application):
    one, two = make_project(), make_project()
    one.write("pool.py", "value = 1")
    pool = application(one, "pool")
    two.write("pool.py", "value = 2")
    two.write("shop.py", STEP % 0)
    assert await two.start("shop:work") == ["shop", 2, 0]
    await two.actions.close()
    assert sys.modules["pool"] is pool


def test_a_script_that_opens_an_engine_is_not_imported_again(tmp_path):
    (tmp_path / "workflows").mkdir()
    (tmp_path / "workflows/main.yaml").write_text("steps: [{action: 'app:work'}]")
    (tmp_path / "app.py").write_text(
        "import mendflow\npool = None\ndef work(): return pool\n"
        "if __name__ == '__main__':\n    pool = 'open'\n"
        "    with mendflow.Engine() as engine: print(engine.run('main').output)\n"
    )
    assert subprocess.check_output([sys.executable, "app.py"], cwd=tmp_path, text=True) == "open\n"
