import subprocess
import sys

import pytest

from mendflow.base.errors import Unavailable
from mendflow.secrets import Vault

RACER = """
import pathlib, sys
from mendflow.secrets import Vault
vault = Vault(pathlib.Path(sys.argv[1]), {})
print(flush=True)
input()
print(vault.encrypt(b"mine").hex())
"""


def test_racing_processes_agree_on_one_private_key(tmp_path):
    state = tmp_path / "state"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    racers = [subprocess.Popen([sys.executable, "-c", RACER, state], **pipes) for _ in range(8)]
    for racer in racers:
        racer.stdout.readline()
    for racer in racers:
        racer.stdin.write("\n")
    vault = Vault(state, {})
    assert [vault.decrypt(bytes.fromhex(racer.communicate()[0])) for racer in racers] == [b"mine"] * 8
    assert [(file.name, file.stat().st_mode & 0o777) for file in state.iterdir()] == [("key", 0o600)]


def test_the_key_file_holds_what_the_variable_takes(tmp_path):
    sealed = Vault(tmp_path, {}).encrypt(b"canary")
    assert b"canary" not in sealed
    assert Vault(None, {"MENDFLOW_KEY": (tmp_path / "key").read_text()}).decrypt(sealed) == b"canary"


def test_a_wrong_or_missing_key_names_the_remedy(tmp_path):
    sealed = Vault(None, {"MENDFLOW_KEY": "right"}).encrypt(b"x")
    for environ in ({"MENDFLOW_KEY": "wrong"}, {}):
        with pytest.raises(Unavailable, match="set MENDFLOW_KEY"):
            Vault(tmp_path, environ).decrypt(sealed)
    assert not list(tmp_path.iterdir())


def test_damage_is_noticed():
    vault = Vault(None, {})
    sealed = vault.encrypt(b"x")
    for damaged in (sealed[:-1] + bytes([sealed[-1] ^ 1]), sealed[:6]):
        with pytest.raises(Unavailable, match="damaged"):
            vault.decrypt(damaged)
