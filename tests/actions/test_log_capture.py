"""An engine keeps what actions log, and is a quiet guest in the logging of the program around it."""

import io
import json
import logging
import logging.handlers
import subprocess
import sys

import pytest

from mendflow import Engine

SECRET = "canary-value"
STEPS = """
import logging

def work(word):
    log = logging.getLogger("host.steps")
    log.info("trying %s", word)
    try:
        raise ValueError(word)
    except ValueError:
        log.exception("failed with %s", word)
"""


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.setenv("MENDFLOW_SECRET_A", SECRET)
    monkeypatch.setattr("mendflow.actions.log_capture._vaults", set())  # other tests leave engines that have crashed
    (tmp_path / "workflows").mkdir()
    (tmp_path / "mendflow.yaml").write_text("name: guest")
    (tmp_path / "steps.py").write_text(STEPS)
    steps = "steps: [{action: 'steps:work', with: {word: '{{ input.word }}'}}]"
    (tmp_path / "workflows/main.yaml").write_text(steps)
    (tmp_path / "workflows/private.yaml").write_text(f"confidential: true\n{steps}")
    return tmp_path


@pytest.fixture
def host():
    """A logger of the program, without a level, whose records are in `records` and whose output is in `text`."""
    logger, memory = logging.getLogger("host"), logging.handlers.BufferingHandler(100)
    logger.records, logger.text = memory.buffer, io.StringIO()
    logger.handlers = [logging.StreamHandler(logger.text), memory]
    yield logger
    logger.handlers, logger.propagate = [], True
    logger.setLevel(logging.NOTSET)


async def kept(engine, word="it"):
    run = await engine.show((await engine.run("main", {"word": word})).id)
    return [line["message"] for line in run.steps[0].attempts[0].logs]


def settings(*loggers):
    each = [(logger.level, [(handler, [*handler.filters]) for handler in logger.handlers]) for logger in loggers]
    return each, dict(vars(logging.Logger))


@pytest.mark.parametrize("propagate", [True, False])
async def test_the_program_gets_what_its_levels_ask_for_masked_and_with_the_exception(project, host, propagate):
    host.propagate = propagate
    async with Engine(project) as engine:
        (error,) = await kept(engine, SECRET)
        host.info("below the program's level")
        host.warning("outside %s", "an action")
    assert error.startswith("failed with ***\nTraceback") and error.endswith("ValueError: ***")
    assert host.text.getvalue() == f"{error}\noutside an action\n"
    assert [record.exc_info and record.exc_info[0] for record in host.records] == [ValueError, None]


async def test_no_logger_is_changed_and_nothing_is_left_once_the_last_engine_has_closed(project, host):
    host.setLevel(logging.INFO)
    before, factory = settings(logging.root, host), logging.getLogRecordFactory()
    async with Engine(project) as last:
        await kept(last)
        async with Engine(project) as first:
            await first.run("private", {"word": "it"})
        assert settings(logging.root, host) == before
        assert (await kept(last, SECRET))[0] == "trying ***"
    assert logging.getLogRecordFactory() is factory


@pytest.mark.parametrize("wraps", [True, False])
async def test_a_record_factory_that_the_program_sets_meanwhile_works_and_stays(project, host, request, wraps):
    factory = logging.getLogRecordFactory()
    request.addfinalizer(lambda: logging.setLogRecordFactory(factory))
    async with Engine(project) as engine:
        await kept(engine)
        inner = logging.getLogRecordFactory() if wraps else logging.LogRecord

        def own(*args, **named):
            record = inner(*args, **named)
            record.tenant = "acme"
            return record

        logging.setLogRecordFactory(own)
        assert len(await kept(engine, SECRET)) == 1
    assert (host.records[-1].tenant, host.records[-1].message) == ("acme", "failed with ***")
    assert logging.getLogRecordFactory() is own


def test_the_command_keeps_info_lines_and_does_not_print_them(project):
    command = [sys.executable, "-m", "mendflow", "run", "main", "--input", '{"word": "it"}', "--json"]
    ended = subprocess.run(command, cwd=project, capture_output=True, text=True, check=True)
    assert json.loads(ended.stdout)["steps"][0]["attempts"][0]["logs"][0]["message"] == "trying it"
    assert "with it" not in ended.stderr and "trying" not in ended.stderr


async def test_a_handler_that_comes_later_gets_nothing_of_a_confidential_run(project, host):
    handlers, host.handlers = host.handlers, []
    async with Engine(project) as engine:
        await kept(engine)
        host.handlers = handlers
        await engine.run("private", {"word": "gout"})
    assert host.text.getvalue() == "(confidential)\n"
    assert "gout" not in repr(vars(host.records[0]))


async def test_a_program_without_handlers_still_sees_its_warnings(project, capsys):
    handlers, logging.root.handlers = logging.root.handlers, []
    try:
        async with Engine(project) as engine:
            await kept(engine)
            logging.getLogger("bare").info("not shown")
            logging.getLogger("bare").warning("shown")
    finally:
        logging.root.handlers = handlers
    printed = capsys.readouterr().err
    assert printed.startswith("failed with it\n") and printed.endswith("ValueError: it\nshown\n")
