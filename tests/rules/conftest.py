import logging
from functools import partial

import pytest
from support.lab import Lab
from support.postgres import postgres_server, postgres_url  # noqa: F401


@pytest.fixture
def make(tmp_path, caplog):
    """Makes a `Lab`. A fault of the engine is only logged, as its run is tried again; here it fails the test."""
    yield partial(Lab, tmp_path)
    errors = [record for record in caplog.get_records("call") if record.levelno >= logging.ERROR]
    assert not [record.message for record in errors if record.name != "mendflow.incidents"]
