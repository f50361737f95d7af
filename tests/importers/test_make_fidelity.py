"""What a scenario does in Make, its import does here, or it has a placeholder."""

import json
import re

import pytest
import yaml

from .test_bytechef import flow, task
from .test_make import each, module, only, put, request, router, scenario, values


def store(id, operation, settings=None, **mapper):
    return module(id, f"datastore:{operation}Record", mapper, parameters={"datastore": 9, **(settings or {})})


def parser(id, pattern, **settings):
    return module(id, "regexp:Parser", {"text": "{{1.text}}"}, parameters={"pattern": pattern, **settings})


def found_or_not(id):
    length = f"{{{{{id}.`__IMTLENGTH__`}}}}"
    none = put(20, f"none [{{{{{id}.key}}}}{{{{{id}.`__IMTINDEX__`}}}}]", filter=only(length, "number:equal", "0"))
    return router(19, [none], [put(21, f"{{{{{id}.key}}}}", filter=only(length, "number:greater", "0"))])


@pytest.mark.parametrize(
    ("settings", "keys", "none", "some"),
    [
        ({"continueWhenNoRes": True}, "", ["none []"], []),
        ({}, "", ["none []"], []),
        ({"continueWhenNoRes": False}, "", [], []),
        ({"continueWhenNoRes": True}, "ab", [], ["a", "b"]),
        ({"limit": 2}, "abc", [], ["a", "b"]),
    ],
)
async def test_a_search_that_finds_nothing_gives_an_empty_bundle(bench, settings, keys, none, some):
    records = [store(10 + place, "Add", key=key) for place, key in enumerate(keys)]
    await bench.run(scenario(*records, store(2, "Search", settings), found_or_not(2)))
    assert (values(bench, 20), values(bench, 21)) == (none, some)


@pytest.mark.parametrize(("name", "wanted"), [("sheets:filterRows", ["[]"]), ("sheets:watchRows", [])])
async def test_a_filled_placeholder_goes_on_from_an_empty_search_and_not_from_a_trigger(bench, name, wanted):
    bench.bring(scenario(module(2, name), put(3, "[{{2.cell}}]")))
    file = bench.project / bench.report.file
    file.write_text(bench.yaml.replace(f"action: placeholder:{name.replace(':', '.')}", "set: []"))
    await bench.start()
    assert values(bench, 3) == wanted


@pytest.mark.parametrize(("n", "wanted"), [(1, ["one 1"]), (2, []), (3, ["other null"]), (4, []), (5, [])])
async def test_a_merge_gives_the_outputs_of_the_branch_that_ran(bench, service, n, wanted):
    def branch(number, *flow, merge=True):
        return {"merge": merge, "flow": list(flow)} | only("{{1.n}}", "number:equal", str(number))

    skipped = request(8, f"{service.url}/400", module(9, "builtin:Ignore"))
    branches = [branch(3, put(10, "off")) | {"disabled": True}, branch(1, put(3, "one")), branch(2, merge=False)]
    branches += [branch(5, skipped), {"type": "else", "merge": True, "flow": [put(4, "other")]}]
    outputs = [{"name": "word", "mappings": ["", "{{3.v}}", "", "{{4.v}}"]}, {"name": "n", "mappings": [0, "{{1.n}}"]}]
    filters = [None, None, None, only("{{1.n}}", "number:less", "4")]
    merge = module(5, "builtin:BasicMerge", outputs=outputs, filters=filters)
    after = put(6, '{{5.word}} {{ifempty(5.n; "null")}}')
    run = await bench.run(scenario(module(2, "builtin:BasicIfElse", branches=branches), merge, after), {"n": n})
    assert (run.status, values(bench, 6)) == ("completed", wanted)


@pytest.mark.parametrize(
    ("pattern", "settings", "mapping", "wanted"),
    [
        (r"name:\s(.*)", {}, "{{2.`$1`}}|{{2.i}}", ["Ada|1"]),
        (r"name: (.*)", {"sensitive": True}, "x", []),
        (r"^Qty: (?<qty>\d+)$", {"global": True, "multiline": True}, "{{2.i}}:{{2.qty}}", ["1:7", "2:12"]),
        (r"\d+", {"global": True}, "{{2.`__IMTMATCH__`}}", ["7", "12"]),
        (r"(?<=Qty: )\d(?=\d)", {}, "{{2.`__IMTMATCH__`}}", ["1"]),
        (r"(x)?(A)\u0064", {}, "[{{2.`$1`}}]{{2.`$2`}}", ["[]A"]),
        (r"(zz)", {"continueWhenNoRes": True}, "[{{2.`$1`}}{{2.i}}]", ["[]"]),
        (r"(zz)", {"continueWhenNoRes": True, "global": True}, "[{{2.`$1`}}{{2.i}}]", ["[]"]),
        (r"(zz)", {"global": True}, "x", []),
    ],
)
async def test_the_text_parser_matches_as_javascript_does(bench, pattern, settings, mapping, wanted):
    text = "Name:\xa0Ada\r\nQty: 7\r\nQty: 12\r\n"
    run = await bench.run(scenario(parser(2, pattern, **settings), put(3, mapping)), {"text": text})
    assert (run.status, values(bench, 3)) == ("completed", wanted)


async def test_html_becomes_text(bench):
    page = (
        "<style>p {}</style><h1>Hi &amp; bye</h1>\n<p>See <a href='/a?b=1'>this\n one</a><br>now</p><ul><li>x<li>y</ul>"
    )
    convert = module(2, "regexp:HTMLToText", {"html": "{{1.page}}", "newline": "lf", "uppercaseHeadings": True})
    await bench.run(scenario(convert, put(3, "{{2.text}}")), {"page": page})
    assert values(bench, 3) == ["HI & BYE\n\nSee this one [/a?b=1]\nnow\n\n* x\n* y"]


async def test_each_item_of_a_json_list_is_a_bundle(bench):
    flow = scenario(module(2, "json:ParseJSON", {"json": "{{1.text}}"}), put(3, "{{2.n}}"))
    for text, wanted in (('[{"n": 1}, {"n": 2}]', [1, 2]), ('{"n": 3}', [3])):
        await bench.run(flow, {"text": text})
        assert values(bench, 3) == wanted


async def test_the_first_output_ends_the_scenario(bench):
    answer = module(3, "scenario-service:ReturnData", {"a": 1})
    run = await bench.run(scenario(router(2, [answer], [put(4, "late")])))
    assert (run.output, values(bench, 4)) == ({"a": 1}, [])


async def test_a_webhooks_query_is_part_of_its_bundle(bench):
    bench.bring(scenario(put(2, "{{1.a}}{{1.b}}")))
    await bench.start({"a": "body", "b": "!"}, request={"headers": {}, "query": {"a": "query"}})
    assert values(bench, 2) == ["query!"]


async def test_a_url_takes_a_query_from_a_variable_and_a_replys_headers_are_a_list(bench, service):
    kind = '{{first(map(2.headers; "value"; "name"; "content-type"))}}'
    await bench.run(scenario(put(4, "200?a=1%262&b=é f"), request(2, service.url + "/{{4.v}}"), put(3, kind)))
    assert (service.seen[0]["query"], values(bench, 3)) == (
        {"a": "1&2", "b": "é f"},
        ["application/json; charset=utf-8"],
    )


@pytest.mark.parametrize(("mapper", "status"), [({}, 200), ({"followRedirect": False}, 302)])
async def test_a_redirect_is_followed_only_where_it_was(bench, service, mapper, status):
    await bench.run(scenario(request(2, f"{service.url}/302", **mapper), put(3, "{{2.statusCode}}")))
    assert values(bench, 3) == [status]


async def test_text_that_the_scenario_escaped_is_not_escaped_again(bench, service):
    send = request(4, f"{service.url}/200", method="post", contentType="application/json", data='{"a": "{{3.v}}"}')
    await bench.run(scenario(put(2, '{{replace(1.a; newline; "\\n")}}'), put(3, "{{2.v}}"), send), {"a": "x\ny"})
    assert json.loads(service.seen[0]["body"]) == {"a": "x\ny"}
    assert (await bench.start({"a": 'x", "admin": "1'})).status == "failed"
    assert len(service.seen) == 1


async def test_mapped_markup_reaches_slack(bench, service, monkeypatch):
    monkeypatch.setenv("MENDFLOW_SECRET_SLACK_TOKEN", "xoxb-made-up")
    bench.bring(
        scenario(
            put(2, "<https://example.com|Open>"), module(3, "slack:CreateMessage", {"channel": "C", "text": "{{2.v}}"})
        )
    )
    workflow = yaml.safe_load(bench.yaml)
    workflow["steps"][-1]["with"]["api_url"] = f"{service.url}/500"
    (bench.project / bench.report.file).write_text(yaml.safe_dump(workflow))
    await bench.start()
    assert [json.loads(each["body"])["text"] for each in service.seen] == ["<https://example.com|Open>"]


async def test_updating_a_missing_record_is_the_modules_error(bench):
    update = store(2, "Update", key="k", data={"a": 1}) | {"onerror": [put(3, "missing")]}
    await bench.run(scenario(update, put(4, "updated")))
    assert (values(bench, 3), values(bench, 4)) == (["missing"], [])
    await bench.run(scenario(store(5, "Add", key="k"), update, put(4, "updated")))
    assert (values(bench, 3), values(bench, 4)) == ([], ["updated"])


@pytest.mark.parametrize("ending", [module(4, "builtin:Ignore"), put(4, "seen")])
async def test_an_error_that_is_ignored_in_a_handler_does_not_reach_its_directive(bench, service, ending):
    second = request(3, f"{service.url}/400", ending)
    run = await bench.run(scenario(request(2, f"{service.url}/400", second, module(5, "builtin:Resume")), put(6, 1)))
    assert (run.status, values(bench, 6)) == ("completed", [])


async def test_an_aggregator_can_stop_when_it_is_empty(bench):
    gather = module(3, "builtin:BasicAggregator", {"n": "{{2.value}}"}, parameters={"feeder": 2})
    flow = scenario(each(2, "{{1.list}}"), gather | {"flags": {"stopIfEmpty": True}}, put(4, "{{length(3.array)}}"))
    for items, wanted in (([], []), ([5], [1])):
        await bench.run(flow, {"list": items})
        assert values(bench, 4) == wanted


async def test_dates_are_in_the_organizations_time_zone_which_the_project_must_give(bench):
    late = only("{{1.at}}", "time:less", "01:00")
    flow = scenario(put(2, '{{formatDate(1.at; "DD HH:mm")}} {{setHour(1.at; 9)}}', filter=late))
    report = bench.bring(flow)
    assert (report.runnable, [each.message.split(",")[0] for each in report.todo]) == (
        False,
        ["`vars` needs `timezone`"],
    )
    bench.settle(timezone="Europe/Berlin")
    await bench.run(flow, {"at": "2030-01-01T23:30:00Z"})
    assert (bench.report.runnable, values(bench, 2)) == (True, ["02 00:30 2030-01-02T08:30:00Z"])


async def test_a_switch_and_a_remainder(bench):
    cases = {"input": "{{1.n % 3}}", "casesTable": [{"pattern": "-1", "output": "below"}], "elseOutput": "other"}
    await bench.run(scenario(module(2, "util:Switcher", cases), put(3, "{{2.output}}")), {"n": -7})
    assert values(bench, 3) == ["below"]


async def test_a_file_and_a_text_are_attached(bench, letters):
    files = [{"fileName": "a.bin", "data": "{{1.file}}"}, {"fileName": "{{1.name}}.txt", "data": "Hi {{1.name}}"}]
    mail = {"from": "a@example.com", "to": ["b@example.com"], "html": "x", "attachments": files}
    await bench.run(scenario(module(2, "email:ActionSendEmail", mail)), {"file": {"base64": "AP8="}, "name": "Ada"})
    attached = [(each.get_filename(), each.get_payload(decode=True)) for each in letters[0].iter_attachments()]
    assert attached == [("a.bin", b"\x00\xff"), ("Ada.txt", b"Hi Ada")]


async def test_a_post_without_a_body_has_only_the_type_that_it_was_given(bench, service):
    send = {"url": f"{service.url}/200", "method": "post", "contentType": "application/json"}
    await bench.run(scenario(request(2, **send), request(3, **send, bodyType="raw")))
    assert service.types == [None, "application/json"]


def parts_of(body):
    return re.findall(r'(?s) name="(\w+)"(?:; filename="(.*?)")?.*?\r\n\r\n(.*?)\r\n', body)


@pytest.mark.parametrize(
    ("mapper", "key", "name", "kind"),
    [
        ({"bodyType": "multipart_form_data"}, "formDataFields", "key", "fieldType"),
        ({"contentType": "multipart"}, "multipartBodyContent", "name", "multipartFieldType"),
    ],
)
async def test_a_multipart_body_has_texts_and_files(bench, service, mapper, key, name, kind):
    parts = [{name: "n", kind: "text", "value": "{{1.n}}"}]
    parts.append({name: "doc", kind: "file", "data": "{{1.file}}", "fileName": "a.txt"})
    send = request(2, f"{service.url}/200", method="post", **mapper, **{key: parts})
    await bench.run(scenario(send), {"n": 7, "file": {"base64": "aGk="}})
    assert parts_of(service.seen[0]["body"]) == [("n", "", "7"), ("doc", "a.txt", "hi")]


async def test_a_file_is_sent_as_the_whole_body(bench, service):
    bodies = enumerate(("{{1.file}}", "{{1.n}}", "{{1.absent}}"), 2)
    sends = (request(id, f"{service.url}/200", method="put", data=data) for id, data in bodies)
    await bench.run(scenario(*sends), {"n": 7, "file": {"base64": "aGk="}})
    assert [each["body"] for each in service.seen] == ["hi", "7", ""]


async def test_bytechef_sends_files(bench, service):
    bodies = {"FORM_DATA": {"n": 7, "doc": "${file}"}, "BINARY": "${file}"}
    sends = (
        task("send", "httpClient/v1/post", uri=f"{service.url}/200", body={"bodyContentType": kind, "bodyContent": it})
        for kind, it in bodies.items()
    )
    await bench.run(flow(*sends, inputs=["file"]), {"file": {"base64": "aGk=", "filename": "a.txt"}})
    form, whole = (each["body"] for each in service.seen)
    assert (parts_of(form), whole) == ([("n", "", "7"), ("doc", "a.txt", "hi")], "hi")


def test_a_reply_that_is_read_as_text_is_reported(bench):
    bench.bring(scenario(request(2, "https://example.com", parseResponse=False), put(3, "{{2.data}}")))
    assert "the reply of `m2` is decoded" in bench.notes("differs")


async def test_a_download_that_is_only_sent_on_keeps_its_bytes(bench, service):
    download = module(2, "http:ActionGetFile", {"url": f"{service.url}/200"})
    parts = [{"key": "doc", "fieldType": "file", "data": "{{2.data}}", "fileName": "a.json"}]
    form = request(3, f"{service.url}/200", method="post", bodyType="multipart_form_data", formDataFields=parts)
    await bench.run(scenario(download, form, request(4, f"{service.url}/200", method="put", data="{{2.data}}")))
    served = json.dumps(service.seen[0])
    assert (parts_of(service.seen[1]["body"]), service.seen[2]["body"]) == ([("doc", "a.json", served)], served)
    assert "is decoded" not in bench.notes("differs")


URL = "https://example.com/"
BLOCKED = {
    "an unknown parameter": [request(2, URL, wobble=True)],
    "an unverified certificate": [request(2, URL, rejectUnauthorized=False)],
    "a key that is not in the file": [module(2, "http:ActionSendDataAPIKeyAuth", {"url": URL})],
    "a file's name": [module(2, "http:ActionGetFile", {"url": URL}), put(3, "{{2.fileName}}")],
    "an error's words": [request(2, URL, put(3, 1, filter=only("{{2.error.message}}", "text:contain", "Not Found")))],
    "a type that only Make has": [
        request(2, URL, put(3, 1, filter=only("{{2.error.type}}", "text:equal", "RuntimeError")))
    ],
    "a computed Break": [request(2, URL, module(3, "builtin:Break", {"retry": True, "count": "{{1.n}}"}))],
    "a stray Rollback": [module(2, "builtin:Rollback")],
    "an output in a loop": [each(2, [1]), module(3, "scenario-service:ReturnData", {"a": 1})],
    "a look inside a pattern": [parser(2, "a(?!b)c")],
    "a merge of nothing": [module(2, "builtin:BasicMerge")],
    "a grouping": [
        each(2, [1]),
        module(3, "builtin:BasicAggregator", parameters={"feeder": 2}, flags={"groupBy": "x"}),
    ],
}


@pytest.mark.parametrize("case", BLOCKED)
def test_what_would_differ_is_a_placeholder(bench, case):
    assert not bench.bring(scenario(*BLOCKED[case])).runnable
    assert bench.yaml.count("action: placeholder:") == 1
