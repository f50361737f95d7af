import re
import shlex

TWO = """
on_failure: stop
steps:
  - {id: first, action: "steps:note", with: {name: first}, undo: [{id: back, action: "steps:note", with: {name: back}}]}
  - {for_each: [1, 2], steps: [{action: "steps:unsure"}]}
"""


def test_the_commands_that_a_doubt_suggests_settle_it(cli):
    cli.workflow("steps: [{parallel: [{id: a, action: 'steps:unsure'}, {id: b, action: 'steps:unsure'}]}]")
    shown = cli("run", "main", exits=1).stdout
    (incident,) = cli.json("incidents")
    assert all(f"idempotency key {each['idempotency_key']}" in shown for each in incident["doubts"])
    shown = cli(*shlex.split(re.search("mendflow (settle .*--output.*)", shown)[1], comments=True)).stdout
    assert "a is taken to have happened" in shown and "In doubt: b" in shown
    preview = cli.json("redrive", incident["id"], "--output", "2", "--dry-run")
    assert cli.json("redrive", incident["id"], "--output", "2", "--preview", preview["id"])["output"] == [{}, 2]


def test_a_bulk_command_that_skipped_anything_exits_with_3(cli):
    cli.workflow(TWO)
    incident = cli.incident()
    for words in (["redrive"], ["redrive", "--dry-run"], ["rollback"]):
        assert f"Skipped {incident}: Nobody knows" in cli(*words, "--all", exits=3).stdout
    assert "Rolled back 1 incident." in cli("rollback", "--all", "--assume", "not-applied").stdout
    cli.incident()
    assert [each["resolution"] for each in cli.json("dismiss", "--workflow", "main")] == ["dismissed"]
    assert cli.calls == ["first", "back", "first"]


def test_a_rollback_that_a_doubt_held_back_is_not_shown_as_done(cli):
    cli.workflow(TWO.replace("stop", "rollback"))
    assert ("failed, not rolled back" in cli("run", "main", exits=1).stdout, cli.calls) == (True, ["first"])


def test_a_real_redrive_says_when_its_edit_changes_nothing(cli):
    cli.workflow("steps: [{id: a, action: 'steps:needs', with: {file: fix}}]")
    shown = cli("redrive", cli.incident(), "--with", '{"file": "fix"}', exits=1)
    assert "--with changes nothing: a had these parameters already." in shown.stderr
    shown = cli("redrive", "--all", "--json", "--input", '{"unread": 1}', "--with", '{"file": "steps.py"}')
    assert ("which nothing that will run reads" in shown.stderr, "--with changes" in shown.stderr) == (True, False)
