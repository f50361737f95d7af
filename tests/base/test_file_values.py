from base64 import encodebytes

import pytest

from mendflow.base.files import file_bytes, is_file, to_file


def test_a_file_gives_back_its_bytes():
    data = bytes(range(256))
    assert file_bytes(to_file(data)) == data
    assert file_bytes({"base64": encodebytes(data).decode(), "filename": None}) == data
    assert to_file(b"hi") == {"base64": "aGk="}
    assert to_file(b"", "a.txt", "text/plain") == {"base64": "", "filename": "a.txt", "content_type": "text/plain"}


@pytest.mark.parametrize(
    "value", ["aGk=", None, {}, {"base64": 1}, {"base64": "", "id": "7"}, {"base64": "", "filename": 1}]
)
def test_nothing_else_is_a_file(value):
    assert not is_file(value)
    with pytest.raises(ValueError, match="is not a file"):
        file_bytes(value)


@pytest.mark.parametrize("text", ["aGk", "a*Gk=", "aGk=aGk=", "ü"])
def test_damaged_base64_is_refused(text):
    with pytest.raises(ValueError, match="`base64` is not valid"):
        file_bytes({"base64": text})
