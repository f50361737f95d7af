import asyncio
import fcntl
import os
import subprocess
import sys

import psutil
import pytest

from mendflow.base.errors import Failed, Unavailable
from mendflow.base.values import encode

# An engine in miniature: runs one action, and then what follows.
OWNER = """
import asyncio, json, pathlib, sys, types
from mendflow.actions import Actions
from mendflow.base.context import Context
from mendflow.secrets import Vault
actions = Actions(pathlib.Path.cwd(), types.SimpleNamespace(vault=Vault(None), payload_limit=10**6))
name, isolate, params, seconds = json.loads(sys.argv[1])
async def main():
    step = asyncio.ensure_future(actions.executor(name, isolate)(params, Context("r", "p", 1, "i")))
    await asyncio.wait([step], timeout=seconds)
asyncio.run(main())
print(sorted({"aiohttp", "cryptography", "pydantic"} & set(sys.modules)))
"""
HANGS = "import os, time\ndef hang():\n    open('pid', 'w').write(f'{os.getpid()}\\n')\n    time.sleep(600)"
HANGING = [("shell", False, {"command": ["sh", "-c", "sleep 600 & echo $! > pid; wait"]}), ("shop:hang", True, {})]


def owner(project, *arguments):
    return subprocess.Popen(
        [sys.executable, "-c", OWNER, encode(arguments)], cwd=project.folder, stdout=subprocess.PIPE
    )


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.01)


async def started(project):
    file = project.folder / "pid"
    await until(lambda: file.exists() and file.read_text().endswith("\n"))
    return int(file.read_text())


def is_dead(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize(("action", "isolate", "params"), HANGING)
async def test_a_child_holds_no_lock_and_is_killed_on_cancel(project, action, isolate, params, monkeypatch):
    monkeypatch.chdir(project.folder)
    project.write("shop.py", HANGS)
    with (project.folder / "lock").open("w") as lock:
        os.set_inheritable(lock.fileno(), True)
        fcntl.flock(lock, fcntl.LOCK_EX)
        task = project.start(action, params, isolate=isolate)
        pid = await started(project)
    with (project.folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    assert not is_dead(pid)
    task.cancel()
    await until(lambda: is_dead(pid))


@pytest.mark.parametrize("hanging", HANGING)
async def test_a_child_dies_with_its_owner(project, hanging):
    project.write("shop.py", HANGS)
    with owner(project, *hanging, 60) as process:
        pid = await started(project)
        assert not is_dead(pid)
        process.kill()
    await until(lambda: is_dead(pid))


async def test_a_hung_thread_does_not_block_exit_and_nothing_heavy_is_imported(project):
    project.write("shop.py", "import time\ndef hang(a: list[int], b: float | None): time.sleep(600)")
    output, _ = owner(project, "shop:hang", False, {"a": [1], "b": 2}, 0.2).communicate(timeout=60)
    assert output == b"[]\n"


async def test_arguments_stay_arguments(project):
    output = await project.start("shell", {"command": ["echo", "$HOME; ls", 7, True]})
    assert output == {"stdout": "$HOME; ls 7 true\n", "stderr": "", "code": 0}


async def test_a_command_has_its_input_and_folder_but_not_our_secrets(project, monkeypatch):
    for name in ("MENDFLOW_SECRET_A", "MENDFLOW_KEY", "MENDFLOW_TOKEN"):
        monkeypatch.setenv(name, "canary")
    params = {"command": ["sh", "-c", "cat; pwd; env"], "stdin": "x" * 300_000, "env": {"N": 1}}
    stdout = (await project.start("shell", params))["stdout"]
    assert stdout.startswith("x" * 300_000 + str(project.folder)) and "\nN=1\n" in stdout and "canary" not in stdout


async def test_a_failing_command_gives_its_code_and_output(project):
    params = {"command": ["sh", "-c", "echo out; echo why >&2; exit 3"], "stdin": "x" * 300_000}
    failure = await project.failure("shell", params)
    assert (failure.type, failure.message) == ("CommandError", "sh exited with code 3: why")
    assert failure.details == {"code": 3, "stdout": "out\n", "stderr": "why\n"}


@pytest.mark.parametrize(
    ("command", "type"),
    [
        (["no-such-program"], "CommandError"),
        ("ls -l", "DataError"),
        ([], "DataError"),
        (["echo", "\0"], "DataError"),
        (["yes"], "PayloadTooLargeError"),
    ],
)
async def test_a_hopeless_command_is_not_retried(project, command, type):
    failure = await project.failure("shell", {"command": command})
    assert (failure.type, failure.retryable) == (type, False)


ISOLATED = """
import os, random, subprocess, time
import psutil
calls = []
def look():
    calls.append(1)
    return {"calls": len(calls), "pid": os.getpid(), "random": random.random(), "forker": os.getppid(),
            "files": psutil.Process().num_fds(), "folder": os.getcwd(), "zone": time.tzname[0],
            "umask": os.umask(0), "stdin": open("/dev/stdin").read()}
def wait(code=None):
    open("pid", "w").write(f"{os.getpid()}\\n")
    while not os.path.exists("go"):
        time.sleep(0.01)
    return "done" if code is None else os._exit(code)
def scatter():
    left = subprocess.Popen(["sleep", "600"])
    os.setsid()
    open("left", "w").write(str(left.pid))
    wait()
"""


@pytest.fixture
def isolated(project, monkeypatch):
    monkeypatch.chdir(project.folder)
    project.write("shop.py", ISOLATED)
    return lambda name, **params: project.start(f"shop:{name}", params, isolate=True)


async def test_isolated_attempts_share_no_state_and_no_file(project, isolated):
    alone = await isolated("look")
    waiting = isolated("wait")
    await started(project)
    seen = [alone, *await asyncio.gather(*(isolated("look") for _ in range(5)))]
    assert {(each["calls"], each["files"], each["forker"]) for each in seen} == {(1, alone["files"], alone["forker"])}
    assert len({each["pid"] for each in seen}) == len({each["random"] for each in seen}) == 6
    (project.folder / "go").touch()
    assert await waiting == "done"


async def test_an_isolated_attempt_sees_the_present_surroundings_and_code(project, isolated, monkeypatch, tmp_path):
    first = await isolated("look")
    waiting = isolated("wait")
    await started(project)
    monkeypatch.setenv("TZ", "ABC-3")
    assert (await isolated("look"))["zone"] == "ABC"
    umask = os.umask(0o076)
    try:
        assert (await isolated("look"))["umask"] == 0o076
    finally:
        os.umask(umask)
    monkeypatch.chdir(tmp_path)
    assert (await isolated("look"))["folder"] == str(tmp_path)
    project.write("shop.py", "def look(): return 'edited'")
    assert await isolated("look") == "edited"
    (project.folder / "go").touch()
    assert await waiting == "done"
    await until(lambda: not psutil.pid_exists(first["forker"]))


async def test_cancel_kills_an_isolated_attempt_that_left_its_group_and_what_it_started(project, isolated):
    task = isolated("scatter")
    pids = [await started(project), int((project.folder / "left").read_text())]
    task.cancel()
    await until(lambda: all(map(is_dead, pids)))


async def test_an_attempt_cancelled_while_the_forker_starts_never_begins(project, isolated):
    task = isolated("wait")
    await asyncio.sleep(0)
    task.cancel()
    forker = psutil.Process((await isolated("look"))["forker"])
    await until(lambda: not forker.children())
    assert not (project.folder / "pid").exists()


@pytest.mark.parametrize("code", [None, 3])
async def test_the_forkers_death_changes_no_outcome(project, isolated, code):
    task = isolated("wait", code=code)
    forker = psutil.Process(await started(project)).parent()
    forker.kill()
    await until(lambda: not forker.is_running())
    (project.folder / "go").touch()
    if code is None:
        assert await task == "done"
    else:
        with pytest.raises(Failed) as raised:
            await task
        assert (raised.value.failure.type, raised.value.failure.outcome_unknown) == ("CrashError", True)
    assert (await isolated("look"))["forker"] != forker.pid


async def test_a_forker_that_cannot_start_is_the_engines_fault_and_not_an_attempt(project, isolated, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(Unavailable, match="nothing was run"):
        patch.setenv("PYTHONHOME", "/nowhere")
        await isolated("wait")
    assert (await isolated("look"))["calls"] == 1


async def test_the_forker_ends_when_its_engine_closes(project, isolated):
    forker = (await isolated("look"))["forker"]
    await project.actions.close()
    assert not psutil.pid_exists(forker)


async def test_a_forker_that_is_still_starting_ends_when_its_engine_closes(project, isolated):
    def others():
        return [each for each in psutil.process_iter(["cwd"]) if each.pid != os.getpid()]

    task = isolated("wait")
    await asyncio.sleep(0)
    task.cancel()
    await project.actions.close()
    await until(lambda: all(each.info["cwd"] != str(project.folder) for each in others()))


@pytest.mark.parametrize("forker_dies_first", [False, True])
async def test_nothing_isolated_outlives_a_killed_owner(project, forker_dies_first):
    project.write("shop.py", HANGS)
    with owner(project, "shop:hang", True, {}, 60) as process:
        forker = psutil.Process(await started(project)).parent()
        root_run = psutil.Process(process.pid).children(recursive=True)
        assert forker in root_run
        if forker_dies_first:
            forker.kill()
        process.kill()
    await until(lambda: all(is_dead(each.pid) for each in root_run))
