"""In an imported JSON text or HTML mail data stays data, and ByteChef's file entries are files."""

import json

import pytest

from .test_bytechef import flow, task
from .test_make import module, put, request, scenario

X = 'a", "admin": "<b>'
MAIL = {"from": "a@example.com", "to": ["b@example.com"], "subject": "Hi"}


def post(url, data, media="application/json"):
    return request(9, url, method="post", contentType=media, data=data)


@pytest.mark.parametrize("media", ["application/json", "application/vnd.api+json"])
@pytest.mark.parametrize(
    ("before", "data", "sent"),
    [
        ([], '{"k_{{1.x}}": "{{1.x}}", "n": [1]}', {f"k_{X}": X, "n": [1]}),
        ([put(2, '{"a": "{{1.x}}"}')], "{{2.v}}", {"a": X}),
        ([put(2, '{"a": "{{1.x}}"}')], '{"b": {{2.v}}}', {"b": {"a": X}}),
    ],
)
async def test_data_adds_no_field_to_json_text(bench, service, before, data, sent, media):
    await bench.run(scenario(*before, post(f"{service.url}/200", data, media)), {"x": X})
    assert (json.loads(service.seen[0]["body"]), service.types) == (sent, [media])


@pytest.mark.parametrize("data", ['{"a": 1, {{1.x}}}', '{"a": [{{1.x}}]}'])
def test_json_text_whose_shape_data_decides_is_a_placeholder(bench, data):
    assert not bench.bring(scenario(post("https://example.com", data))).runnable
    assert "data could add fields" in bench.notes("placeholder")


async def test_data_adds_no_field_to_a_raw_body_or_a_response(bench, service):
    body = {"bodyContentType": "RAW", "bodyContentMimeType": "application/json", "bodyContent": '{"a": "${x}"}'}
    await bench.run(
        flow(task("send", "httpClient/v1/post", uri=f"{service.url}/200", body=body), inputs=["x"]), {"x": X}
    )
    assert json.loads(service.seen[0]["body"]) == {"a": X}
    answer = {"body": '{"a": "{{1.x}}"}', "headers": [{"key": "Content-Type", "value": "application/json"}]}
    bench.bring(scenario(module(2, "gateway:WebhookRespond", answer)), force=True)
    assert "| tojson" in bench.yaml


async def test_data_in_a_mail_is_escaped_once_and_the_authors_markup_is_not(bench, letters):
    mail = module(3, "email:ActionSendEmail", MAIL | {"html": "<p>{{2.v}} {{escapeHTML(1.x)}}</p>"})
    await bench.run(scenario(put(2, "<i>{{1.x}}</i>"), mail), {"x": "<a>&"})
    await bench.run(flow(task("mail", "email/v1/send", **MAIL, content="<i>${x}</i>"), inputs=["x"]), {"x": "<a>&"})
    assert [letter.get_body(["html"]).get_content().strip() for letter in letters] == [
        "<p><i>&lt;a&gt;&amp;</i> &lt;a&gt;&amp;</p>",
        "<i>&lt;a&gt;&amp;</i>",
    ]


async def test_written_and_downloaded_entries_are_files(bench, service, letters):
    content = "${note.name} ${note.extension} ${got.mimeType} ${text}"
    await bench.run(
        flow(
            task("note", "fileStorage/v1/write", content="Müller", filename="a.txt"),
            task("text", "fileStorage/v1/read", fileEntry="${note}"),
            task("got", "httpClient/v1/get", uri=f"{service.url}/200", responseType="BINARY", filename="b.json"),
            task("mail", "email/v1/send", **MAIL, content=content, attachments=["${note}", "${got}"]),
        )
    )
    assert letters[0].get_body(["html"]).get_content().strip() == "a.txt txt application/json Müller"
    attached = {each.get_filename(): each.get_payload(decode=True) for each in letters[0].iter_attachments()}
    assert attached == {"a.txt": "Müller".encode(), "b.json": json.dumps(service.seen[0]).encode()}


def test_what_only_bytechefs_storage_has_is_a_placeholder(bench):
    entry = {"name": "a.pdf", "extension": "pdf", "mimeType": "application/pdf", "url": "file:/a.pdf"}
    note = task("note", "fileStorage/v1/write", content="x")
    mail = task("mail", "email/v1/send", **MAIL, content="x", attachments=[entry])
    assert not bench.bring(flow(note, task("log", "logger/v1/info", text="${note.url}"), mail)).runnable
    assert all(why in bench.notes("placeholder") for why in ("in ByteChef's storage", "a file has only"))
