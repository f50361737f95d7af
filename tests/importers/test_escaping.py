"""In an imported URL or message, data is escaped and what the file's author wrote is not."""

import json

import pytest
import yaml

from .test_bytechef import flow, task, var
from .test_make import each, module, only, put, request, router, scenario

DATA = {"x": "a/b?c&d", "on": True}
X = "a%2Fb%3Fc%26d"


def get(id):
    return module(id, "util:GetVariable2", {"name": "v"})


@pytest.mark.parametrize(
    ("before", "url", "sent"),
    [
        ([], "BASE/{{1.x}}?q={{1.x}}", f"/{X}?q={X}"),
        ([], "BASE/{{encodeURL(1.x)}}", f"/{X}"),
        ([], "{{1.base}}/{{1.x}}", f"/{X}"),
        ([], "{{1.base}}", ""),
        ([], 'BASE/a{{if(1.on; "?q=" + 1.x; "/all")}}', f"/a?q={X}"),
        ([], 'BASE/a{{if(1.off; "?q=" + 1.x; "/all")}}', "/a/all"),
        ([put(2, "v1/users?all=1")], "BASE/{{2.v}}", "/v1/users?all=1"),
        ([put(2, "{{1.x}}")], "BASE/{{2.v}}", f"/{X}"),
        ([put(2, "BASE/u/{{1.x}}")], "{{2.v}}", f"/u/{X}"),
        ([put(2, "u/{{1.x}}"), put(3, "{{2.v}}?q={{1.x}}")], "BASE/{{3.v}}", f"/u/{X}?q={X}"),
        ([put(2, "u/{{1.x}}"), get(3)], "BASE/{{3.v}}", f"/u/{X}"),
        ([router(4, [put(2, "u/{{1.x}}", filter=only("a", "text:equal", "b"))]), get(3)], "BASE/{{3.v}}", "/"),
        ([each(2, '{{split(1.x; ",")}}'), put(3, "u/{{2.value}}")], "BASE/{{3.v}}", f"/u/{X}"),
        (
            [each(2, '{{split(1.x; ",")}}'), put(3, "u/{{2.value}}"), each(4, '{{split("z"; ",")}}')],
            "BASE/{{3.v}}",
            f"/u%2F{X}",
        ),
    ],
)
async def test_only_data_is_encoded_in_a_url(bench, service, before, url, sent):
    base = f"{service.url}/200"
    bench.settle(service=service.url)  # a private address must be named by the project
    await bench.run(
        json.loads(json.dumps(scenario(*before, request(9, url))).replace("BASE", base)), DATA | {"base": base}
    )
    assert service.targets == [f"/200{sent}"]


async def test_bytechef_keeps_a_built_path_and_encodes_its_data(bench, service):
    uris = (f"{service.url}/200/${{path}}", f"='{service.url}/200/' + x")
    calls = (task("get", "httpClient/v1/get", uri=uri) for uri in uris)
    await bench.run(flow(var("path", "u/${x}"), *calls, inputs=["x"]), DATA)
    assert service.targets == [f"/200/u/{X}", f"/200/{X}"]


def test_the_report_names_what_is_encoded(bench):
    bench.bring(scenario(put(2, "v1/a"), request(3, "https://example.com/{{2.v}}/{{1.x}}")))
    (note,) = (note for note in bench.report.notes if "`| safe`" in note.message)
    assert note.message.startswith("`received.x` is percent-encoded in `url`")
    assert "3" in note.sources[0]


def test_variables_that_double_each_other_stay_small(bench):
    doubling = (put(id, f"{{{{{id - 1}.v}}}}/{{{{{id - 1}.v}}}}") for id in range(3, 60))
    assert bench.bring(scenario(put(2, "{{1.x}}"), *doubling, request(60, "https://example.com/{{59.v}}"))).runnable
    assert len(bench.yaml) < 30_000


async def test_data_adds_no_field_to_a_form_written_as_text(bench, service):
    form = {"method": "post", "contentType": "application/x-www-form-urlencoded", "data": "a={{1.x}}&b=1"}
    await bench.run(scenario(request(2, f"{service.url}/200", **form)), DATA)
    assert service.seen[0]["body"] == f"a={X}&b=1"


@pytest.mark.parametrize(
    ("name", "mapper"),
    [
        ("slack:CreateMessage", {"channel": "C"}),
        ("slack:CreateMessage", {"channel": "C", "blocks": '[{"type": "section", "text": {"text": "{{2.v}}"}}]'}),
        ("telegram:SendReplyMessage", {"chatId": "5", "parseMode": "HTML"}),
    ],
)
async def test_only_the_authors_markup_reaches_a_message(bench, service, monkeypatch, name, mapper):
    for secret in ("SLACK", "TELEGRAM"):
        monkeypatch.setenv(f"MENDFLOW_SECRET_{secret}_TOKEN", "123:made-up")
    bench.bring(scenario(put(2, "<b>{{1.x}}"), module(3, name, mapper | {"text": "{{2.v}} {{escapeHTML(1.x)}}"})))
    workflow = yaml.safe_load(bench.yaml)
    workflow["steps"][-1]["with"]["api_url"] = f"{service.url}/500"
    (bench.project / bench.report.file).write_text(yaml.safe_dump(workflow))
    await bench.start({"x": "<!channel>"})
    sent = json.loads(service.seen[0]["body"])
    assert sent["text"] == "<b>&lt;!channel&gt; &lt;!channel&gt;"
    assert [block["text"]["text"] for block in sent.get("blocks", ())] == ["<b>&lt;!channel&gt;"] * ("blocks" in mapper)
    assert "`received.x` is shown as plain text in `text`" in bench.notes("differs")
