"""What was hidden when it was written stays hidden from a process that does not know the secret."""

import contextlib
import sqlite3

import pytest
from support.lab import FATAL, Lab, do

from mendflow import StepError
from mendflow.base.values import encode
from mendflow.store import packing

OLD, NEW = "canary-old-value", "canary-new-value"
ECHO = {"id": "echo", "action": "x:echo", "with": {"token": "{{ secrets.TOKEN }}"}}
USE = {"id": "use", "action": "x:use", "with": {"token": "{{ echo }}"}}
ALERT = {"triggers": [{"error": {"watch": "all"}}], "steps": [{"action": "x:alert", "with": {"all": "{{ input }}"}}]}


def echo(call):
    return do(returns=call.args["token"])


def complain(call):
    return do(StepError(f"{call.args['token']} was refused", details=call.args, retryable=False))


def operate(lab, method, *args):
    return lab.within(lambda engine: getattr(engine.operations, method)(*args))


def everything_shown(lab):
    """Each view comes from a new engine, so none profits from what another has read."""
    runs = lab.ask("runs")
    views = [runs, *map(lab.show, runs), lab.incidents(all=True), lab.ask("groups"), lab.ask("audit")]
    return encode([*views, operate(lab, "records", "t"), [call.args for call in lab.of("alert")]])


def stored(lab, query):
    with contextlib.closing(sqlite3.connect(lab.folder / ".mendflow/store.db")) as db:
        return [data for (data,) in db.execute(query)]


@pytest.mark.parametrize(("now", "padding"), [(NEW, 0), (None, 5000)])
def test_a_record_stays_hidden_after_a_rotation_and_without_the_variable(tmp_path, monkeypatch, now, padding):
    record = {"action": "datastore", "with": {"action": "upsert", "table": "t", "key": "k", "data": "{{ echo }}"}}
    script = {"echo": lambda call: do(returns=f"{call.args['token']} {'x' * padding}"), "use": complain}
    lab = Lab(tmp_path, [ECHO, record, {"action": "log", "with": {"message": "{{ echo }}"}}, USE], script, alert=ALERT)
    monkeypatch.setenv("MENDFLOW_SECRET_TOKEN", OLD)
    lab.run(input={"given": OLD})
    monkeypatch.setenv("MENDFLOW_SECRET_TOKEN", now) if now else monkeypatch.delenv("MENDFLOW_SECRET_TOKEN")
    again = lab.redrive(patch={"note": OLD})
    assert lab.args("use")["token"].startswith(OLD) and len(lab.of("alert")) == 2
    assert again.input == {"given": "***"} and again.error.message.startswith("*** ")
    assert b"canary" not in everything_shown(lab)
    assert not any(b"canary" in file.read_bytes() for file in tmp_path.glob(".mendflow/store.db*") if file.is_file())


def test_a_run_that_wakes_after_a_rotation_passes_the_old_value_on_hidden(tmp_path, monkeypatch):
    lab = Lab(tmp_path, [ECHO, {"sleep": "1h"}, USE], {"echo": echo, "use": complain}, alert=ALERT)
    monkeypatch.setenv("MENDFLOW_SECRET_TOKEN", OLD)
    run = lab.start()
    monkeypatch.setenv("MENDFLOW_SECRET_TOKEN", NEW)
    lab.now += 3600
    lab.drain()
    assert (lab.args("use"), lab.show(run).error.message) == ({"token": OLD}, "*** was refused")
    assert lab.of("alert") and b"canary" not in everything_shown(lab)


@pytest.mark.parametrize("change", [("set_secret", "TOKEN", NEW), ("delete_secret", "TOKEN")])
def test_a_stored_secrets_former_value_is_hidden_in_records_that_list_no_secrets(tmp_path, monkeypatch, change):
    lab = Lab(tmp_path, [ECHO, USE], {"echo": echo, "use": complain}, alert=ALERT)
    operate(lab, "set_secret", "TOKEN", OLD)
    with monkeypatch.context() as as_in_format_3:
        as_in_format_3.setattr(packing, "_listed", lambda cipher, data: data)
        run = lab.run()
    operate(lab, *change)
    assert lab.show(run).steps[0].output == "***"
    assert lab.redrive().error.message == "*** was refused" and lab.args("use") == {"token": OLD}
    assert b"canary" not in everything_shown(lab)
    assert operate(lab, "secrets") == ["TOKEN"] * (change[0] == "set_secret")


def test_a_value_that_is_set_again_is_not_kept_twice(tmp_path):
    lab = Lab(tmp_path, [ECHO])
    lab.store = None
    for value in (OLD, OLD, NEW, NEW):
        operate(lab, "set_secret", "TOKEN", value)
    assert len(stored(lab, "SELECT name FROM secrets WHERE name LIKE '%TOKEN%'")) == 2


@pytest.mark.parametrize("other", ["", "another-secret"])
def test_a_redrive_encrypts_a_large_value_whose_secret_was_set_since(tmp_path, monkeypatch, other):
    lab = Lab(tmp_path, ["x:use"], {"use": FATAL})
    lab.store = None
    monkeypatch.setenv("MENDFLOW_SECRET_OTHER", other)
    lab.run(input={"text": f"{OLD} {other} {'x' * 5000}"})
    monkeypatch.setenv("MENDFLOW_SECRET_TOKEN", OLD)
    again = lab.redrive()
    blobs = stored(lab, f"SELECT data FROM blobs NATURAL JOIN blob_uses WHERE run = '{again.id}'")
    assert blobs and not any(map(packing.is_in_clear, blobs))
    monkeypatch.delenv("MENDFLOW_SECRET_TOKEN")
    assert lab.show(again).input["text"].startswith("*** ")
