"""Whatever an operator does on an ordinary day, no run and no slot is lost or stands still with nobody told."""

import shutil
import uuid

import pytest
from support.operating.verdict import run_sequence
from support.postgres import KEY, postgres_server, postgres_url  # noqa: F401
from support.proving import FULL

SEEDS = {"sqlite": range(1600 if FULL else 24), "postgres": range(1600, 2000 if FULL else 1604)}


@pytest.fixture
def sequence(request, tmp_path, monkeypatch):
    """Runs the sequence of a seed, in a project of its own."""
    monkeypatch.setenv("MENDFLOW_KEY", KEY)
    monkeypatch.delenv("MENDFLOW_TEMPORAL", raising=False)

    def run(seed, store="sqlite"):
        (path := tmp_path / str(seed)).mkdir()
        location = str(path / "store.db") if store == "sqlite" else request.getfixturevalue("postgres_url")
        with monkeypatch.context() as patch:
            fates = run_sequence(seed, location, path, f"shop{uuid.uuid4().hex}", patch)
        shutil.rmtree(path)
        return fates

    return run


@pytest.mark.parametrize(("store", "seed"), [(store, seed) for store, seeds in SEEDS.items() for seed in seeds])
def test_nothing_is_lost_or_stands_still_untold(sequence, store, seed):
    print(dict(sequence(seed, store)))


def test_two_servers_that_believe_a_step_back_at_different_moments_agree_on_it(sequence, caplog):
    sequence(1197)  # the later one used to undo the other's correction, and to hold up the channel for an hour
    assert caplog.text.count("The clock has gone back") == 1
    assert caplog.text.count("MissedScheduleError") < 10


@pytest.mark.parametrize("seed", [513, 551])
def test_an_earlier_step_back_excuses_no_slot_that_is_owed_after_a_later_one(sequence, seed):
    assert sequence(seed)["slot ran"]


def test_a_missed_slot_that_a_person_redrove_outlasts_a_step_back(sequence):
    assert sequence(1995)["run completed"]


def _nothing(*args, **options):
    pass


async def _nothing_async(*args, **options):
    pass


@pytest.mark.parametrize(
    ("target", "broken", "seed", "silence"),
    [
        ("mendflow.engine.scheduling.unfired.record", _nothing, 0, "slot of"),
        ("mendflow.engine.notifications.events.after_joining", _nothing, 0, "missed incident"),
        ("mendflow.dispatch.local.LocalDispatcher._orphan", _nothing_async, 0, "run of sync .* is running"),
    ],
    ids=["missed slots are dropped", "no channel is told", "a dead process keeps its runs"],
)
def test_the_proof_fails_on_a_broken_engine(sequence, monkeypatch, target, broken, seed, silence):
    monkeypatch.setattr(target, broken)
    with pytest.raises(AssertionError, match=f"SILENT: {silence}"):
        sequence(seed)
