import getpass
import json
import re
import shlex

import mendflow

ORDER = """
on_failure: stop
steps:
  - id: first
    action: steps:note
    with: {name: first}
    undo: [{id: back, action: "steps:needs", with: {file: undo}}]
  - {action: "steps:unsure", when: input.unsure | default(false)}
  - {action: "steps:needs", with: {file: "{{ input.file | default('fix') }}"}}
"""


def test_a_failure_shows_its_causes_and_a_command_that_recovers_it_from_anywhere(cli, tmp_path):
    cli.workflow(ORDER)
    shown = cli("run", "main", "--project", str(cli.folder), cwd=tmp_path, exits=1).stdout
    assert "Failed at needs\n  LookupError: fix is missing\n  caused by OSError: the disk says no\n" in shown
    assert re.findall(r'File ".*/(.*)", line', shown) == ["steps.py"]
    preview, redrive = (shlex.split(text, comments=True) for text in re.findall(r"mendflow (redrive .*)", shown))
    assert "keep    first\n  run     needs\n  repeat  nothing" in cli(*preview, cwd=tmp_path).stdout
    cli.write("fix", "")
    assert "✓ first  kept" in cli(*redrive, cwd=tmp_path).stdout
    assert (cli.calls, cli.json("incidents")) == (["first"], [])


def test_redrive_passes_on_its_options_and_names_the_user_in_the_audit_log(cli):
    cli.workflow(ORDER)
    incident = cli.incident()
    assert cli.json("redrive", incident, "--from", "first", "--dry-run")["repeated"] == ["first"]
    assert cli.json("redrive", incident, "--input", '{"file": "x"}', exits=1)["error"]["message"] == "x is missing"
    assert cli.json("redrive", incident, "--with", '{"file": "y"}', exits=1)["error"]["message"] == "y is missing"
    assert cli.json("redrive", incident, "--output", "null")["edits"] == {"output": None}
    with mendflow.Engine(cli.folder) as engine:
        assert {entry.actor for entry in engine.audit()} == {getpass.getuser()}


def test_a_bulk_redrive_exits_as_the_worst_did_and_names_what_it_skipped(cli):
    cli.workflow(ORDER)
    doubtful = cli.incident("--input", '{"unsure": true}')
    cli.incident("--input", '{"file": "never"}')
    cli.incident()
    cli.write("fix", "")
    assert cli.json("redrive", "--since", "2999-01-01") == []
    assert "and of 1 like it would" in cli("redrive", "--workflow", "main", "--dry-run", exits=3).stdout
    done = cli("redrive", "--all", "--rate", "100/s", "--json", exits=1)
    assert [run["status"] for run in json.loads(done.stdout)] == ["failed", "completed"]
    assert done.stderr.startswith(f"Skipped {doubtful}: ")
    assert "open, in doubt" in cli("incidents").stdout


def test_a_rollback_needs_the_doubt_settled_and_fails_while_its_undo_does(cli):
    cli.workflow(ORDER)
    incident = cli.incident("--input", '{"unsure": true}')
    assert "In doubt: unsure" in cli("show", incident).stdout
    assert "--assume" in cli("rollback", incident, exits=2).stderr
    assert "try the failed undo again" in cli("rollback", incident, "--assume", "not-applied", exits=1).stdout
    cli.write("undo", "")
    assert cli.json("rollback", incident)["state"] == "dismissed"


def test_an_undo_in_doubt_is_offered_no_redrive(cli):
    cli.write("bank.py", "def refund():\n    raise TimeoutError\n")
    cli.workflow("steps: [{action: log, with: {message: paid}, undo: ['bank:refund']}, {fail: Sold out}]")
    said = cli("rollback", cli.incident(), exits=1).stdout
    assert "it did not happen: try the failed undo again" in said
    assert "mendflow redrive" not in said


def test_parked_work_exits_with_3_and_dismissing_it_starts_the_recovered_handler(cli):
    cli.with_alert()
    cli.workflow("steps: [{fail: broken, on_error: break}]")
    (incident,) = cli.json("run", "main", exits=3)["incidents"]
    assert [(group["group"], group["count"]) for group in cli.json("incidents", "--groups")] == [(incident["group"], 1)]
    assert cli.json("dismiss", incident["id"])["state"] == "dismissed"
    assert cli.calls == ["opened", "recovered"]


def test_a_folder_that_holds_no_project_gives_no_all_clear(cli, tmp_path):
    (elsewhere := tmp_path / "elsewhere").mkdir()
    assert "holds no project" in cli("incidents", "--project", str(elsewhere), exits=2).stderr
    assert not any(elsewhere.iterdir())
