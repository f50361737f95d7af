"""Secrets in a start's key, and the text of a `SecretStr` that a function returns or prints."""

import pytest
from cli.conftest import cli  # noqa: F401
from engine.conftest import local, shop  # noqa: F401
from support.postgres import postgres_server, postgres_url  # noqa: F401

from mendflow.secrets import Vault, vault

SOURCE = """
from pydantic import SecretStr

def login():
    return SecretStr("canary-" + "word")

def spill(password: SecretStr):
    print("printed", password.get_secret_value())
    return f"user:{password.get_secret_value()}"

def keep(password: SecretStr):
    return password

def measure(text: str):
    return len(text)
"""


@pytest.mark.parametrize("isolate", ["true", "false"])
def test_the_text_of_a_secret_that_a_function_returns_or_prints_is_hidden(cli, isolate):  # noqa: F811
    cli.write("own.py", SOURCE)
    cli.workflow(f"""
        steps:
          - own:login
          - {{action: "own:spill", with: {{password: "{{{{ login }}}}"}}, isolate: {isolate}}}
          - {{action: "own:measure", with: {{text: "{{{{ spill }}}}"}}}}
        output: "{{{{ [spill, measure] }}}}"
    """)
    done = cli("run", "main")
    assert all(text in done.stdout + done.stderr for text in ("printed ***", "user:***", ",16]"))
    (run,) = cli.json("runs")
    assert "canary" not in done.stdout + done.stderr + str(cli.json("show", run["id"]))
    assert not [file for file in (cli.folder / ".mendflow").glob("store*") if is_leaky(file)]


async def test_it_changes_no_answer_of_another_run_and_a_marked_result_costs_nothing(local):  # noqa: F811
    calls = {
        name: f"steps: [own:login, {{action: 'own:{name}', with: {{password: '{{{{ login }}}}'}}}}]"
        for name in ("keep", "spill")
    }
    local.write(**calls, other="steps: [{set: '{{ input }}'}]")
    (local.folder / "own.py").write_text(SOURCE)
    async with local.engine() as engine:
        await engine.run("keep")
        assert "canary-word" not in engine.core.vault.values()
        assert (await engine.run("spill")).output == "user:***"
        assert (await engine.run("other", "canary-word")).output == "canary-word"


def test_only_the_latest_of_them_are_searched_for(monkeypatch):
    monkeypatch.setattr(vault, "MOST_PASSED_ON", 2)
    known = Vault(None, {"MENDFLOW_SECRET_A": "the-named-one"})
    for number in range(4):
        known.learn({f"passed-on-{number}": [vault.PASSED_ON]})
    assert known.values() == {"the-named-one", "passed-on-2", "passed-on-3"}


@pytest.mark.parametrize("knows", [(True, True), (True, False), (False, True)], ids=["both", "first", "second"])
async def test_a_key_that_holds_a_secret_is_hashed_and_deduplicates_in_either_form(shop, monkeypatch, knows):  # noqa: F811
    shop.write(main="steps: [{set: 1}]")
    ids = set()
    for is_known in knows:
        with monkeypatch.context() as patch:
            if is_known:
                patch.setenv("MENDFLOW_SECRET_TOKEN", "canary-token")
            async with shop.engine() as engine:
                ids.add(id := (await engine.run("main", key="order 7 canary-token")).id)
                stored = await engine.core.store.read(lambda db, id=id: engine.core.run(db, id).key)
    assert (len(ids), "canary" in stored) == (1, not knows[0])


BODY = """
import mendflow, own
from pydantic import SecretStr

measure = mendflow.step(own.measure)

@mendflow.step
def login() -> SecretStr:
    return own.login()

async def refuse(text):
    raise ValueError(text)

@mendflow.workflow
async def child(text: str):
    return len(text)

@mendflow.workflow
async def main(given: SecretStr):
    text = "user:" + ({source}).get_secret_value()
    return {does}
"""


@pytest.mark.parametrize(
    ("source", "does", "exits", "shown"),
    [
        ("await login()", "await measure(text)", 0, "Output  16"),
        ("given", "await mendflow.call(child, text)", 0, "Output  16"),
        ("await login()", "text", 0, "user:***"),
        ("given", "text", 0, "user:***"),
        ("await login()", "print(text)", 0, "user:***"),
        ("await login()", "await refuse(text)", 1, "user:***"),
        ("await login()", "await mendflow.each([text], refuse)", 1, "user:***"),
        ("await login()", "await mendflow.each([text], refuse, on_error='break')", 3, "user:***"),
    ],
)
def test_the_text_of_a_secret_that_a_body_passes_on_is_hidden(cli, source, does, exits, shown):  # noqa: F811
    cli.write("own.py", SOURCE)
    cli.write("workflows/main.py", BODY.format(source=source, does=does))
    done = cli("run", "main", "--input", '"canary-text"', exits=exits)
    assert shown in done.stdout + done.stderr
    views = [cli.json("show", run["id"]) for run in cli.json("runs")]
    assert "canary" not in done.stdout + done.stderr + str(views)
    assert not [file for file in (cli.folder / ".mendflow").glob("store.db*") if is_leaky(file)]


def is_leaky(file):
    return file.is_file() and b"canary" in file.read_bytes()
