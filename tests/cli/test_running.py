import json
import signal
import subprocess
import sys

import pytest

ECHO = "{steps: [{set: '{{ input }}'}]}"
# The pause lets the command learn the run's id before the step says that it holds.
HELD = "steps: [{sleep: 20ms}, 'steps:held', {action: 'steps:note', with: {name: after}}]"


def test_init_gives_a_working_project_and_overwrites_nothing(cli):
    cli.write("new/greetings.py", "def greet(name):\n    return 'mine'")
    assert cli.json("init", "new")["kept"] == ["greetings.py"]
    assert cli.json("check", "--project", "new") == {"errors": [], "warnings": []}
    assert cli.json("--project", "new", "run", "hello")["output"] == {"greeting": "mine"}


def test_check_shows_the_source_line_and_makes_no_store(cli):
    cli.workflow("steps:\n  - action: steps:ecko\n")
    shown = cli("check", exits=2).stdout
    assert "workflows/main.yaml:2: error:" in shown
    assert "2 │   - action: steps:ecko" in shown
    assert not (cli.folder / ".mendflow").exists()
    assert cli.json("run", "main", exits=2)["errors"][0]["line"] == 2


def test_schema_describes_both_kinds_of_file(cli):
    assert "steps" in cli.json("schema")["properties"]
    assert "vars" in json.loads(cli("schema", "--settings").stdout)["properties"]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["rnu"], "did you mean 'run'"),
        (["run"], "WORKFLOW"),
        (["run", "main", "--nope"], "--nope"),
        (["run", "mian"], "did you mean 'main'"),
        (["run", "workflows/main.yaml"], "did you mean 'main'"),
        (["run", "\udcff"], "not printable"),
        (["run", "main", "--input", '{"a": 1,\n?}'], "line 2, column 1"),
        (["run", "main", "--input", '{"a": 1, "a": 2}'], "'a' is repeated"),
        (["run", "main", "--input", "[" * 100_000], "nested"),
        (["run", "main", "--input", "steps.py"], "write @steps.py"),
        (["run", "main", "--input", "@absent.json"], "absent.json cannot be read"),
        (["redrive"], "either one INCIDENT"),
        (["redrive", "--since", "noon"], "is not a time"),
        (["show", "abc"], "no run 'abc'"),
        (["runs", "--project", "absent"], "no project folder"),
    ],
    ids=lambda value: ascii(value)[:40],
)
def test_a_refusal_is_json_that_names_the_cause(cli, words, cause):
    cli.workflow(ECHO)
    assert cause in json.loads(cli(*words, "--json", exits=2).stdout)["errors"][0]["message"]


def test_a_broken_store_is_a_message_and_not_a_traceback(cli):
    cli.write(".mendflow/store.db", "this is not a database" * 100)
    done = cli("runs", exits=2)
    assert done.stderr.startswith("error: ")
    assert "Traceback" not in done.stderr


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_input_is_read_as_windows_saves_it(cli, encoding):
    cli.workflow(ECHO)
    (cli.folder / "in (1).json").write_bytes('{\r\n"name": "Zoë"}\r\n'.encode(encoding))
    assert cli.json("run", "main", "--input", "@in (1).json")["output"] == {"name": "Zoë"}


def test_null_on_standard_input_is_not_a_missing_input(cli):
    cli.workflow(ECHO)
    assert cli.json("run", "main", "--input", "-", input="null")["input"] is None
    assert cli.json("run", "main")["input"] == {}


@pytest.mark.parametrize("as_json", [True, False])
def test_what_steps_print_is_masked_and_kept_out_of_the_json(cli, as_json):
    cli.env["MENDFLOW_SECRET_PEM"] = "first-line\nsecond-line"
    cli.workflow("steps: [{action: 'steps:noisy', with: {text: '{{ secrets.PEM }}'}}]")
    done = cli("run", "main", *["--json"] * as_json)
    printed = done.stderr if as_json else done.stdout
    assert all(f"{source} ***\n" in printed for source in ("print", "child", "slowly"))
    assert "error ***\n" in done.stderr
    assert "-line" not in done.stdout + done.stderr
    assert not as_json or json.loads(done.stdout)["status"] == "completed"


def test_run_waits_for_its_error_workflow_and_leaves_other_work_alone(cli):
    cli.with_alert()
    cli.workflow("steps: [{fail: broken}]")
    queued = cli.json("run", "main", "--detach")
    assert [handler["status"] for handler in cli.json("run", "main", exits=1)["handlers"]] == ["completed"]
    assert [run["id"] for run in cli.json("runs", "--status", "queued")] == [queued["id"]]
    assert "Ended 2 runs: 1 failed, 1 completed." in cli("drain").stdout


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_lets_the_attempt_finish_and_leaves_the_rest_for_drain(cli, number):
    cli.workflow(HELD)
    process = cli.start("run", "main", "--json")
    assert process.stderr.readline() == "holding\n"
    process.send_signal(number)
    assert process.stderr.readline().startswith("Stopping.")
    cli.write("go", "")
    out, err = process.communicate()
    assert (process.returncode, json.loads(out)["ended_at"], cli.calls) == (1, None, ["held"])
    assert "`mendflow drain` carries it on" in err
    assert [run["status"] for run in cli.json("drain")] == ["completed"]
    assert cli.calls == ["held", "after"]


def test_a_second_signal_quits_at_once_and_the_attempt_is_in_doubt(cli):
    cli.workflow(HELD)
    process = cli.start("run", "main", "--json")
    for _ in range(2):
        process.stderr.readline()
        process.send_signal(signal.SIGINT)
    assert "Quit." in process.communicate()[1]
    assert cli.json("drain")[0]["incidents"][0]["in_doubt"] == ["held"]


@pytest.mark.parametrize(("command", "status"), [("cancel", "cancelled"), ("terminate", "terminated")])
def test_a_run_that_another_process_holds_can_be_stopped(cli, command, status):
    cli.workflow("steps: [{action: 'steps:held', idempotent: true}]")
    holder = cli.start("run", "main", "--json")
    holder.stderr.readline()
    assert cli.json(command, cli.json("runs")[0]["id"])["status"] == status
    assert json.loads(holder.communicate()[0])["status"] == status


def test_messages_reach_a_waiting_run(cli):
    cli.workflow("""
        steps:
          - wait_for: first
          - {wait_for: second, steps: [{fail: too small, when: message < 5}, {set: "{{ message * 2 }}"}]}
    """)
    run = cli.json("run", "main", "--detach")["id"]
    assert cli.json("signal", run, "first")["status"] == "queued"
    assert "caused by WorkflowError" in cli("update", run, "second", "1", exits=1).stdout
    assert cli.json("update", run, "second", "6") == {"output": 12}
    assert cli.json("show", run)["status"] == "completed"


@pytest.mark.parametrize("words", [["--json"], []])
def test_a_run_with_no_terminal_imports_no_heavy_library(cli, words):
    cli.workflow("steps: ['steps:echo']")
    command = [sys.executable, "-X", "importtime", "-m", "mendflow", "run", "main", *words]
    log = subprocess.run(command, cwd=cli.folder, env=cli.env, capture_output=True, text=True, check=True).stderr
    imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "mendflow.engine" in imported
    assert not imported & {"rich", "aiohttp", "pydantic", "jsonschema", "cryptography", "fastapi"}
