import pytest
from jsonschema import Draft202012Validator


async def test_a_numeric_datastore_key_becomes_text(project):
    for key in (7, 7.0, "7"):
        params = {"action": "upsert", "table": "t", "key": key, "data": None}
        assert await project.start("datastore", params) == ("upsert", "t", "7", None, None)


@pytest.mark.parametrize(
    "params",
    [
        {"action": "get"},
        {"action": "get", "key": ""},
        {"action": "get", "key": True},
        {"action": "update", "key": "k"},
        {"action": "delete", "key": "k", "where": {"a": 1}},
        {"action": "drop"},
    ],
)
async def test_an_unclear_datastore_call_is_refused(project, params):
    assert (await project.failure("datastore", {"table": "t"} | params)).type == "DataError"


async def test_log_writes_a_masked_line(project):
    project.vault.load({"KEY": "canary"})
    assert await project.start("log", {"message": {"key": "canary"}, "level": "WARN"}) is None
    [line] = project.context.logs
    assert (line["level"], line["message"]) == ("warning", '{"key":"***"}')


async def test_redrive_passes_only_the_given_options(project):
    options = {"with": {"zip": "1"}, "output": None, "from": "a"}
    assert await project.start("redrive", {"incident": "i"} | options) == ("i", options, False)


async def test_respond_keeps_data_out_of_the_header_syntax(project):
    await project.start("respond", {"headers": {"X-N": 1}, "body": [1]})
    assert project.response == (200, {"X-N": "1"}, [1])
    assert (await project.failure("respond", {"headers": {"X": "a\nb"}})).type == "DataError"


async def test_every_parameter_is_described(project):
    schemas = project.actions.schemas()
    assert len(schemas) == 12
    for schema in schemas.values():
        Draft202012Validator.check_schema(schema)
        assert schema["description"] and all(field["description"] for field in schema["properties"].values())
    assert not Draft202012Validator(schemas["http"]).is_valid({"url": "x", "auth": {"oauth2": {}}})


@pytest.mark.parametrize(
    ("action", "params", "destination"),
    [
        ("http", {"url": "https://u:p@API.example.com/a"}, "api.example.com"),
        ("http", {"url": "http://localhost:81"}, "localhost:81"),
        ("http", {"url": 5}, None),
        ("http", "text", None),
        ("slack", {"token": "t"}, "slack.com"),
        ("slack", {"webhook": "https://hooks.slack.com/services/x"}, "hooks.slack.com"),
        ("telegram", {}, "api.telegram.org"),
        ("shop:work", {"url": "http://a"}, None),
    ],
)
async def test_the_destination_is_known_before_the_call(project, action, params, destination):
    assert project.actions.destination(project.step(action), params) == destination
