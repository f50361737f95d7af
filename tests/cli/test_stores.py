"""Commands write only to a store and a project that somebody will read."""

import contextlib
import sqlite3
from pathlib import Path

import pytest


@pytest.mark.parametrize("words", [("tokens", "create", "ci"), ("secrets", "set", "API_TOKEN", "some-value")])
def test_they_are_refused_where_there_is_no_project_and_name_the_store_elsewhere(cli, words):
    assert "holds no project" in cli(*words, exits=2).stderr
    assert not (cli.folder / ".mendflow").exists()
    cli.workflow("steps: [{set: 1}]")
    done = cli(*words)
    assert str(cli.folder / ".mendflow/store.db") in done.stdout + done.stderr


def test_a_project_with_no_name_is_not_deployed_under_its_release_folders(cli):
    cli.workflow("steps: [{set: 1}]")
    cli.env |= {"MENDFLOW_STORE": str(cli.folder.parent / "store.db"), "MENDFLOW_KEY": "any"}
    assert "gives none" in cli("deploy", exits=2).stderr


def test_trying_the_open_runs_does_not_upgrade_their_store(cli):
    cli.workflow("steps: [{set: 1}]")
    (cli.folder / ".mendflow").mkdir()
    with contextlib.closing(sqlite3.connect(cli.folder / ".mendflow/store.db")) as db:
        db.executescript((Path(__file__).parents[1] / "store/formats/3.sql").read_text())
        assert "does not upgrade it" in cli("check", "--open", exits=2).stderr
        assert db.execute("SELECT max(version) FROM migrations").fetchone() == (3,)


def test_a_store_that_was_copied_says_so_once(cli):
    cli.workflow("steps: []")
    cli("run", "main")
    cli.write(".mendflow/store.db-moved", "postgresql://127.0.0.1/flows")
    assert cli("run", "main", exits=2).stderr.count("was copied to") == 1
    assert cli("runs").stderr.count("set MENDFLOW_STORE") == 1
    assert "Free some space" not in cli("doctor", exits=1).stdout
