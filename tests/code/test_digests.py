from hypothesis import given
from hypothesis import strategies as st

from mendflow.code import arguments

SCALARS = st.one_of(st.none(), st.booleans(), st.integers(), st.text())


@given(st.dictionaries(st.text(), SCALARS))
def test_the_quick_digest_is_the_one_that_stored_runs_have(named):
    assert arguments.digest_of_scalars(named) == arguments.digest(named)


def test_arguments_that_can_change_or_cannot_be_stored_have_no_quick_digest():
    assert [arguments.digest_of_scalars({"a": value}) for value in ([], 1.0, "\ud800")] == [None] * 3
