import asyncio
import base64
import hmac
import json
import sys
from email import message_from_bytes, policy

import pytest
from aiosmtpd.controller import Controller
from engine.support import Shop, metric, statuses, step, until, virtual
from support.ports import own_port

from mendflow import StepError
from mendflow.store.queries import outbox

FAILING = f"steps: [{step('fail')}]"
NAMED = f"steps: [{step('{{ input }}')}]"


def entry(what):
    return f"notifications: [{{{what}, slack: {{webhook: 'https://slack.test/hook'}}}}]"


def listen(engine, down=lambda: False):
    heard = []

    async def send(outbox_message):
        if down():
            raise StepError("Slack is down", type="ConnectionError")
        heard.append(json.loads(outbox_message.body)["message"])

    engine.background_services.relay.send = send
    return heard


async def test_each_channel_gets_the_cause_the_link_and_the_command(shop, inbox, monkeypatch):
    key = b"0123456789abcdef"
    monkeypatch.setenv("MENDFLOW_SECRET_SIGN", f"whsec_{base64.b64encode(key).decode()}")
    settings = f"""
        public_url: https://flows.test
        notifications:
          - events: [JOB_FAILED]
            slack: {{webhook: "{inbox.url}/slack", text: "<!here>"}}
            telegram: {{api_url: "{inbox.url}", token: "1:a", chat_id: 7, parse_mode: HTML}}
            webhook: {{url: "{inbox.url}/hook", secret: "{{{{ secrets.SIGN }}}}"}}
          - {{events: [JOB_COMPLETED], webhook: {{url: "{inbox.url}/never"}}}}"""
    shop.write(settings, main=FAILING)
    async with shop.engine(background=False) as engine:
        run = await engine.run("main")
        await engine.idle()
    (_, _, telegram), (_, headers, hook), (_, _, slack) = sorted(inbox, key=lambda request: request[0])
    for text in (json.loads(slack)["text"], json.loads(telegram)["text"]):
        assert "Step: fail\nCause: ConnectionError: fail is down &lt;b&gt;\nCount: 1" in text
        assert f"https://flows.test/runs/{run.id}\nNext: mendflow redrive {run.incidents[0].id}" in text
    assert json.loads(slack)["text"].startswith("<!here>\nshop/main")
    signed = f"{headers['webhook-id']}.{headers['webhook-timestamp']}.".encode() + hook
    assert headers["webhook-signature"] == f"v1,{base64.b64encode(hmac.digest(key, signed, 'sha256')).decode()}"
    assert (json.loads(hook)["event"], json.loads(hook)["run"]) == ("JOB_FAILED", run.id)


async def test_an_email_has_a_subject_and_goes_out_before_the_engine_closes(local):
    mails = []

    class Mailbox:
        async def handle_DATA(self, server, session, envelope):
            mails.append(message_from_bytes(envelope.content, policy=policy.default))
            return "250 OK"

    port = own_port()
    server = Controller(Mailbox(), hostname="127.0.0.1", port=port)
    server.start()
    try:
        email = f"{{to: ops@shop.test, from: flows@shop.test, url: 'smtp://127.0.0.1:{port}'}}"
        local.write(f"notifications: [{{events: [JOB_FAILED], email: {email}}}]", main=FAILING)
        async with local.engine(grace=5) as engine:
            await engine.run("main")
    finally:
        server.stop()
    assert [mail["subject"] for mail in mails] == ["shop/main: a run failed"]


@virtual
async def test_an_outage_of_many_runs_and_of_slack_gives_one_message_and_one_recovery_notice(lab):
    lab.write(entry("events: [GROUP_OPENED, GROUP_RESOLVED]"), main=f"steps: [{step('a')}]")
    lab.broken = {"a"}
    async with lab.engine() as engine:
        heard = listen(engine, down=lambda: asyncio.get_running_loop().time() < 60)
        await asyncio.gather(*(engine.run("main") for _ in range(50)))
        lab.broken = set()
        await engine.redrive_all()
        await engine.drain(wait=100)
        assert await metric(engine, "notifications_total", outcome="retried") == 6
    assert [message["event"] for message in heard] == ["GROUP_OPENED", "GROUP_RESOLVED"]
    assert (heard[0]["command"], heard[1]["count"]) == (f"mendflow redrive --group {heard[0]['group']}", 50)


@virtual
async def test_a_failed_handler_is_told_of_but_an_awaited_child_is_not(lab):
    alert = f"{{triggers: [{{error: {{watch: all}}}}], {FAILING}}}"
    lab.write(entry("events: [JOB_FAILED]"), main="steps: [{call: child}]", child=FAILING, alert=alert)
    async with lab.engine() as engine:
        heard = listen(engine)
        await engine.run("main")
        await engine.idle()
        for outcome in ("dispatched", "skipped_recursion", "skipped_subflow_child"):
            assert await metric(engine, "error_workflow_dispatch_total", outcome=outcome) == 1
    assert [message["workflow"] for message in heard] == ["main", "alert"]


@pytest.mark.parametrize(
    ("rule", "runs", "counts"),
    [
        ("consecutive_failures: 2, cooldown: 150s", "x.xxxxx", [2, 5]),
        ("failure_rate: 50%, window: 230s, cooldown: 0", "....x.xx", [2, 3]),
        ("slow_run: 5s", ".ss", [1]),
    ],
)
@virtual
async def test_a_rule_speaks_when_it_holds_and_then_cools_down(lab, rule, runs, counts):
    lab.write(entry(f"rule: {{{rule}}}"), main=f"steps: [{{sleep: 6s, when: input == 's'}}, {step('a{{ input }}')}]")
    lab.broken = {"ax"}
    async with lab.engine() as engine:
        heard = listen(engine)
        for kind in runs:
            await engine.run("main", kind)
            await asyncio.sleep(60)
    assert [message["count"] for message in heard] == counts


async def test_a_delivery_that_is_refused_for_good_opens_an_incident(shop, inbox):
    hook = f"webhook: {{url: '{inbox.url}/hook'}}"
    shop.write(f"notifications: [{{events: [JOB_COMPLETED, GROUP_OPENED, GROUP_RESOLVED], {hook}}}]", main=NAMED)
    inbox.statuses = [404] * 10
    async with shop.engine() as engine:
        for _ in range(2):
            await engine.run("main", "a")
            await engine.idle()
        [incident] = await engine.incidents()
        assert (incident.kind, incident.error.cause.type) == ("stuck", "DataError")
        await engine.dismiss(incident.id)
        await engine.idle()
        assert await engine.incidents() == []


@virtual
async def test_a_channel_that_stays_down_opens_an_incident_that_resolves_when_it_is_back(lab):
    lab.write(entry("events: [JOB_COMPLETED]"), main=NAMED)
    async with lab.engine() as engine:
        heard = listen(engine, down=lambda: asyncio.get_running_loop().time() < 1000)
        await engine.run("main", "a")
        await asyncio.sleep(900)
        assert [each.error.type for each in await engine.incidents()] == ["NotificationError"]
        await asyncio.sleep(600)
        assert (len(heard), await engine.incidents()) == (1, [])


async def test_a_letter_whose_carrier_is_killed_goes_out_at_the_next_drain(local, inbox):
    local.write(f"notifications: [{{events: [JOB_FAILED], webhook: {{url: '{inbox.url}'}}}}]", main="steps: [fail: x]")
    script = f"""
import asyncio, os, mendflow
async def main():
    async with mendflow.Engine({str(local.folder)!r}) as engine:
        engine.background_services.relay.send = lambda letter: os.kill(os.getpid(), 9)
        await engine.run("main")
asyncio.run(main())"""
    process = await asyncio.create_subprocess_exec(sys.executable, "-c", script)
    assert (await process.wait(), inbox) == (-9, [])
    async with local.engine(background=False) as engine:
        await engine.drain()
    assert len(inbox) == 1


async def test_a_watcher_in_another_project_hears_once_even_if_the_letter_comes_twice(shop, tmp_path):
    shop.write("watchers: [ops]", main=f"steps: [{step('a')}]", quiet=f"{{error_workflow: disabled, {FAILING}}}")
    shop.broken = {"a"}
    watcher = "{triggers: [{error: {watch: ['*/*'], kinds: [failed, recovered]}}], steps: [{set: 1}]}"
    ops, stranger = Shop(tmp_path / "ops", shop.store), Shop(tmp_path / "stranger", shop.store)
    ops.write(watcher=watcher)
    stranger.write(watcher=watcher)
    async with shop.engine() as engine, ops.engine() as watching, stranger.engine() as unlisted:
        run = await engine.run("main")
        await engine.run("quiet")
        [outbox_message] = await engine.core.store.read(lambda db: outbox.heads(db, engine.core.project))
        await engine.operations.link([engine, watching, unlisted])
        await engine.idle()
        await engine.background_services.relay.send(outbox_message)
        shop.broken = set()
        await engine.redrive(run.incidents[0].id)

        async def recovered():
            return len(await statuses(watching, "watcher")) >= 2

        await until(recovered)
        told = [each.input for each in reversed(await watching.runs())]
        assert [each["incident"]["phase"] for each in told] == ["opened", "recovered"]
        assert (told[0]["workflow"]["projectId"], told[0]["workflow_instance_id"]) == ("shop", run.id)
        assert await unlisted.runs() == []
