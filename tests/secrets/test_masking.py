import base64
import json
from urllib.parse import quote, quote_plus

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from yarl import URL

from mendflow.base.values import encode
from mendflow.secrets import Vault


def vault_of(*secrets):
    return Vault(None, {f"MENDFLOW_SECRET_{number}": secret for number, secret in enumerate(secrets)})


WRITERS = [
    str,
    repr,
    quote,
    quote_plus,
    json.dumps,
    lambda text: quote(text, safe="!*'()"),
    lambda text: str(URL.build(query={"q": text})),
    lambda text: json.dumps(json.dumps(text)),
    lambda text: repr(json.dumps(text)),
    lambda text: json.dumps(text, ensure_ascii=False).replace("/", "\\/"),
    *(
        lambda text, before=before, to64=to64: to64(f"{before}{text}!".encode()).decode()
        for before in ("", "u", "u:")
        for to64 in (base64.b64encode, base64.urlsafe_b64encode)
    ),
]


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.text(max_size=8) | st.text("/+ ~*'\"\\&=?:@ü\n", max_size=8))
def test_a_secret_is_found_however_it_is_written(middle):
    secret = f"canary{middle}42"
    vault = vault_of(secret)
    for write in WRITERS:
        value = {"note": f"<{write(secret)}>"}
        assert vault.sensitive(encode(value))
        masked = vault.mask(value)
        assert "canary" not in masked["note"] and len(masked["note"]) < 20
        assert not vault.sensitive(encode(masked))


def test_keys_numbers_and_overlapping_secrets_are_masked():
    value = {"abcdefgh": 1, "efghijkl": [9482148210, 48214821.5, 7], "x": "<abcdefghijkl>"}
    masked = vault_of("abcdefgh", "efghijkl", "48214821").mask(value)
    assert masked == {"***": 1, "*** (2)": ["***", "***", 7], "x": "<***>"}
    assert value["x"] == "<abcdefghijkl>"


@pytest.mark.parametrize(
    "text", ["5432", "db:5432/shop", "a\n5432", r"a\n5432", "port%3D5432", "«5432»", "端口5432", "\x1b[31m5432\x1b[0m"]
)
def test_a_short_secret_is_masked_as_a_whole_word(text):
    assert vault_of("5432").mask([text, 5432]) == [text.replace("5432", "***"), "***"]
    assert vault_of("5432").sensitive(encode(text))


@pytest.mark.parametrize("value", [154321, 54321, "A5432", "5432é", "é5432", "id_5432", {"x5432": 1}])
def test_a_short_secret_is_not_masked_inside_a_word(value):
    assert vault_of("5432").mask(value) is value


def test_a_short_secret_is_masked_inside_base64_and_beside_its_own_punctuation():
    assert vault_of("hunter2").mask_text(base64.b64encode(b"ada:hunter2").decode()) == "YWRhOm***I="
    assert vault_of("#pw!").mask_text("a#pw!b") == "a***b"


@pytest.mark.parametrize(
    "value",
    [
        {"headers": {"AUTHORIZATION": "Bearer canary"}},
        {"set-cookie": ["a=canary", "b=canary"]},
        {"X-Api-Key": "canary", "X-Auth-Token": "canary", "Proxy-Authorization": "canary"},
        {"auth": {"basic": {"username": "ada", "password": "canary"}}},
        {"auth": {"oauth2": {"client_secret": "canary", "refresh_token": "canary"}}},
        "postgresql://ada:can@ary-canary@db/shop",
        "redis://:canary@cache",
        "GET / HTTP/1.1\r\nAuthorization: Basic canary\r\nHost: x",
        repr({"Cookie": 'a="canary"; b=canary', "Host": "x"}),
        json.dumps({"authorization": 'Digest a="canary", b="canary"'}),
        json.dumps(json.dumps({"Set-Cookie": ["a=canary", "b=canary"]})),
    ],
)
def test_credentials_are_known_by_their_place(value):
    vault = vault_of()
    assert vault.sensitive(encode(value))
    masked = encode(vault.mask(value))
    assert b"canary" not in masked and not vault.sensitive(masked)


@pytest.mark.parametrize(
    "value",
    [
        {"email": "ada@example.com", "url": "http://host:80/a@b", "text": "CANARY cookies"},
        {"Authorization": "***", "cookie": None, "auth": {"username": "ada"}, "next-page-token": "2"},
        ["http://host:80", "a@b"],
    ],
)
def test_an_innocent_value_is_returned_as_it_is(value):
    assert vault_of("canary", "", " ").mask(value) is value


def test_a_secret_is_found_anywhere_in_a_large_value():
    vault = vault_of("canary")
    assert all(vault.sensitive(encode(" " * (2**18 - shift) + "canary" + " " * 99)) for shift in range(9))
    assert not any(vault.sensitive(encode("x" * (2**18 - shift) + "canary" + " " * 99)) for shift in range(9))


def test_secrets_come_from_the_environment_first_and_old_ones_stay_masked():
    vault = Vault(None, {"MENDFLOW_SECRET_A": "from-env\n"})
    vault.load({"A": "shadowed", "B": "old-value"})
    vault.load({"A": "shadowed", "C": "new-value"})
    assert (vault["A"], vault["C"], "B" in vault) == ("from-env\n", "new-value", False)
    assert vault.mask_text("from-env shadowed old-value new-value") == "*** *** *** ***"
