"""Every incident reaches a person, under default settings."""

import asyncio
import json
import sys

import pytest
from engine.support import step, virtual

from mendflow import Refused, StepError
from mendflow.base.errors import Unavailable
from mendflow.definition.project import load_project

FAILING = f"steps: [{step('a')}]"
SCHEDULED = f"{{triggers: [{{schedule: {{every: 1h, catchup: 1m}}}}], expect_success_every: 90m, {FAILING}}}"


def handler(trigger="{}", steps="{set: 1}"):
    return f"{{triggers: [{{error: {trigger}}}], steps: [{steps}]}}"


def channel(events):
    return f"notifications: [{{events: [{events}], slack: {{webhook: 'https://slack.test/hook'}}}}]"


class Heard(list):
    """The messages that reached the channel. While `gone`, it refuses them for good, as with a 404."""

    def __init__(self, engine):
        self.gone = False
        engine.background_services.relay.send = self.send

    async def send(self, letter):
        if self.gone:
            raise StepError("404 Not Found", type="DataError", retryable=False)
        self.append(json.loads(letter.body)["message"])

    def of(self, *fields):
        return [tuple(message[field] for field in fields) for message in self]


async def alerts(engine, field):
    await engine.idle()
    return [run.input["incident"][field] for run in reversed(await engine.runs(workflow="alert"))]


async def miss_and_get_stuck(engine):
    """Gives one `missed` incident, one `overdue`, and three `stuck` ones with one cause."""

    def lacking(step):
        raise Unavailable("No module named 'shop'")

    await engine.operations.keep_time()
    asyncio.get_running_loop()._elapsed += 100 * 60
    real = engine.core.executor
    engine.core.executor = lambda step: lacking(step) if step.action == "http" else real(step)
    for _ in range(3):
        await engine.start("main")
    await asyncio.sleep(10)
    assert sorted(each.kind for each in await engine.incidents()) == ["missed", "overdue", "stuck", "stuck", "stuck"]
    engine.core.executor = real


@pytest.mark.parametrize(
    ("steps", "hears"),
    [
        ("{set: 1}", True),
        ("{call: main}", False),
        ("{set: 1, finalize: [{action: redrive, with: {incident: x}}]}", False),
    ],
)
@virtual
async def test_the_error_workflow_hears_of_work_that_did_not_happen_or_else_the_channels_do(lab, steps, hears):
    lab.write(f"error_workflow: alert\n{channel('JOB_FAILED')}", main=SCHEDULED, alert=handler(steps=steps))
    async with lab.engine() as engine:
        heard = Heard(engine)
        await miss_and_get_stuck(engine)
        by_handler, by_channel = sorted(await alerts(engine, "kind")), sorted(kind for (kind,) in heard.of("kind"))
    every = ["missed", "overdue", "stuck"]
    assert (by_handler, by_channel) == ((every, []) if hears else ([], every))


@virtual
async def test_a_stuck_group_is_told_once_recovers_once_and_is_news_when_it_comes_back(lab):
    alert = handler("{watch: all, kinds: [stuck, recovered]}")
    lab.write(channel("JOB_FAILED, GROUP_OPENED"), main=SCHEDULED, alert=alert)
    async with lab.engine() as engine:
        heard = Heard(engine)
        await miss_and_get_stuck(engine)
        assert sorted(heard.of("event", "kind")) == [("GROUP_OPENED", kind) for kind in ("missed", "overdue", "stuck")]
        await engine.drain()
        await engine.dismiss((await engine.incidents())[0].id)
        await miss_and_get_stuck(engine)
        assert await alerts(engine, "phase") == ["opened", "recovered", "opened"]


@virtual
async def test_a_development_failure_is_marked_and_hides_no_real_one(lab):
    lab.write(channel("GROUP_OPENED, GROUP_RESOLVED"), main=FAILING)
    lab.broken = {"a"}
    async with lab.engine() as engine:
        heard = Heard(engine)
        trial = await engine.run("main", dev=True)
        for _ in range(50):
            await engine.run("main")
        await engine.redrive(trial.incidents[0].id)
        assert [group.count for group in await engine.groups()] == [50, 1]
        await engine.dismiss(trial.incidents[0].id)
        await engine.idle()
    assert heard.of("event", "is_dev") == [("GROUP_OPENED", True), ("GROUP_OPENED", False), ("GROUP_RESOLVED", True)]


@virtual
async def test_a_group_whose_alert_was_lost_is_told_with_its_next_failure(lab):
    lab.write(channel("GROUP_OPENED"), main=FAILING)
    lab.broken = {"a"}
    async with lab.engine() as engine:
        heard = Heard(engine)
        for number in range(22):
            heard.gone = number < 2
            await engine.run("main")
            await engine.idle()
        assert heard.of("kind") == [("failed",)]
        await asyncio.sleep(10)
    assert heard.of("type") == [("ConnectionError",), ("NotificationError",)]


@virtual
async def test_a_failure_after_a_recovery_is_a_new_alert_inside_the_throttle(lab):
    lab.write(main=FAILING, alert=handler("{watch: all, kinds: [failed, recovered], throttle: 1h}"))
    async with lab.engine() as engine:
        for _ in range(2):
            lab.broken = {"a"}
            await engine.run("main")
            await engine.run("main")
            await asyncio.sleep(60)
            lab.broken = set()
            await engine.redrive_all()
        lab.broken = {"a"}
        await engine.run("main")
        await asyncio.sleep(7200)
        assert await alerts(engine, "phase") == ["opened", "recovered"] * 2 + ["opened"]


@pytest.mark.parametrize("in_bulk", [False, True])
async def test_a_redrive_sends_again_what_a_channel_refused(shop, inbox, in_bulk):
    hook = f"webhook: {{url: '{inbox.url}'}}"
    shop.write(f"notifications: [{{events: [GROUP_OPENED, JOB_FAILED], workflows: [main], {hook}}}]", main=FAILING)
    shop.broken, inbox.statuses = {"a"}, [404] * 100
    async with shop.engine() as engine:
        runs = [await engine.run("main") for _ in range(2)]
        await engine.idle()
        [lost] = await engine.incidents(kind="stuck")
        assert len((await engine.preview(lost.id)).run) == 3
        inbox.statuses.clear()
        inbox.clear()
        [resend] = await engine.redrive_all(group=lost.group) if in_bulk else [await engine.redrive(lost.id)]
        await engine.idle()
        assert (resend.output, (await engine.incident(lost.id)).resolution) == ({"resent": 3}, "redriven")
        with pytest.raises(Refused, match="already resolved"):
            await engine.redrive(lost.id)
    sent = [message for *_, body in inbox if (message := json.loads(body))["kind"] == "failed"]
    assert [message["run"] for message in sent if message["event"] == "JOB_FAILED"] == [run.id for run in runs]
    assert [message["count"] for message in sent if message["event"] == "GROUP_OPENED"] == [2]


@virtual
async def test_a_lost_alert_of_a_group_that_has_since_been_resolved_is_not_sent_again(lab):
    lab.write(channel("GROUP_OPENED, GROUP_RESOLVED"), main=FAILING)
    lab.broken = {"a"}
    async with lab.engine() as engine:
        heard = Heard(engine)
        heard.gone = True
        run = await engine.run("main")
        await engine.idle()
        heard.gone = False
        await engine.dismiss(run.incidents[0].id)
        assert [each.output for each in await engine.redrive_all()] == [{"resent": 0}]
        await asyncio.sleep(600)
    assert {event for (event,) in heard.of("event")} == {"GROUP_RESOLVED"}


@virtual
async def test_a_remedy_resends_to_a_channel_that_is_gone_once_a_minute(lab):
    remedy = handler("{watch: all, kinds: [stuck]}", '{action: redrive, with: {incident: "{{ input.incident.id }}"}}')
    lab.write(channel("JOB_FAILED"), main=FAILING, alert=remedy)
    lab.broken = {"a"}
    async with lab.engine() as engine:
        heard = Heard(engine)
        heard.gone = True
        await engine.run("main")
        await asyncio.sleep(150)
        heard.gone = False
        await asyncio.sleep(60)
        assert (await alerts(engine, "kind"), heard.of("kind")) == (["stuck"] * 3, [("failed",)])


async def test_a_test_goes_to_each_channel_once_and_reports_each_answer(local, inbox, monkeypatch):
    monkeypatch.setenv("MENDFLOW_SECRET_HOOK", f"{inbox.url}/slack-0123456789")
    hook = f"webhook: {{url: '{inbox.url}/hook'}}"
    local.write(
        f"""
        notifications:
          - {{events: [JOB_FAILED], {hook}}}
          - {{rule: {{slow_run: 1m}}, {hook}, slack: {{webhook: "{{{{ secrets.HOOK }}}}"}}}}""",
        main=FAILING,
    )
    async with local.engine() as engine:
        answers = await engine.operations.test_notifications()
        assert [(each.entry, each.channel, each.ok) for each in answers] == [(1, "webhook", True), (2, "slack", True)]
        assert ["this is a test" in json.loads(body)["text"] for *_, body in inbox] == [True, True]
    inbox.statuses = [404, 404]
    command = [sys.executable, "-m", "mendflow", "notify", "--test"]
    process = await asyncio.create_subprocess_exec(*command, cwd=local.folder, stdout=asyncio.subprocess.PIPE)
    shown = (await process.communicate())[0].decode()
    assert (process.returncode, shown.count("404"), "0123456789" in shown) == (1, 2, False)
    local.write(main=FAILING)
    async with local.engine() as engine:
        assert await engine.incidents() == []
        with pytest.raises(Refused, match="no channel"):
            await engine.operations.test_notifications()


@pytest.mark.parametrize(("kinds", "unheard"), [("", ["first", "main"]), (", kinds: all", ["first"])])
def test_check_warns_of_each_break_that_no_error_workflow_would_hear_of(local, kinds, unheard):
    parks = step("a", more="on_error: break")
    local.write(
        main=f"steps: [{parks}]", first=handler("{watch: all}", parks), second=handler(f"{{watch: all{kinds}}}")
    )
    warnings = [each for each in load_project(local.folder).warnings if "unheard-break" in each.message]
    assert sorted(each.file for each in warnings) == [f"workflows/{id}.yaml" for id in unheard]
