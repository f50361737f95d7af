import json

import pytest
import yaml

HOOK = {"id": 1, "module": "gateway:CustomWebHook"}


def module(id, name, mapper=None, **more):
    return {"id": id, "module": name, "mapper": mapper, "metadata": {"designer": {"name": f"m{id}"}}, **more}


def put(id, value, name="v", **more):
    return module(id, "util:SetVariable2", {"name": name, "value": value}, **more)


def only(a, o, b=""):
    return {"conditions": [[{"a": a, "o": o, "b": b}]]}


def router(id, *flows, **more):
    return module(id, "builtin:BasicRouter", routes=[{"flow": flow} for flow in flows], **more)


def request(id, url, *onerror, **mapper):
    mapper = {"url": url, "method": "get", "parseResponse": True, **mapper}
    return module(id, "http:ActionSendData", mapper, parameters={"handleErrors": True}, onerror=list(onerror))


def each(id, array):
    return module(id, "builtin:BasicFeeder", {"array": array})


def scenario(*flow, **settings):
    return {"name": "Test", "flow": [HOOK, *flow], "metadata": {"scenario": settings}}


def values(bench, id):
    return [output["v"] for output in bench.outputs(f"m{id}")]


MAPPINGS = {
    "{{1.rows[2].n}}": 20,
    "{{1.rows[].n}}": 10,
    "{{1.`odd name`}}": " Ada ",
    "{{1.absent.deep}}": None,
    "[{{1.absent}}{{1.nothing}}]": "[]",
    '{{ifempty(1.nothing; "x")}}{{ifempty(0; 1)}}': "x0",
    '{{if(1.count > 4 & 1.count = 5; "yes"; "no")}}': "yes",
    "{{1.count * 2 + 1}}": 11,
    "{{upper(trim(1.`odd name`)) + space + length(1.rows)}}": "ADA 2",
    '{{join(map(1.rows; "n"); "}}")}}': "10}}20",
    '{{first(map(1.rows; "n"; "tag"; "b"))}}': 20,
    '{{get(1.rows; "1.tag")}}{{get(split("p, q"; ","); 2)}}': "aq",
    '{{sum(map(1.rows; "n"))}}': 30,
    '{{switch(1.count; 4; "four"; 5; "five"; "many")}}': "five",
    '{{replace("a1b22"; "/([0-9]+)/g"; "<$1>")}}': "a<1>b<22>",
    '{{replace("say ""hi"""; """"; emptystring)}}': "say hi",
    '{{parseNumber("1.234,5"; ",")}}': 1234.5,
    "{{round(2.5)}} {{round(-2.5)}}": "3 -2",
    '{{formatDate(addDays(parseDate("31.01.2030"; "DD.MM.YYYY"); 1); "D MMM [of] YYYY")}}': "1 Feb of 2030",
    '{{formatDate(setHour("2030-01-01T10:20:00Z"; 3); "HH:mm")}}': "03:20",
    "${m2} {": "${m2} {",
}


async def test_mappings_give_what_they_give_in_make(bench):
    bench.settle(timezone="UTC")
    input = {"rows": [{"n": 10, "tag": "a"}, {"n": 20, "tag": "b"}], "odd name": " Ada ", "nothing": None, "count": "5"}
    run = await bench.run(scenario(put(2, 0), put(3, {mapping: mapping for mapping in MAPPINGS})), input)
    assert run.output == {"v": MAPPINGS}


FILTERS = [
    ("{{1.zero}}", "exist", "", True),
    ("{{1.absent}}", "notexist", "", True),
    ("{{1.word}}", "text:equal", "pear", False),
    ("{{1.word}}", "text:equal:ci", "pEAR", True),
    ("{{1.word}}", "text:notstartwith", "Pe", False),
    ("{{1.word}}", "text:pattern:ci", "^p.a", True),
    ("{{1.word}}", "text:notcontain", "${m1}", True),
    ("{{1.ten}}", "number:greater", "9", True),
    ("{{1.absent}}", "number:less", "9", False),
    ("{{1.yes}}", "boolean:equal", "true", True),
    ("{{1.list}}", "array:contain", "2", True),
    ("{{1.list}}", "array:greater", "2", False),
    ("2030-01-01T01:00:00+02:00", "date:less", "2030-01-01", True),
    ("9:30", "time:less", "10:00", True),
]


async def test_each_route_runs_if_its_filter_passes(bench):
    bench.settle(timezone="UTC")
    routes = [[put(10 + place, place, filter=only(*row[:3]))] for place, row in enumerate(FILTERS)]
    run = await bench.run(
        scenario(router(2, *routes)), {"zero": 0, "word": "Pear", "ten": "10", "yes": True, "list": [1, 2]}
    )
    assert [each["v"] for each in run.output] == [place for place, row in enumerate(FILTERS) if row[3]]


@pytest.mark.parametrize(("n", "wanted"), [(1, "one"), (2, "other")])
async def test_the_fallback_route_runs_only_if_no_other_does(bench, n, wanted):
    routes = [put(3, "other")], [put(4, "one", filter=only("{{1.n}}", "number:equal", "1"))]
    assert (await bench.run(scenario(router(2, *routes, parameters={"else": 0})), {"n": n})).output == [{"v": wanted}]


async def test_an_aggregator_collects_the_bundles_that_pass_through_nested_iterators(bench):
    text = module(4, "util:TextAggregator", {"value": "{{2.__IMTINDEX__}}/{{2.__IMTLENGTH__}}:{{3.value}}"})
    text |= {
        "parameters": {"feeder": 2, "rowSeparator": "other", "otherRowSeparator": " "},
        "filter": only("{{3.value}}", "text:notequal", "b"),
    }
    flow = scenario(each(2, "{{1.orders}}"), each(3, "{{2.items}}"), text, put(5, "{{4.text}}"))
    run = await bench.run(flow, {"orders": [{"items": ["a", "b"]}, {}, {"items": ["c"]}]})
    assert run.output == {"v": "1/3:a 3/3:c"}


@pytest.mark.parametrize(
    ("directive", "status", "went_on"),
    [
        ("Resume", "completed", ["1", "spare", "3"]),
        ("Ignore", "completed", ["1", "3"]),
        ("Break", "warning", ["1", "3"]),
        ("Commit", "completed", ["1"]),
        ("Rollback", "failed", ["1"]),
    ],
)
@pytest.mark.parametrize("decided_late", [False, True])
async def test_each_directive_does_what_it_does_in_make(bench, service, directive, status, went_on, decided_late):
    end = module(6, f"builtin:{directive}", {"data": {"query": {"n": "spare"}}} if directive == "Resume" else None)
    if decided_late:
        end = router(7, [module(8, "builtin:Ignore", filter=only("{{5.v}}", "notexist"))], [end])
    fetch = request(
        3,
        service.url + "/{{2.value}}",
        put(5, "{{3.error.type}}"),
        end,
        qs=[{"name": "n", "value": "{{2.__IMTINDEX__}}"}],
    )
    run = await bench.run(
        scenario(each(2, "{{1.codes}}"), fetch, put(4, "{{3.data.query.n}}")), {"codes": [200, 400, 200]}
    )
    assert (run.status, values(bench, 4), values(bench, 5)) == (status, went_on, ["DataError"])
    assert len(bench.report.parts) == (8 if decided_late else 6)


@pytest.mark.parametrize(("code", "status"), [(429, "warning"), (400, "completed"), (500, "failed")])
async def test_a_router_of_filters_becomes_a_list_of_handlers(bench, service, code, status):
    again = module(
        5,
        "builtin:Break",
        {"retry": True, "count": "4", "interval": "15"},
        filter=only("{{2.error.type}}", "text:equal", "RateLimitError"),
    )
    skip = module(6, "builtin:Ignore", filter=only("{{2.error.message}}", "text:contain", "HTTP 400"))
    assert (await bench.run(scenario(request(2, f"{service.url}/{code}", router(4, [again], [skip]))))).status == status
    assert yaml.safe_load(bench.yaml)["steps"][0]["on_error"][0]["redrive"] == {
        "attempts": 4,
        "delay": "15m",
        "backoff": 1,
    }


async def test_a_routers_handler_takes_its_modules_errors(bench, service):
    routes = router(2, [request(3, f"{service.url}/500")], onerror=[put(4, "{{3.error.type}}")])
    assert ((await bench.run(scenario(routes))).status, values(bench, 4)) == ("completed", ["ServiceError"])


async def test_a_break_inside_a_handler_route_parks_the_first_step(bench, service):
    second = request(3, f"{service.url}/500", module(4, "builtin:Break"))
    run = await bench.run(scenario(request(2, f"{service.url}/500", second, module(5, "builtin:Resume")), put(6, 1)))
    assert (run.status, [incident.step for incident in run.incidents], values(bench, 6)) == ("warning", ["m2"], [])


async def test_a_variable_is_read_in_a_later_route_even_if_a_loop_set_it(bench):
    get = module(6, "util:GetVariables", {"variables": ["plain", "last", "unset"]})
    await bench.run(scenario(router(2, [put(3, 1, "plain"), each(4, [5, 6]), put(5, "{{4.value}}", "last")], [get])))
    assert bench.outputs("m6") == [{"plain": 1, "last": 6, "unset": None}]


async def test_data_store_records_are_written_merged_and_found(bench):
    def store(id, operation, **mapper):
        return module(id, f"datastore:{operation}Record", mapper, parameters={"datastore": 9})

    flow = [
        store(2, "Update", key="k", data={"a": 1}, upsert=True),
        store(3, "Update", key="k", data={"b": 2}, upsert=True),
    ]
    flow += [store(4, "Get", key="k"), store(5, "Exist", key="x"), store(6, "Search")]
    await bench.run(scenario(*flow, put(7, "{{4.a}} {{5.exist}} {{6.key}} {{6.data.b}}")))
    assert values(bench, 7) == ["1 false k 2"]


async def test_data_stays_data_in_a_json_body_and_an_unparsed_reply_is_text(bench, service):
    send = request(
        2, f"{service.url}/400", method="post", bodyType="raw", contentType="application/json", parseResponse=False
    )
    send["mapper"]["data"], send["parameters"] = '{"note": "{{1.note}}", "n": "{{1.n}}"}', {}
    flow = scenario(send, module(3, "json:ParseJSON", {"json": "{{2.data}}"}), put(4, "{{2.statusCode}} {{3.body}}"))
    assert (await bench.run(flow, {"note": 'a "b"', "n": 1})).output == [{"v": '400 {"note":"a \\"b\\"","n":"1"}'}]


async def test_an_unquoted_mapping_in_a_json_body_is_one_value(bench, service):
    send = request(2, f"{service.url}/200", method="post", bodyType="raw", contentType="application/json")
    send["mapper"]["data"] = '{"n": {{1.n}}, "note": "a: {{1.note}}, b", "on": {{1.on}} }'
    note = '", "admin": "yes'
    run = await bench.run(scenario(send, put(3, "{{2.data.body}}")), {"n": "7", "note": note, "on": True})
    assert json.loads(run.output["v"]) == {"n": 7, "note": f"a: {note}, b", "on": True}


def test_a_placeholder_gets_its_connection_as_a_secret(bench):
    report = bench.bring(scenario(module(2, "google-sheets:addRow", {"sheet": "A"}, parameters={"__IMTCONN__": 56})))
    (step,) = yaml.safe_load(bench.yaml)["steps"]
    assert step["with"] == {"connection": "{{ secrets.GOOGLE_SHEETS_CONNECTION_56 }}", "sheet": "A"}
    assert [secret.name for secret in report.secrets] == ["GOOGLE_SHEETS_CONNECTION_56"]


def test_settings_and_messengers_are_kept(bench):
    flow = [
        module(2, "slack:CreateMessage", {"channel": "C1", "text": "hi"}, parameters={"__IMTCONN__": 4}),
        module(3, "telegram:SendReplyMessage", {"chatId": "5", "text": "hi", "parseMode": "HTML"}),
        module(4, "email:ActionSendEmail", {"to": ["a@example.com"], "subject": "hi", "html": "<b>hi</b>"}),
        module(5, "util:FunctionSleep", {"duration": "3"}),
        module(6, "gateway:WebhookRespond", {"status": "201", "body": "ok"}),
    ]
    report = bench.bring(scenario(*flow, autoCommit=False, sequential=True, maxErrors=3, dlq=True, dataloss=True))
    written = yaml.safe_load(bench.yaml)
    assert [step.get("action", step.get("sleep")) for step in written.pop("steps")] == [
        "slack",
        "telegram",
        "email",
        "3s",
        "respond",
    ]
    assert written == {
        "name": "Test",
        "triggers": [{"webhook": {"path": "flow", "methods": ["GET", "POST", "PUT", "PATCH", "DELETE"], "wait": True}}],
        "input": {"not": {"type": "array"}},
        "on_failure": "rollback",
        "auto_commit": False,
        "sequential": True,
        "pause_after_failures": 3,
        "on_error": [
            {
                "errors": ["ConnectionError", "RateLimitError", "TimeoutError"],
                "then": "break",
                "redrive": {"attempts": 8, "delay": "1m", "backoff": 2},
            },
            {"then": "break"},
        ],
    }
    assert [secret.name for secret in report.secrets] == ["SLACK_TOKEN_4", "TELEGRAM_TOKEN", "SMTP_URL", "SMTP_FROM"]
    assert "`dataloss`" in bench.notes("dropped")


@pytest.mark.parametrize(
    "mapper",
    [
        {"url": "https://example.com/a?api_key=hunter22hunter22&b=1"},
        {"url": "https://me:hunter22hunter22@example.com/"},
        {"url": "https://hooks.slack.com/services/T1/B2/hunter22hunter22"},
        {"url": "https://maker.ifttt.com/trigger/a_b/with/key/hunter22hunter22"},
        {"headers": [{"name": "X-Api-Key", "value": "hunter22hunter22"}]},
        {"authUser": "me", "authPass": "hunter22hunter22"},
        {"contentType": "application/json", "data": '{"client_secret": "hunter22hunter22", "a": "{{1.a}}"}'},
        {"data": '{{wobble("Bearer hunter22hunter22")}}'},
    ],
)
def test_a_credential_reaches_neither_the_workflow_nor_the_report(bench, mapper):
    report = bench.bring(scenario(request(2, **{"url": "https://example.com/", **mapper})))
    assert "hunter22" not in bench.yaml + repr(report)
    assert f"secrets.{report.secrets[0].name}" in bench.yaml


async def test_an_id_written_with_a_point_is_the_same_id(bench):
    assert (await bench.run({"flow": [HOOK | {"id": 1.0}, put(2, "{{1.n}}")]}, {"n": 4})).output == {"v": 4}
