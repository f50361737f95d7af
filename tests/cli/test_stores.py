"""`tokens` and `secrets` write only to a project's store, and say which."""

import pytest


@pytest.mark.parametrize("words", [("tokens", "create", "ci"), ("secrets", "set", "API_TOKEN", "some-value")])
def test_they_are_refused_where_there_is_no_project_and_name_the_store_elsewhere(cli, words):
    assert "holds no project" in cli(*words, exits=2).stderr
    assert not (cli.folder / ".mendflow").exists()
    cli.workflow("steps: [{set: 1}]")
    done = cli(*words)
    assert str(cli.folder / ".mendflow/store.db") in done.stdout + done.stderr
