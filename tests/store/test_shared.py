"""A store that outlives the project's folder needs a name and a key of its own."""

import shutil

import pytest

from mendflow import Engine
from mendflow.base.errors import Refused


@pytest.fixture
def release(tmp_path, monkeypatch):
    monkeypatch.setenv("MENDFLOW_KEY", "the key of this shop")

    def make(name, settings="name: shop"):
        (tmp_path / name / "workflows").mkdir(parents=True)
        (tmp_path / name / "mendflow.yaml").write_text(settings)
        (tmp_path / name / "workflows/main.yaml").write_text("steps: [{wait_for: go}, {set: '{{ input.n }}'}]")
        return tmp_path / name

    return make


async def test_without_a_key_it_is_refused_with_a_way_to_make_one(release, location, monkeypatch):
    folder = release("one")
    monkeypatch.delenv("MENDFLOW_KEY")
    with pytest.raises(Refused, match=r"needs MENDFLOW_KEY.*openssl rand"):
        await Engine(folder, store=location).__aenter__()
    async with Engine(folder) as engine:
        await engine.operations.set_secret("A", "some value")
    with pytest.raises(Refused, match=r"Set it to what .*\.mendflow/key holds"):
        await Engine(folder, store=location).__aenter__()


@pytest.mark.parametrize(
    ("settings", "said"), [("{}", "Add `name: one`"), ("vers: 1", "Add `name: one`"), ("name: [", r"mendflow\.yaml:1")]
)
async def test_without_a_name_it_is_refused(release, tmp_path, settings, said):
    with pytest.raises(Refused, match=said):
        await Engine(release("one", settings), store=tmp_path / "store.db").__aenter__()


@pytest.mark.parametrize("settings", ["name: shop", "{name: shop, vers: 1}"])
async def test_an_encrypted_run_goes_on_in_the_next_release_folder(release, location, settings):
    async with Engine(first := release("one"), store=location) as engine:
        run = await engine.start("main", {"n": 7, "headers": {"Set-Cookie": "session=0123456789abcdef"}})
    shutil.rmtree(first)
    async with Engine(release("two", settings), store=location) as engine:
        await engine.signal(run.id, "go")
        assert (await engine.wait(run.id)).output == 7
