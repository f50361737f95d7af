"""Bytes pass through a program as they are."""

import pytest

from mendflow.base.files import to_file


@pytest.mark.parametrize("given", [to_file("Müller".encode("latin-1")), to_file(bytes(range(256))), "Müller \ufffd"])
async def test_output_that_is_not_text_is_a_file_and_a_file_is_read_as_input(project, given):
    assert await project.start("shell", {"command": ["cat"], "stdin": given}) == {
        "stdout": given,
        "stderr": "",
        "code": 0,
    }


async def test_a_damaged_file_is_refused(project):
    failure = await project.failure("shell", {"command": ["cat"], "stdin": {"base64": "?"}})
    assert failure.type == "DataError" and "`stdin`" in failure.message
