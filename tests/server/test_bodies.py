import base64
import json
import random
from urllib.parse import parse_qsl

import pytest

from mendflow.base.errors import Refused
from mendflow.server import forms
from mendflow.server.bodies import parse

FORM = "application/x-www-form-urlencoded"
XML = "<?xml version='1.0' encoding='ISO-8859-1'?><a>é</a>"


def file(data, kind):
    return {"base64": base64.b64encode(data).decode(), "content_type": kind}


@pytest.mark.parametrize(
    ("kind", "body", "wanted"),
    [
        ("application/json; charset=ISO-8859-1", b'"M\xfcller"', "Müller"),
        ('application/json; charset="utf-16"', '["é"]'.encode("utf-16"), ["é"]),
        ("application/json; charset=utf-16le", '\ufeff["é"]'.encode("utf-16le"), ["é"]),
        ("application/json", rb'{"\uDE00": "a\ud83d"}', {"\ufffd": "a\ufffd"}),
        (f"{FORM}; charset=windows-1252", b"a=%80+\x80", {"a": "€ €"}),
        (FORM, b"[a]=1&b", {"[a]": "1", "b": ""}),
        (FORM, b'payload={"a": 1}', {"payload": '{"a": 1}'}),
        (FORM, b'["a=1"]', ["a=1"]),
        ("text/csv", b"a,b\0", "a,b\0"),
        ("", b"[info] up", "[info] up"),
        ("application/xml", XML.encode("latin-1"), XML),
        ("application/xml; charset=utf-8", XML.encode(), XML),
        ("application/edifact", b"UNA", "UNA"),
        ("application/x-thing", b"\xff", file(b"\xff", "application/x-thing")),
        ("application/pdf; charset=iso-8859-1", b"%PDF", file(b"%PDF", "application/pdf")),
        ("application/octet-stream", b"abcd", file(b"abcd", "application/octet-stream")),
    ],
)
def test_a_body_arrives_as_it_was_sent(kind, body, wanted):
    assert parse(body, kind) == wanted


@pytest.mark.parametrize(
    ("kind", "body", "why"),
    [
        ("text/csv", b"M\xfcller", r"not utf-8 text \(byte 1\); give its charset"),
        ("text/csv", "a,b".encode("utf-16le"), "give its charset"),
        ("application/json; charset=nope", b"1", "not nope text"),
        (FORM, b'{"a": 1,}', "not valid JSON"),
        (FORM, b"a,b\n1,x=2\n", "not the form"),
        (FORM, b"sep=;\r\na;b", "not the form"),
        (FORM, b"id,R&D\n1,2", "not the form"),
        (FORM, b'<?xml version="1.0"?><a/>', "not the form"),
        ("multipart/form-data; boundary=x", b"--x\r\ncontent-disposition: form-data; name=a\r\n\r\n1", "cut off"),
    ],
)
def test_what_would_be_misread_is_refused(kind, body, why):
    with pytest.raises(Refused, match=why):
        parse(body, kind)


def test_an_uploaded_file_keeps_every_byte_even_if_it_is_a_mail():
    mail = b"Subject: a\r\n\r\nb\n\r\n--xy\r\n"
    head = b"--x\r\ncontent-disposition: form-data; name=a; filename=a.eml\r\ncontent-type: message/rfc822\r\n\r\n"
    rest = (
        b"\r\n--x\r\ncontent-disposition: form-data; name=b\r\ncontent-transfer-encoding: base64\r\n\r\nw6k=\r\n--x--"
    )
    wanted = {"a": file(mail, "message/rfc822") | {"filename": "a.eml"}, "b": "é"}
    assert parse(head + mail + rest, "multipart/form-data; boundary=x") == wanted


def test_only_the_halves_of_an_emoji_are_replaced():
    dice = random.Random(1)
    for _ in range(2000):
        body = json.dumps("".join(dice.choices(["\ud83d", "\ude00", "😀", "\\", "ud83d", "a"], k=5)))
        wanted = json.loads(body).encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        assert parse(body.encode(), "application/json") == wanted


def test_a_form_is_read_as_the_standard_library_reads_it():
    dice = random.Random(1)
    texts = ["".join(dice.choices(["x", "=", "&", "+", "%2B", "%C3%A9", "%", "é"], k=8)) for _ in range(500)]
    for text in [*texts, "a=" + "%C3%A9" * 30_000]:
        assert forms.pairs(text.encode()) == parse_qsl(text, keep_blank_values=True)
