import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
GUIDE = (ROOT / "docs/how-to/testing.md").read_text()
SHOP = """
import mendflow
from pathlib import Path

def note(name):
    with Path(__file__).with_name("calls").open("a") as calls:
        calls.write(name + " ")
    return {"name": name}

def pay(token):
    raise mendflow.StepError(f"{token} is refused", type="Declined", retryable=False, details={"code": "007"})
"""


def noting(name):
    return {"id": name, "action": "shop:note", "with": {"name": name}}


def test_the_project_of_init_passes_and_has_something_to_drill(folder):
    folder.command("init")
    report = folder.command("test", "--json", "--junit", "out/junit.xml")
    assert (report["failed"], report["unreached"]) == (0, [])
    assert "<testsuites" in (folder.path / "out/junit.xml").read_text()
    assert len(folder.command("drill", "hello", "--strict", "--json")["rows"]) > 4
    assert folder.command("explain", "hello", "--mermaid").startswith("flowchart TD\n")
    assert not (folder.path / ".mendflow").exists()


def test_a_real_failure_becomes_a_test_and_a_drill_without_its_secret(folder):
    folder.write("shop.py", SHOP).workflow([{"action": "shop:pay", "with": {"token": "{{ secrets.PAY }}"}}], "child")
    folder.workflow([{"for_each": ["1e3", "no"], "steps": [noting("one")]}, {"call": "child"}])
    secret = {"MENDFLOW_SECRET_PAY": "sk-live-12345678"}
    id = folder.command("run", "main", "--input", '{"sku": "1e3"}', "--json", exits=1, **secret)["id"]

    (result,) = folder.command("test", "--from-run", id, "--json", **secret)["tests"]
    assert result["run"]["input"] == {"sku": "1e3"}
    assert result["run"]["error"]["cause"]["details"] == {"code": "007"}
    text = (folder.path / result["file"]).read_text()
    assert "*** is refused" in text
    assert "sk-live" not in text
    folder.command("test", "--from-run", id, exits=2)

    drilled = folder.command("drill", "main", "--from-run", id, "--strict", "--json", exits=1)
    assert {row["step"] for row in drilled["rows"]} == {"one[0]", "child.pay"}
    assert (folder.path / "calls").read_text() == "one one "
    (refusal,) = folder.command("explain", "child", "--from-run", id, "--json", exits=2)["errors"]
    assert refusal["message"] == f"Run {id} is of `main`, not of `child`"


def test_an_injected_error_follows_its_run_to_another_process_and_no_further(folder):
    folder.write("shop.py", SHOP).workflow([noting("one"), noting("two")])
    folder.workflow({"triggers": [{"error": {"watch": "all"}}], "steps": [noting("alert")]}, "alert")
    assert "--dev" in folder.command("run", "main", "--fail", "two", "--json", exits=2)["errors"][0]["message"]
    id = folder.command("run", "main", "--dev", "--fail", "two=ServiceError", "--detach", "--json")["id"]
    folder.command("drain")
    run = folder.command("show", id, "--json")
    assert (run["error"]["type"], run["error"]["step"]) == ("ServiceError", "two")
    folder.command("run", "main", "--dev")
    folder.command("redrive", run["incidents"][0]["id"], "--original")
    assert (folder.path / "calls").read_text() == "one alert one two two "


def test_what_a_module_prints_while_an_injected_error_is_checked_is_masked_and_kept_out_of_the_json(folder):
    folder.write("shop.py", "import os\nprint('key', os.environ['MENDFLOW_SECRET_KEY'])\ndef pay(): ...")
    words, secret = ("run", "main", "--dev", "--fail", "pay", "--detach"), {"MENDFLOW_SECRET_KEY": "hunter2-hunter2"}
    folder.workflow(["shop:pay"])
    assert folder.command(*words, **secret).startswith("key ***\n")
    assert folder.command(*words, "--json", **secret)["status"] == "queued"


def test_the_fixture_runs_the_guides_example_and_shows_a_diff(folder):
    shutil.copytree(ROOT / "examples/shop/workflows", folder.path / "workflows")
    shutil.copy(ROOT / "examples/shop/mendflow.yaml", folder.path)
    (example,) = re.findall(r"```python\n(.*?)```", GUIDE, re.DOTALL)
    wrong = "def test_wrong(workflows):\n    workflows.run('orders', {'id': 'A', 'total': 1}, expect={})\n"
    folder.write("tests/test_orders.py", f"{example}\n{wrong}")
    command = [sys.executable, "-m", "pytest", "-q", "--disable-plugin-autoload", "-p", "mendflow.testing.plugin"]
    output = subprocess.run(command, cwd=folder.path, capture_output=True, text=True).stdout
    assert "1 failed, 1 passed" in output
    assert '+ "failed"' in output


def test_the_plugin_does_not_import_the_engine():
    code = "import sys, mendflow.testing.plugin; assert 'mendflow.engine' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(("command", "shown"), re.findall(r"```console\n\$ mendflow (.*?)\n(.*?)```", GUIDE, re.DOTALL))
def test_the_guide_shows_real_output(command, shown):
    words = [sys.executable, "-m", "mendflow", *shlex.split(command)]
    output = subprocess.run(words, cwd=ROOT, capture_output=True, text=True).stdout
    assert re.fullmatch(".*".join(map(re.escape, shown.split("[...]\n"))), output, re.DOTALL), output


def test_the_guides_test_file_is_the_examples():
    (shown,) = re.findall(r"```yaml\n(.*?)```", GUIDE, re.DOTALL)
    assert shown == (ROOT / "examples/shop/tests/orders.yaml").read_text()
