import pytest
from rules.conftest import make  # noqa: F401
from support import bodies


@pytest.fixture
def lab_of(make):  # noqa: F811
    """Makes a `Lab` whose workflow `main` has this body."""

    def lab_of(body, script=None, above="", keys="", **workflows):
        return bodies.write(make(None, script, **workflows), body, above, keys)

    return lab_of
