"""`Engine` and `Client`, awaited and blocking, have the same operations with the same signatures."""

import inspect
import subprocess
import sys
from pathlib import Path

import pytest

from mendflow import Client, Refused, embedding
from mendflow.actions.builtin import redrive
from mendflow.api import blocking, requests
from mendflow.api.protocol import Api, OperationsApi
from mendflow.client import operations as remote
from mendflow.client.api import BlockingClient
from mendflow.engine import operations as local
from mendflow.engine.engine import Engine


def methods(cls):
    return {name: each for name, each in vars(cls).items() if inspect.isfunction(each) and not name.startswith("_")}


def test_mypy_passes_a_users_program_and_finds_its_mistakes():
    program = Path(__file__).with_name("typed_program.py")
    command = [sys.executable, "-m", "mypy", program]  # with another option, it could not use the cache of `make lint`
    result = subprocess.run(command, cwd=program.parents[2], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.parametrize(
    ("protocol", "front"),
    [(Api, Engine), (Api, Client), (OperationsApi, local.Operations), (OperationsApi, remote.Operations)],
)
def test_each_front_has_every_operation_as_the_protocol_spells_it(protocol, front):
    for name, method in methods(protocol).items():
        signature = inspect.signature(methods(front)[name])
        own = ("request", "connection")  # a webhook's, and an application's
        shared = [each for each in signature.parameters.values() if each.name not in own]
        assert signature.replace(parameters=shared) == inspect.signature(method), name


@pytest.mark.parametrize(
    ("front", "form"),
    [
        (Engine, embedding.BlockingEngine),
        (Client, BlockingClient),
        (local.Operations, local.BlockingOperations),
        (remote.Operations, blocking.BlockingOperations),
    ],
)
def test_every_method_has_a_blocking_form(front, form):
    # `at` only builds a path, and `deferring_python` is for an engine that is not open yet.
    assert methods(front).keys() - dir(form) - {"at", "deferring_python"} == set()


@pytest.mark.parametrize("name", ["Redrive", "Rollback", "RedriveAll", "RollbackAll", "DismissAll"])
def test_the_keywords_of_a_request_are_its_fields(name):
    keywords = getattr(requests, f"{name}Options").__optional_keys__
    assert keywords - {"on_progress"} == set(getattr(requests, name).__struct_fields__) - {"all"}


def test_a_workflow_cannot_answer_for_an_action_in_doubt():
    assert "assume" not in redrive.Parameters.__struct_fields__


def test_what_a_blocking_engine_derives_blocks_too(tmp_path):
    (tmp_path / "workflows").mkdir()
    (tmp_path / "workflows/a.yaml").write_text("steps: [fail: broken]")
    with embedding.Engine(tmp_path) as engine:
        run = engine.run("a")
        assert engine.omitting_over(0).show(run.id).status == "failed"
        assert engine.omitting_over(0).operations.health().ok
        with pytest.raises(Refused, match="options do not fit"):
            engine.redrive(run.incidents[0].id, start_from="")
        engine.acting_as("ada").dismiss(run.incidents[0].id)
        assert engine.audit()[0].actor == "ada"
