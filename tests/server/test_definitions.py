import asyncio
import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mendflow import Refused
from mendflow.definition.documents import read_document
from mendflow.server.editor.changes import with_key

PAY = "/api/v1/projects/shop/workflows/pay"
PROJECT_DEFAULT = 'mutation {{ updateProjectErrorWorkflow(projectId: "shop", errorProjectWorkflowId: {}) }}'
OVERRIDE = """mutation {{
    updateProjectWorkflowErrorWorkflow(
        projectId: "shop"
        projectWorkflowId: "{}"
        errorProjectWorkflowId: {}
        errorWorkflowDisabled: {}
    )
}}"""


async def graphql(site, query):
    return (await site.post("/graphql", json={"query": query})).json


async def handlers(site):
    return [handler.workflow for handler in (await site.client.run("pay", {"amount": -1})).handlers]


async def test_the_mutations_take_effect_and_undoing_them_restores_every_byte(serve):
    site = await serve({"workflows/other.yaml": "triggers: [error: {}]\nsteps: [set: 1]"})
    files = [site.folder / "mendflow.yaml", site.folder / "workflows/pay.yaml"]
    before = [file.read_text() for file in files]
    assert await graphql(site, PROJECT_DEFAULT.format('"alert"')) == {"data": {"updateProjectErrorWorkflow": True}}
    assert files[0].read_text() == before[0] + "error_workflow: alert\n"
    for handler, disabled, wanted in (
        ('"other"', "false", ["other"]),
        ('"other"', "true", []),
        ("null", "false", ["alert"]),
    ):
        assert "errors" not in await graphql(site, OVERRIDE.format("pay", handler, disabled))
        assert await handlers(site) == wanted
    await graphql(site, PROJECT_DEFAULT.format("null"))
    assert await handlers(site) == []
    assert [file.read_text() for file in files] == before


async def test_graphql_reads_the_settings_and_the_eligible_handlers(site):
    await graphql(site, OVERRIDE.format("pay", '"alert"', "false"))
    query = """{ eligibleErrorWorkflows(projectId: "shop") { id label }
                 project(id: "shop") { errorProjectWorkflowId workflows { id errorProjectWorkflowId } } }"""
    data = (await graphql(site, query))["data"]
    assert data["eligibleErrorWorkflows"] == [{"id": "alert", "label": "Alert"}]
    assert data["project"]["errorProjectWorkflowId"] is None
    assert {"id": "pay", "errorProjectWorkflowId": "alert"} in data["project"]["workflows"]


@pytest.mark.parametrize(
    "query",
    [
        *(PROJECT_DEFAULT.format(id) for id in ('"missing"', '"echo"', '"disabled"', '""', '"a\\nname: b"', "456")),
        *(
            OVERRIDE.format(id, handler, "false")
            for id, handler in (("alert", '"alert"'), ("pay", '"echo"'), ("no", "null"))
        ),
    ],
)
async def test_a_handler_that_cannot_be_one_is_refused_and_no_file_changes(site, query):
    def files():
        return {path: path.read_bytes() for path in site.folder.rglob("*.yaml")}

    before = files()
    (error,) = (await graphql(site, query))["errors"]
    assert error["extensions"]["code"] in ("INVALID_DEFINITION", "INVALID_ARGUMENT", "NOT_FOUND")
    assert files() == before


async def test_graphql_refuses_deep_queries_but_lets_tools_read_its_schema(site):
    from graphql import get_introspection_query

    assert "errors" not in await graphql(site, get_introspection_query())
    cycle = "fields { type { " * 10 + "name" + " } }" * 10
    for query in ("{ a " * 30 + "}" * 30, "{ a " * 5000 + "}" * 5000, f"{{ __schema {{ types {{ {cycle} }} }} }}"):
        answer = await graphql(site, query)
        assert answer["data"] is None
        assert re.search("depth|too deeply", answer["errors"][0]["message"])


@pytest.mark.parametrize(
    ("before", "value", "after"),
    [
        ("", "a", "k: a\n"),
        ("# only a comment", "a", "# only a comment\nk: a"),
        ("name: x", "true", 'name: x\nk: "true"'),
        ("---\r\nsteps:\r\n- a\r\n", "a", "---\r\nk: a\r\nsteps:\r\n- a\r\n"),
        ("k:   'old'  # why\nz: 1\n", "007", 'k:   "007"  # why\nz: 1\n'),
        ("k:\nz: 1\n", "a", "k: a\nz: 1\n"),
        ("k: old  # why\nz: 1\n", None, "# why\nz: 1\n"),
        ('{\n\t"z": 1\n}\n', "a", '{\n\t"z": 1,\n\t"k": "a"\n}\n'),
        ('{"z": "é", "k": "old"}', None, '{"z": "é"}'),
        ("{}", "a", '{"k": "a"}'),
    ],
)
def test_a_key_is_changed_and_nothing_else(before, value, after):
    assert with_key(before, "a.json" if before.startswith("{") else "a.yaml", "k", value) == after


@settings(max_examples=50, deadline=None, derandomize=True)
@given(
    st.dictionaries(st.sampled_from("jkl"), st.text("a é#:\n'")),
    st.none() | st.text().filter(str.isprintable),
    st.sampled_from([None, 2]),
)
def test_any_value_reads_back_from_json_and_yaml(document, value, indent):
    wanted = {name: each for name, each in (document | {"k": value}).items() if each is not None}
    as_yaml = "".join(f"{name}: {json.dumps(each)}\n" for name, each in document.items())
    for file, text in (("a.json", json.dumps(document, indent=indent)), ("a.yaml", as_yaml)):
        assert (read_document(with_key(text, file, "k", value), file)[0].value or {}) == wanted


def test_a_key_that_an_anchor_shares_is_not_guessed_at():
    with pytest.raises(Refused, match="edit the text"):
        with_key("k: &n a\nname: *n\n", "a.yaml", "k", "b")


async def test_of_two_edits_of_one_version_the_second_is_refused(site):
    read = (await site.get(f"{PAY}/text")).json
    edits = [{"text": f"# mine\nsteps: [set: {n}]\n", "version": read["version"]} for n in (1, 2)]
    answers = await asyncio.gather(*(site.ask("PUT", f"{PAY}/text", json=edit) for edit in edits))
    saved, refused = sorted(answers, key=lambda answer: answer.status)
    assert (saved.status, refused.problem) == (200, (409, "STALE_EDIT"))
    assert (site.folder / "workflows/pay.yaml").read_text() == saved.json["text"]
    assert f"set: {(await site.client.run('pay')).output}" in saved.json["text"]
    site.write({"workflows/pay.yaml": "steps: [set: by hand]"})
    again = await site.ask("PUT", f"{PAY}/text", json={"text": "steps: [set: 3]", "version": saved.json["version"]})
    assert again.problem == (409, "STALE_EDIT")


async def test_a_text_with_errors_is_placed_and_never_saved(site):
    read, text = (await site.get(f"{PAY}/text")).json, "steps:\n  - set: 1\n  - shop:missing\n"
    found = (await site.post(f"{PAY}/check", json={"text": text})).json["errors"]
    refused = await site.ask("PUT", f"{PAY}/text", json={"text": text, "version": read["version"]})
    assert [(each["file"], each["line"]) for each in found] == [("workflows/pay.yaml", 3)]
    assert (refused.problem, refused.json["errors"]) == ((422, "INVALID_DEFINITION"), found)
    assert (await site.get(f"{PAY}/text")).json == read


async def test_two_broken_files_can_be_mended_one_at_a_time(serve):
    site = await serve({"workflows/pay.yaml": "stepz: []", "workflows/echo.yaml": "stepz: []"})
    for id in ("pay", "echo"):
        path = f"/api/v1/projects/shop/workflows/{id}/text"
        edit = {"text": "steps: [set: 1]", "version": (await site.get(path)).json["version"]}
        assert (await site.ask("PUT", path, json=edit)).status == 200
    assert (await site.client.run("pay")).output == 1


async def test_a_workflow_that_never_loaded_says_what_is_wrong_and_the_others_are_served(serve):
    site = await serve({"mendflow.yaml": "name: other", "workflows/pay.yaml": "stepz: []"})
    answer = await site.post("/api/v1/projects/other/workflows/pay/runs")
    assert (answer.problem, answer.json["errors"][0]["file"]) == ((422, "INVALID_DEFINITION"), "workflows/pay.yaml")
    assert (await site.client.run("echo", 1)).output == 1
    assert [(each.kind, each.workflow) for each in await site.client.incidents()] == [("stuck", "pay")]


async def test_saving_keeps_a_files_line_ends_mark_and_mode(serve):
    site = await serve({"workflows/pay.yaml": b"\xef\xbb\xbfsteps:\r\n  - set: 1\r\n"})
    file = site.folder / "workflows/pay.yaml"
    file.chmod(0o640)
    edit = {"text": "steps:\n  - set: 2\n", "version": (await site.get(f"{PAY}/text")).json["version"]}
    await site.ask("PUT", f"{PAY}/text", json=edit)
    assert (file.read_bytes(), file.stat().st_mode & 0o777) == (b"\xef\xbb\xbfsteps:\r\n  - set: 2\r\n", 0o640)


@pytest.mark.parametrize(
    ("id", "status"), [("new", 201), ("pay", 409), ("../out", 400), (".hidden", 400), ("a\n", 400)]
)
async def test_a_new_workflow_needs_a_plain_name_that_is_free(site, id, status):
    answer = await site.post("/api/v1/projects/shop/workflows", json={"id": id, "text": "steps: [set: 1]"})
    assert answer.status == status
    assert len(list(site.folder.rglob("*.yaml"))) == 5 + (status == 201)


async def test_changed_files_and_python_are_picked_up_and_a_broken_change_is_only_reported(site, until):
    async def gives(workflow, wanted):
        return (await site.client.run(workflow, {"amount": 1})).output == wanted

    async def errors():
        return (await site.client.projects())[0].errors

    assert await gives("pay", {"charged": 1})
    site.write({"shop.py": "async def charge(amount): return 'new code'"})
    await until(lambda: gives("pay", "new code"))
    site.write({"workflows/echo.yaml": "steps: [set: edited]"})
    await until(lambda: gives("echo", "edited"))
    site.write({"workflows/echo.yaml": "steps: [set: broken]\nnope: 1"})
    assert [(each.file, each.line) for each in await until(errors)] == [("workflows/echo.yaml", 2)]
    assert await gives("echo", "edited")
    await site.client.run("pay", {})  # fails, for want of an amount
    assert await gives("echo", "edited")


async def test_a_deployed_project_runs_without_a_folder_and_outlasts_a_restart(serve):
    site = await serve()
    hooked = "triggers: [{webhook: {path: in, auth: none, wait: true}}]\nsteps: [set: %d]"
    for version in (1, 2):
        await site.client.deploy("far", {"workflows/job.yaml": hooked % version})
        assert (await site.post("/hooks/far/in")).json == version
    for name, text, code in (("far", "nope: 1", "INVALID_DEFINITION"), ("shop", hooked % 3, "FAILED_PRECONDITION")):
        with pytest.raises(Refused) as refusal:
            await site.client.deploy(name, {"workflows/job.yaml": text})
        assert refusal.value.code == code
    await site.stop()
    site = await serve()
    assert [(each.name, each.origin) for each in await site.client.projects()] == [
        ("shop", "folder"),
        ("far", "deployed"),
    ]
    assert (await site.client.run("job")).output == 2
    assert [run.project for run in await site.client.runs()] == ["far"] * 3
    path = "/api/v1/projects/far/workflows/job/text"
    await site.ask("PUT", path, json={"text": hooked % 4, "version": (await site.get(path)).json["version"]})
    assert (await site.client.run("job")).output == 4


async def test_two_projects_may_share_a_module_name_but_not_their_own(serve, project):
    site = await serve({}, project({"shop.py": "def charge(amount): return 'theirs'"}, name="billing"))
    start = "/api/v1/projects/{}/workflows/pay/runs?wait=true"
    outputs = [(await site.post(start.format(name), json={"amount": 1})).json["output"] for name in ("shop", "billing")]
    assert outputs == [{"charged": 1}, "theirs"]
    await site.stop()
    with pytest.raises(Refused, match="both named 'shop'"):
        await serve({}, project({"mendflow.yaml": "name: shop"}, name="twin"))
