"""What `http` sends and receives arrives as it was."""

import email
import email.policy
import gzip
import zlib
from urllib.parse import parse_qsl

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mendflow.base.compression import TooLarge, decompress
from mendflow.base.files import to_file

ROWS = "".join(f"{number},{number**7}\n" for number in range(1000)).encode()
BYTES = bytes(range(256)) + b"\r\n--\r\n"
PACKED = {
    "gzip": ("gzip", gzip.compress(ROWS)),
    "two members": ("x-gzip", gzip.compress(ROWS[:100]) + gzip.compress(ROWS[100:])),
    "twice": ("deflate, GZIP", gzip.compress(zlib.compress(ROWS))),
    "deflate": ("deflate", zlib.compress(ROWS)),
    "bare deflate": ("deflate", zlib.compress(ROWS, wbits=-15)),
}


@pytest.fixture
def fetch(project, service):
    async def fetch(content, media, headers=None, **params):
        url = service.on("/", {"body": content, "headers": {"Content-Type": media} | (headers or {})})
        return (await project.start("http", {"url": url} | params))["body"]

    return fetch


@pytest.mark.parametrize(("coding", "packed"), PACKED.values(), ids=PACKED)
async def test_a_compressed_reply_is_whole_or_a_connection_error(project, service, fetch, coding, packed):
    assert await fetch(packed, "text/csv", {"Content-Encoding": coding}) == ROWS.decode()
    assert await fetch(packed, "text/csv", {"Content-Encoding": coding}, method="HEAD") is None
    for cut in (1, len(packed) // 2, -1):
        url = service.on("/", {"body": packed[:cut], "headers": {"Content-Encoding": coding}})
        failure = await project.failure("http", {"url": url})
        assert (failure.type, failure.retryable, failure.outcome_unknown) == ("ConnectionError", True, True)
        assert "cut off" in failure.message


@settings(derandomize=True, max_examples=30, deadline=None)
@given(st.lists(st.integers(0, 150_000), min_size=1, max_size=3), st.randoms(use_true_random=True))
def test_members_of_any_size_come_out_whole_and_within_the_limit(sizes, chance):
    members = [chance.randbytes(size) for size in sizes]
    packed = b"".join(gzip.compress(member, 1) for member in members)
    assert decompress(packed, "gzip", sum(sizes)) == b"".join(members)
    with pytest.raises(ValueError, match="cut off"):
        decompress(packed[: -chance.randint(1, 10)], "gzip", sum(sizes))
    with pytest.raises(TooLarge):
        decompress(packed + gzip.compress(b"1"), "gzip", sum(sizes))


@pytest.mark.parametrize(
    ("content", "media"),
    [
        ("Müller".encode("latin-1"), "text/csv"),
        ("Müller".encode("latin-1"), "text/csv; charset=utf-8"),
        ('"Müller"'.encode("latin-1"), "application/json"),
        ("Müller".encode(), "text/plain; charset=us-ascii"),
        ("a,b".encode("utf-16-le"), "text/csv"),
        (b"%PDF-1.4 plain", "application/pdf"),
        (b"%PDF-1.4\n\xe2\xe3", "application/pdf; charset=iso-8859-1"),
        (b"%PDF-1.4\n\xe2\xe3", "application/octet-stream; charset=iso-8859-1"),
        (b"%PDF-1.4\n\xe2\xe3", "application/x-download; charset=iso-8859-1"),
    ],
)
async def test_what_is_not_text_is_a_file(fetch, content, media):
    assert await fetch(content, media) == to_file(content, content_type=media.partition(";")[0])


@pytest.mark.parametrize(
    ("content", "media", "expected"),
    [
        ("€ “5”".encode("cp1252"), "text/plain; charset=ISO-8859-1", "€ “5”"),
        ("\ufeffMüller".encode("utf-16-le"), 'text/csv; charset="UTF-16LE"', "Müller"),
        ("\ufeffMüller".encode(), "text/csv; charset=ISO-8859-1", "Müller"),
        ("Müller".encode(), "application/octet-stream", "Müller"),
        ("Müller".encode(), "text/plain; charset=hex", "Müller"),
        ('["Müller"]'.encode("latin-1"), "application/json; charset=latin-1", ["Müller"]),
        (rb'["cut \ud83d"]', "application/json", ["cut \ufffd"]),
        (
            b'<?xml version="1.0" encoding="ISO-8859-2"?><a>\xb3</a>',
            "text/xml",
            '<?xml version="1.0" encoding="ISO-8859-2"?><a>ł</a>',
        ),
    ],
)
async def test_text_is_read_in_its_charset(fetch, content, media, expected):
    assert await fetch(content, media) == expected


@pytest.mark.parametrize("content", ['{"rows": [1, 2,', '{"total": NaN}', "<html>Sign in</html>", "[1e400]"])
async def test_a_success_whose_json_is_broken_is_an_error(project, service, fetch, content):
    url = service.on("/", {"body": content.encode(), "headers": {"Content-Type": "application/json"}})
    failure = await project.failure("http", {"url": url})
    assert (failure.type, failure.retryable, failure.outcome_unknown) == ("ServiceError", True, True)
    assert "not valid JSON" in failure.message and failure.details["body"] == content
    file = await fetch(content.encode(), "application/json", charset="binary")
    assert file == to_file(content.encode(), None, "application/json")


async def test_blank_json_is_an_empty_reply(fetch):
    assert await fetch(b" \n", "application/json") is None


async def test_the_log_says_why_a_body_is_not_what_its_type_says(project, service, fetch):
    url = service.on("/", {"status": 404, "body": b"Not found", "headers": {"Content-Type": "application/json"}})
    assert (await project.start("http", {"url": url, "accept": [404]}))["body"] == "Not found"
    assert "not valid JSON" in project.context.logs[0]["message"]
    await fetch(b"M\xfcller", "text/csv")
    assert "`charset`" in project.context.logs[0]["message"]
    await fetch(b"M\xfcller", "application/octet-stream")
    assert not project.context.logs


async def test_a_parameter_names_the_charset(project, service, fetch):
    assert await fetch("Müller".encode("cp850"), "text/csv; charset=utf-8", charset="cp850") == "Müller"
    assert await fetch(b"\xef\xbb\xbf1", "text/csv", charset="binary") == to_file(b"\xef\xbb\xbf1", None, "text/csv")
    assert await fetch(b"%PDF", "application/pdf", charset="latin-1") == to_file(b"%PDF", None, "application/pdf")
    service.requests.clear()
    failure = await project.failure("http", {"url": service.url, "charset": "ansi!"})
    assert (failure.type, service.requests) == ("DataError", []) and "'ansi!' is not a charset" in failure.message


@pytest.mark.parametrize(
    ("disposition", "name"),
    [
        ('attachment; filename="../../a b.pdf"', "a b.pdf"),
        ("attachment; filename=\"EUR.pdf\"; filename*=UTF-8''%E2%82%AC.pdf", "€.pdf"),
        ("inline", None),
        ("attachment; filename*", None),
    ],
)
async def test_a_file_has_the_name_that_the_server_gives(fetch, disposition, name):
    assert (await fetch(BYTES, "application/pdf", {"Content-Disposition": disposition})).get("filename") == name


async def test_a_fetched_file_is_sent_on_as_its_bytes(project, service, fetch):
    files = [await fetch(BYTES, "image/png"), to_file(BYTES, "a.pdf"), to_file(BYTES, "a.csv.gz"), to_file(BYTES)]
    for file in files:
        await project.start("http", {"method": "PUT", "url": service.url, "body": file})
    sent = [(request.headers["Content-Type"], request.body) for request in service.requests[1:]]
    assert sent == [(media, BYTES) for media in ["image/png", "application/pdf", *["application/octet-stream"] * 2]]


async def test_a_nested_form_is_sent_with_brackets(project, service):
    form = {"tag": [1, "a&b"], "metadata": {"order": 7, "no": None, "ids": [True]}, "items": [{"id": "a"}, {"id": "b"}]}
    await project.start("http", {"method": "POST", "url": service.url, "form": form})
    assert parse_qsl(service.requests[0].body.decode()) == [
        ("tag", "1"),
        ("tag", "a&b"),
        ("metadata[order]", "7"),
        ("metadata[ids][0]", "true"),
        ("items[0][id]", "a"),
        ("items[1][id]", "b"),
    ]


async def test_a_multipart_form_carries_text_and_files_and_is_the_same_each_time(project, service):
    files = [to_file(BYTES, 'Prüfung"\r\n.pdf'), to_file(b"", content_type="text/csv")]
    form = {"note": "Grüße\r\n", "no": None, "meta": {"order": 7}, "file": files}
    params = {
        "method": "POST",
        "url": service.url,
        "multipart": form,
        "headers": {"content-type": "multipart/form-data"},
    }
    for _ in range(2):
        await project.start("http", params)
    first, second = service.requests
    head = f"Content-Type: {first.headers['Content-Type']}\r\n\r\n".encode()
    message = email.message_from_bytes(head + first.body, policy=email.policy.HTTP)
    assert [
        (*part["Content-Disposition"].params.values(), part.get_content_type(), part.get_payload(decode=True))
        for part in message.iter_parts()
    ] == [
        ("note", "text/plain", "Grüße\r\n".encode()),
        ("meta[order]", "text/plain", b"7"),
        ("file", "Prüfung%22%0D%0A.pdf", "application/pdf", BYTES),
        ("file", "file", "text/csv", b""),
    ]
    assert first.body == second.body and not message.defects


@pytest.mark.parametrize(
    ("params", "cause"),
    [
        ({"body": {"base64": "not base64!"}}, "`body`"),
        ({"body": {"order": 7}}, "order"),
        ({"form": {"scan": to_file(BYTES)}}, "multipart"),
        ({"multipart": {"scan": {"base64": "", "name": "a.pdf"}}}, "`scan`"),
        ({"multipart": {"scan": to_file(BYTES, content_type="a/b\r\nX: y")}}, "`multipart.scan`"),
        ({"multipart": {}, "form": {}}, "only one"),
    ],
)
async def test_a_body_that_cannot_be_sent_as_meant_is_refused(project, service, params, cause):
    failure = await project.failure("http", {"method": "POST", "url": service.url} | params)
    assert (failure.type, service.requests) == ("DataError", []) and cause in failure.message
