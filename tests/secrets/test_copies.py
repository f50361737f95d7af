"""A credential header that an expression copies to a place whose name says nothing."""

import pytest
from support.lab import Lab, do

from mendflow.base.values import encode

TOKEN = "4f9a7c21d0e8b635"


@pytest.mark.parametrize(
    ("header", "value", "read"),
    [
        ("set-cookie", f"sid={TOKEN}; Path=/", "headers['set-cookie']"),
        ("set-cookie", f"sid={TOKEN}; Path=/", "headers['set-cookie'] | split(';') | first"),
        ("authorization", f"Bearer {TOKEN}", "headers.authorization[7:]"),
    ],
)
def test_a_copy_is_masked_and_encrypted_and_reaches_the_next_step(tmp_path, header, value, read):
    steps = [
        "x:login",
        {"id": "session", "set": f"{{{{ login.{read} }}}}"},
        {"action": "x:use", "with": {"it": "{{ session }}"}},
        {"fail": "No account for {{ session }}"},
    ]
    lab = Lab(tmp_path, encode(steps).decode(), {"login": do(returns={"headers": {header: value}})})
    run = lab.run()
    assert TOKEN in lab.args("use")["it"]
    assert TOKEN.encode() not in encode(lab.show(run))
    assert not [path for path in tmp_path.rglob("store.db*") if path.is_file() and TOKEN.encode() in path.read_bytes()]
