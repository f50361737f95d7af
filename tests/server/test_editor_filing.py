"""Renaming, deleting and copying a workflow, and trying its webhook."""

import asyncio
import os
from pathlib import Path
from textwrap import dedent

import pytest

PROJECT = "/api/v1/projects/shop"
# OLD stands for the id of the workflow that is renamed.
NAMING = {
    "mendflow.yaml": """
        name: shop
        notifications:
          - {events: [JOB_FAILED], workflows: [echo, OLD], webhook: {url: "{{ secrets.PAGER }}"}}  # the pager
    """,
    "workflows/alert.yaml": "triggers: [{error: {watch: ['OLD', shop/OLD, echo]}}]\nsteps: [{set: pay}]\n",
    "workflows/parent.yaml": """
        steps:
          - ID_OF_CALLcall: OLD  # pay first
            with: {amount: 1}
        output: "{{ pay.charged }}"
    """,
    "tests/parent.yaml": "mocks: {OLD.charge: {output: {charged: 2}}}\nexpect: {output: 2, calls: [OLD.charge]}\n",
    "tests/both.yaml": "- {workflow: OLD, input: {amount: 1}}\n- {workflow: echo}\n",
    "tests/test_OLD.yaml": "input: {amount: 1}\n",
}


def naming(id, id_of_call=""):
    texts = {name.replace("OLD", id): dedent(text).lstrip("\n") for name, text in NAMING.items()}
    return {name: text.replace("OLD", id).replace("ID_OF_CALL", id_of_call) for name, text in texts.items()}


def files_of(site):
    paths = (path for path in site.folder.rglob("*.yaml"))
    return {str(path.relative_to(site.folder)): path.read_text() for path in paths}


def rename(site, id, new, **query):
    return site.post(f"{PROJECT}/workflows/{id}/rename", json={"id": new}, params=query)


def delete(site, id, **query):
    return site.ask("DELETE", f"{PROJECT}/workflows/{id}", params=query)


async def test_a_rename_reaches_every_file_that_names_the_workflow_and_keeps_its_pause(serve):
    site = await serve(naming("pay"))
    before = files_of(site)
    await site.client.operations.pause("pay")
    planned = (await rename(site, "pay", "bill", dry_run="true")).json
    assert (planned["changed"], planned["obstacles"], files_of(site)) == (sorted(naming("pay")), [], before)
    assert (await rename(site, "pay", "bill")).json == planned
    before["workflows/bill.yaml"] = before.pop("workflows/pay.yaml")
    del before["tests/test_pay.yaml"]
    assert files_of(site) == before | naming("bill", "id: pay\n    ")
    assert [each.id for each in await site.client.operations.workflows() if each.paused] == ["bill"]
    assert (await site.client.run("parent", {})).output == 1
    report = (await site.post(f"{PROJECT}/tests")).json
    assert [each["passed"] for each in report["tests"]] == [True] * 4
    assert "rename" in [each["action"] for each in (await site.get(f"{PROJECT}/audit")).json["items"]]
    assert (await rename(site, "bill", "echo")).problem == (409, "ALREADY_EXISTS")
    assert (await rename(site, "bill", "../out")).status == (await rename(site, "bill", "all")).status == 400


async def test_an_error_workflow_is_renamed_where_it_is_assigned_and_cannot_be_deleted_there(serve):
    files = {
        "mendflow.yaml": "name: shop\nerror_workflow: alert\n",
        "workflows/a.json": '{"error_workflow": "alert", "steps": []}',
    }
    site = await serve(files)
    assert (await rename(site, "alert", "123")).status == 200
    assert (await site.get(PROJECT)).json["error_workflow"] == "123"
    assert (site.folder / "workflows/a.json").read_text() == files["workflows/a.json"].replace("alert", "123")
    refused = await delete(site, "123")
    assert {each["file"] for each in refused.json["errors"]} == files.keys()


async def test_a_delete_is_refused_while_files_need_the_workflow_and_then_takes_its_entries_and_tests(serve):
    site = await serve(naming("pay"))
    before, needing = files_of(site), {"workflows/parent.yaml", "tests/parent.yaml", "tests/both.yaml"}
    assert {each["file"] for each in (await delete(site, "pay", dry_run="true")).json["obstacles"]} == needing
    assert ((await delete(site, "pay")).problem[1], files_of(site)) == ("FAILED_PRECONDITION", before)
    assert (await delete(site, "parent")).json["deleted"] == ["workflows/parent.yaml", "tests/parent.yaml"]
    (site.folder / "tests/both.yaml").unlink()
    assert (await delete(site, "pay")).json["deleted"] == ["workflows/pay.yaml", "tests/test_pay.yaml"]
    after = files_of(site)
    assert "watch: [echo]" in after["workflows/alert.yaml"]
    assert after["mendflow.yaml"] == before["mendflow.yaml"].replace("echo, pay", "echo")
    assert (await site.get(PROJECT)).json["errors"] == []
    # With no entry left, the notification would be sent for every workflow.
    assert [each["file"] for each in (await delete(site, "echo")).json["errors"]] == ["mendflow.yaml"]


@pytest.mark.parametrize(
    ("files", "started", "why"),
    [
        ({"workflows/parent.yaml": "steps: [{wait_for: answer}, {call: approve}]"}, "parent", "may still call"),
        ({"workflows/alert.yaml": "triggers: [{error: {watch: approve}}]\nsteps: []"}, "approve", "fail unheard"),
        ({"workflows/approve.yaml": "sequential: true\nsteps: [{wait_for: answer}]"}, "approve", "would not wait"),
    ],
)
async def test_open_runs_that_would_be_harmed_stand_in_the_way_until_they_end(serve, files, started, why):
    site = await serve(files)
    run = await site.client.start(started, {})
    assert why in (await rename(site, "approve", "ask")).json["detail"]
    await site.client.terminate(run.id)
    await site.client.wait(run.id)
    assert (await rename(site, "approve", "ask")).status == 200


async def test_other_open_runs_go_on_after_a_rename_and_a_delete(site):
    run = await site.client.start("approve", {})
    assert (await rename(site, "approve", "ask")).json["open_runs"] == 1
    assert (await delete(site, "ask")).status == 200
    await site.client.signal(run.id, "answer", "yes")
    assert (await site.client.wait(run.id)).output == "yes"


HOOK = "triggers: [{webhook: {path: paid, key: '{{ input.id }}'}}, {nexus: {operation: ship}}]\n"


async def deliver(site, id):
    return (await site.post("/hooks/shop/paid", json={"id": id})).json["id"]


async def test_keys_follow_a_workflow_through_renames_but_not_to_a_new_one_with_its_old_id(serve):
    site = await serve({"workflows/a.yaml": HOOK + "steps: []\n", "workflows/x.yaml": "steps: []\n"})
    delivered, started = await deliver(site, "e1"), (await site.client.run("x", {}, key="k1")).id
    for id, new in ("ab", "bc", "xy", "yz"):
        assert (await rename(site, id, new)).status == 200
    assert (await deliver(site, "e1"), (await site.client.run("z", {}, key="k1")).id) == (delivered, started)
    assert await deliver(site, "e2") == await deliver(site, "e2") != delivered
    for id in "ax":
        (site.folder / f"workflows/{id}.yaml").write_text("steps: [{set: other work}]\n")
    await site.post(f"{PROJECT}/reload")
    for id in "acxz":
        assert (await site.client.run(id, {}, key="k2")).workflow == id


async def test_keys_and_tokens_follow_an_address_that_is_moved_by_hand(serve):
    site = await serve({"workflows/a.yaml": HOOK + "steps: [{wait_for: go}]\n"})

    async def ship():
        return (await site.post("/nexus/shop/ship", json={}, headers={"Nexus-Request-Id": "r1"})).json["token"]

    before = await deliver(site, "e1"), await ship()
    (site.folder / "workflows/a.yaml").rename(site.folder / "workflows/b.yaml")
    await site.post(f"{PROJECT}/reload")
    assert (await deliver(site, "e1"), await ship()) == before
    assert (await site.post("/nexus/shop/ship/cancel", params={"token": before[1]})).status == 202
    assert await site.client.runs(workflow="b") == []


@pytest.mark.parametrize("address", ["/hooks/shop/paid", "/nexus/shop/ship"])
async def test_a_request_that_is_being_read_during_a_rename_is_not_lost(serve, address):
    site = await serve({"workflows/a.yaml": HOOK + "steps: []\n"})

    async def body():
        yield b'{"id": '
        await rename(site, "a", "b")
        yield b'"e1"}'

    assert (await site.post(address, data=body(), headers={"content-type": "application/json"})).status in (200, 202)
    assert len(await site.client.runs(workflow="b")) == 1


async def test_a_rename_that_cannot_be_finished_changes_nothing(serve, monkeypatch):
    site = await serve(naming("pay"))
    before, move = files_of(site), Path.rename

    def failing(path, to):
        if to.name == "test_bill.yaml":
            raise PermissionError(13, "Permission denied")
        return move(path, to)

    monkeypatch.setattr(Path, "rename", failing)
    assert "tests/test_pay.yaml cannot be changed" in (await rename(site, "pay", "bill")).json["detail"]
    assert files_of(site) == before


async def test_a_deployed_project_is_refiled_by_deploying_it_again(site):
    files = {"workflows/a.yaml": "steps: [{call: b}]", "workflows/b.yaml": "steps: [{set: 7}]"}
    await site.ask("PUT", "/api/v1/deployments/far", json={"files": files})
    far = "/api/v1/projects/far/workflows"
    assert (await site.post(f"{far}/b/rename", json={"id": "c"})).status == 200
    assert (await site.post(f"{far}/a/runs?wait=true", json={})).json["output"] == 7
    assert (await site.ask("DELETE", f"{far}/a")).status == 200
    assert (await site.get(f"{far}/a/text")).status == 404


async def test_a_copy_keeps_the_comments_and_does_not_fire_beside_the_original(serve):
    text = "# Takes orders\nname: Orders\ntriggers: [{webhook: {path: orders}}]\nsteps: []\n"
    site = await serve({"workflows/shop/orders.yml": text})
    saved = (await site.post(f"{PROJECT}/workflows/orders/copy", json={"id": "more"})).json
    assert saved["file"] == "workflows/shop/more.yml"
    assert saved["text"] == text.replace("Orders\n", "Orders (copy)\nenabled: false\n")
    assert (await site.post("/hooks/shop/orders", json={})).json["workflow"] == "orders"
    assert (await site.post(f"{PROJECT}/workflows/orders/copy", json={"id": "pay"})).status == 409


async def test_the_curl_line_of_each_kind_of_webhook_starts_a_run_and_keeps_text_as_text(serve, monkeypatch):
    note = 'it\'s $(echo no) `echo no` "$HOME" \\ !'
    monkeypatch.setenv("MENDFLOW_SECRET_HOOK", secret := "the secret of the hook")
    text = f"""
        input: {{required: [note], properties: {{note: {{const: '{note.replace("'", "''")}'}}}}}}
        triggers:
          - webhook: {{path: größe, key: "{{{{ input.id }}}}"}}
          - webhook: {{path: a/b, methods: [PUT], auth: none}}
          - webhook: {{path: c, auth: {{token: {{header: X-Token, secret: HOOK}}}}}}
          - webhook: {{path: d, auth: {{hmac: {{style: shopify, secret: HOOK}}}}}}
          - webhook: {{path: e, auth: {{hmac: {{header: X-Sign, prefix: "'$(echo no)", hash: sha512, secret: HOOK}}}}}}
          - webhook: {{path: f, auth: {{hmac: {{style: stripe, secret: HOOK}}}}}}
        steps: []
    """
    site = await serve({"workflows/hooked.yaml": text})
    *hooks, stripe = (await site.get(f"{PROJECT}/workflows/hooked/webhooks")).json["items"]
    assert (stripe["url"], stripe["curl"]) == (f"{site.url}/hooks/shop/f", None)
    script = "\n".join(f"{hook['curl']} --silent" for hook in hooks)
    assert secret not in script
    env = {"PATH": os.environ["PATH"], "TOKEN": site.token, "SECRET": secret}
    said, _ = await (await asyncio.create_subprocess_exec("sh", "-c", script, env=env, stdout=-1)).communicate()
    assert [run.input["note"] for run in await site.client.runs(workflow="hooked")] == [note] * 5, said
