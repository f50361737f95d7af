"""The store knows its key, and nothing is written or run with another."""

import asyncio
import shutil
import subprocess
import sys

import pytest

from mendflow import Engine
from mendflow.base.errors import Refused, Unavailable
from mendflow.engine.maintenance import key_guard
from mendflow.engine.offline import copy_store
from mendflow.secrets import Vault
from mendflow.store import migrate
from mendflow.store.queries import keys, secrets, tables

COOKIE = {"headers": {"Set-Cookie": "session=0123456789abcdef"}}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    for name in ("MENDFLOW_KEY", "MENDFLOW_STORE", "MENDFLOW_URL"):
        monkeypatch.delenv(name, raising=False)
    (tmp_path / "shop/workflows").mkdir(parents=True)
    (tmp_path / "shop/mendflow.yaml").write_text("name: shop")
    (tmp_path / "shop/workflows/main.yaml").write_text("steps: [{set: 1}]")
    return tmp_path / "shop"


async def queue(folder, input=COOKIE, **options):
    async with Engine(folder, background=False, **options) as engine:
        return await engine.start("main", input, detach=True)


async def test_after_a_restore_without_the_key_nothing_runs_and_no_second_key_is_made(folder):
    await queue(folder)
    shutil.move(key := folder / ".mendflow/key", folder / "safe")
    with pytest.raises(Unavailable, match="there is no key"):
        await Engine(folder).__aenter__()
    async with Engine(folder, background=False) as engine:
        for work in (engine.run("main"), engine.run("main", COOKIE), engine.operations.set_secret("A", "b" * 9)):
            with pytest.raises(Unavailable, match="there is no key"):
                await work
        assert await engine.incidents() == []
        (error,) = [each for each in await engine.operations.doctor() if each.level == "error"]
        assert error.check == "key" and "there is no key" in error.message
    assert not key.exists()
    shutil.move(folder / "safe", key)
    async with Engine(folder, background=False) as engine:
        assert [run.status for run in await engine.drain()] == ["completed"]
        assert {each.level for each in await engine.operations.doctor() if each.check == "key"} == {"ok"}


async def test_of_two_keys_that_meet_a_new_store_only_one_gets_in(location, open_store):
    async def writer(key):
        store, vault = await open_store(location), Vault(None, {"MENDFLOW_KEY": key})
        await key_guard.install(store, vault, shared=False, background=True)
        return store, lambda db: secrets.put(db, "", key, vault.encrypt(b"x"))

    writers = [await writer("one"), await writer("other")]
    ends = await asyncio.gather(*(store.write(work) for store, work in writers), return_exceptions=True)
    (refusal,) = filter(None, ends)
    assert "another key" in str(refusal)
    assert len(await writers[0][0].read(lambda db: secrets.named(db, ""))) == 1


async def test_a_shared_store_refuses_another_key_before_anything_is_encrypted(folder, location, monkeypatch):
    monkeypatch.setenv("MENDFLOW_KEY", "first")
    await queue(folder, {}, store=location)
    monkeypatch.setenv("MENDFLOW_KEY", "second")
    with pytest.raises(Unavailable, match="another key"):
        await Engine(folder, store=location).__aenter__()


async def test_a_store_of_format_3_learns_its_keys_from_its_data(location, open_store, monkeypatch):
    vaults = [Vault(None, {"MENDFLOW_KEY": f"key {n}"}) for n in range(4)]
    secret, blob, record, entry = (vault.encrypt(b"{}") for vault in vaults)

    def fill(db):
        db.execute("INSERT INTO secrets VALUES ('', 'A', ?)", (secret,))
        db.many("INSERT INTO blobs VALUES (?, ?)", [("a", b"!" + blob), ("b", b'"!not encrypted"')])
        db.execute("INSERT INTO records VALUES ('', 't', 'k', ?)", (tables._as_text(b"#" + record),))
        db.execute("INSERT INTO journal VALUES ('r', '', 'k', 1, 'done', ?)", (b"+!" + entry,))

    with monkeypatch.context() as patch:
        patch.setitem(migrate.__globals__, "_FILES", migrate.__globals__["_FILES"][:3])
        await (await open_store(location)).write(fill)
    upgraded = await open_store(location)
    assert await upgraded.read(keys.fingerprints) == {vault.fingerprint() for vault in vaults}


async def test_a_copy_brings_its_key_and_never_adds_a_second(folder, postgres_url, monkeypatch):
    async with Engine(folder, store=postgres_url, background=False) as engine:  # tried first, with a new key
        await engine.operations.doctor()
    monkeypatch.delenv("MENDFLOW_KEY")
    other = shutil.copytree(folder, folder.with_name("other"))
    (other / "mendflow.yaml").write_text("name: other")
    await queue(folder), await queue(other)
    await copy_store(folder, None, postgres_url)
    with pytest.raises(Refused, match="another key"):
        await copy_store(other, None, postgres_url)
    monkeypatch.setenv("MENDFLOW_KEY", (folder / ".mendflow/key").read_text())
    async with Engine(folder, store=postgres_url, background=False) as engine:
        assert [run.status for run in await engine.drain()] == ["completed"]


async def test_a_lost_key_is_given_up_only_on_purpose(folder):
    async with Engine(folder) as engine:
        await engine.run("main", COOKIE)
    (folder / ".mendflow/key").unlink()
    command = [sys.executable, "-m", "mendflow", "key", "forget", "--project", folder]
    assert subprocess.run(command, capture_output=True).returncode == 2
    subprocess.run([*command, "--yes"], check=True, capture_output=True)
    async with Engine(folder) as engine:
        assert (await engine.run("main", COOKIE)).status == "completed"
        assert [each.action for each in await engine.audit()] == ["forget key"]
