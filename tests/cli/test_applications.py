"""Commands on a store whose workflows only an application has."""

import json
import subprocess
import sys

import pytest

APP = """
import mendflow

@mendflow.workflow
async def welcome(name: str):
    return f"Hello, {name}"

def main():
    with mendflow.Engine(workflows=[welcome]) as engine:
        engine.drain()
"""


@pytest.mark.parametrize("launch", [["-c", "import app; app.main()"], ["-c", f"{APP}main()"]], ids=["module", "script"])
def test_a_command_queues_a_run_for_the_application(cli, launch):
    def application():
        subprocess.run([sys.executable, *launch], cwd=cli.folder, env=cli.env, check=True)

    cli.write("app.py", APP)
    application()
    assert "input: " in cli("run", "welcome", "--input", "7", exits=2).stderr
    done = cli("run", "welcome", "--input", '"Ada"', "--json")
    assert (json.loads(done.stdout)["status"], "is queued for a process" in done.stderr) == ("queued", True)
    application()
    assert [(run["status"], run["output"]) for run in cli.json("runs")] == [("completed", "Hello, Ada")]


def test_a_command_says_that_only_a_script_can_go_on_with_its_run(cli):
    script = (
        f"{APP}with mendflow.Engine(workflows=[welcome], background=False) as e: e.start(welcome, 'Ada', detach=True)"
    )
    subprocess.run([sys.executable, "-c", script], cwd=cli.folder, env=cli.env, check=True)
    done = cli("check", "--open", exits=2)
    assert "welcome was defined in a script" in done.stdout + done.stderr


def test_an_application_goes_on_at_once_with_a_run_that_a_command_left_stuck(cli):
    script = APP.replace("engine.drain()", "engine.idle()") + "main()"
    subprocess.run([sys.executable, "-c", script], cwd=cli.folder, env=cli.env, check=True)
    cli("run", "welcome", "--input", '"Ada"')
    cli("drain")
    assert [each["kind"] for each in cli.json("incidents")] == ["stuck"]
    subprocess.run([sys.executable, "-c", script], cwd=cli.folder, env=cli.env, check=True)
    assert [run["status"] for run in cli.json("runs")] == ["completed"]


FAILING = """
import sys
import mendflow

@mendflow.workflow
async def job():
    raise ValueError("It broke")

@mendflow.workflow(triggers=[{"error": {"watch": "all", "kinds": "all"}}])
async def alert(failure: dict):
    return failure["incident"]["phase"]

def main():
    with mendflow.Engine(workflows=[job, alert][: int(sys.argv[1])], background=False) as engine:
        engine.start(job, detach=True)
"""


def test_an_applications_error_workflow_hears_of_what_happens_in_another_process(cli):
    def fail_in_a_command(given):
        subprocess.run([sys.executable, "-c", "import app; app.main()", given], cwd=cli.folder, env=cli.env, check=True)
        assert "is gone" not in cli("drain").stderr
        cli("dismiss", cli.json("incidents")[0]["id"])
        cli("drain")
        return [run["output"] for run in cli.json("runs", "--workflow", "alert")]

    cli.write("app.py", FAILING)
    assert fail_in_a_command("2") == ["recovered", "opened"]
    assert len(fail_in_a_command("1")) == 2  # the application no longer has it


def test_an_applications_error_workflow_hears_of_a_files_workflow_until_a_person_lets_it_go(cli):
    def fail_in_a_command():
        cli("run", "broken", exits=1)
        cli("drain")
        return cli.json("runs", "--workflow", "alert")

    cli.write("workflows/broken.yaml", "steps: [fail: It broke]")
    cli.write("app.py", FAILING.replace("engine.start(job, detach=True)", "pass"))
    subprocess.run([sys.executable, "-c", "import app; app.main()", "2"], cwd=cli.folder, env=cli.env, check=True)
    assert [run["output"] for run in fail_in_a_command()] == ["opened"]

    (cli.folder / "app.py").unlink()
    assert len(fail_in_a_command()) == 2
    [stuck] = [each for each in cli.json("incidents") if each["kind"] == "stuck"]
    assert "dismiss this incident" in stuck["error"]["message"]
    cli("dismiss", stuck["id"])
    assert len(fail_in_a_command()) == 2


def test_an_error_workflow_stays_while_another_process_of_the_application_has_it(cli):
    cli.write("workflows/broken.yaml", "steps: [fail: It broke]")
    waiting = FAILING.replace(", background=False", "").replace("engine.start(job, detach=True)", "print(); input()")
    cli.write("app.py", waiting)
    command, pipes = [sys.executable, "-uc", "import app; app.main()"], subprocess.PIPE
    with subprocess.Popen([*command, "2"], cwd=cli.folder, env=cli.env, stdin=pipes, stdout=pipes) as with_alert:
        with_alert.stdout.readline()
        subprocess.run([*command, "1"], cwd=cli.folder, env=cli.env, input=b"\n", check=True)
        failed = json.loads(cli("run", "broken", "--json", exits=1).stdout)
        with_alert.communicate(b"\n")
    assert [each["workflow"] for each in failed["handlers"]] == ["alert"]


IN_ORDER = """
import mendflow

@mendflow.workflow
async def pack(order: int):
    return order

@mendflow.workflow(sequential=SEQUENTIAL)
async def ship(order: int):
    await mendflow.call(pack, order)
    await mendflow.wait_for("paid")

def main():
    with mendflow.Engine(workflows=[ship, pack], background=False) as engine:
        engine.start(ship, 1, detach=True)
        engine.start(ship, 2, detach=True)
"""


@pytest.mark.parametrize("sequential", [True, {"key": "all"}], ids=["whole", "by key"])
def test_another_process_keeps_to_an_applications_limits_and_finds_its_children(cli, sequential):
    cli.write("app.py", IN_ORDER.replace("SEQUENTIAL", repr(sequential)))
    subprocess.run([sys.executable, "-c", "import app; app.main()"], cwd=cli.folder, env=cli.env, check=True)
    cli("drain")
    found = sorted((run["workflow"], run["status"]) for run in cli.json("runs"))
    assert found == [("pack", "completed"), ("ship", "queued"), ("ship", "waiting")]


WITH_A_POOL = """
import mendflow

pool = None

@mendflow.step
def query():
    return pool.upper()

@mendflow.workflow
async def report():
    return await query()

def main():
    global pool
    with mendflow.Engine(workflows=[report]) as engine:
        failed = engine.run(report)
        pool = "rows"
        print(failed.incidents[0].id, flush=True)
        print(engine.wait(input()).output)
"""


@pytest.mark.parametrize("in_bulk", [False, True])
def test_a_run_is_left_to_the_application_that_has_set_up_what_it_needs(cli, in_bulk):
    cli.write("app.py", WITH_A_POOL)
    command, pipes = [sys.executable, "-c", "import app; app.main()"], subprocess.PIPE
    with subprocess.Popen(command, cwd=cli.folder, env=cli.env, stdin=pipes, stdout=pipes, text=True) as application:
        incident = application.stdout.readline().strip()
        redriven = cli.json("redrive", "--all")[0] if in_bulk else cli.json("redrive", incident)
        assert application.communicate(redriven["id"])[0] == "ROWS\n"
