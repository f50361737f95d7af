"""Approval links, from the step that sends them to the page that uses them."""

import asyncio
import sys

import aiohttp
import pytest

SEND = """
    - action: "outbox:send"
      with: {yes_url: "{{ link('approval', {approved: true, note: '<b>'}) }}", no_url: "{{ link('approval', false) }}"}
"""
OUTBOX = """
    import asyncio
    SENT = asyncio.Queue()
    broken = False

    async def send(yes_url: str, no_url: str):
        SENT.put_nowait((yes_url, no_url))
        if broken:
            raise ValueError(f"cannot send {yes_url}")

    async def pay(amount: int):
        if amount == 1:
            raise ValueError("too little")
"""
BODY = """
    import mendflow
    from outbox import pay, send

    @mendflow.workflow
    async def in_python():
        yes = mendflow.link("approval", {"approved": True, "note": "<b>"})
        await mendflow.step(send, retry=1)(yes, mendflow.link("approval", False))
        await mendflow.wait_for("gate")
        return await mendflow.wait_for("approval")

    @mendflow.workflow
    async def pays_in_python(amount: int):
        await mendflow.step(send)(mendflow.link("approval", True), mendflow.link("approval", False))
        answer = await mendflow.wait_for("approval")
        await mendflow.step(pay, retry=1)(amount)
        return answer
"""
FILES = {
    "outbox.py": OUTBOX,
    "workflows/bodies.py": BODY,
    "workflows/in_yaml.yaml": f"steps:{SEND}      retry: 1\n    - wait_for: gate\n    - wait_for: approval",
    "workflows/brief.yaml": f"steps:{SEND}    - {{id: answer, wait_for: approval, timeout: '{{{{ input }}}}'}}",
    "workflows/early.yaml": f"""steps:{SEND}      id: send
    - {{wait_for: go}}
    - {{action: "outbox:pay", with: {{amount: "{{{{ input }}}}"}}, retry: 1}}
    - {{wait_for: approval}}
""",
    "workflows/pays.yaml": f"""steps:{SEND}      id: send
    - {{id: answer, wait_for: approval}}
    - {{action: "outbox:pay", with: {{amount: "{{{{ input }}}}"}}, retry: 1}}\noutput: "{{{{ answer }}}}"
""",
    "workflows/twice.yaml": f"steps:\n  - until: index == 1\n    repeat:{SEND}    - wait_for: approval",
}


@pytest.fixture
async def site(serve):
    site = await serve(FILES)
    await site.client.run("echo")  # imports the project's Python
    yield site
    for module in ("outbox", "workflows.bodies"):
        sys.modules.pop(module, None)


def sent():
    return asyncio.wait_for(sys.modules["outbox"].SENT.get(), 20)


async def visit(method, url):
    async with aiohttp.request(method, url) as reply:
        return reply.status, await reply.text()


@pytest.mark.parametrize("workflow", ["in_yaml", "in_python"])
async def test_a_link_is_masked_outlives_a_redrive_and_is_used_once(site, workflow):
    sys.modules["outbox"].broken = True
    failed = await site.client.run(workflow)
    yes, no = await sent()
    (incident,) = await site.client.incidents()
    assert yes.rpartition("/")[2] not in repr([failed, incident])
    assert "/links/shop/***" in repr(failed.steps[0].input)
    sys.modules["outbox"].broken = False
    run = await site.client.redrive(incident.id, wait=False)
    assert await sent() == (yes, no)

    status, page = await visit("GET", yes)
    assert (status, "&lt;b&gt;" in page, "<button" in page) == (200, True, True)
    assert (await visit("POST", yes[:-1]))[0] == 404
    assert sorted(status for status, _ in await asyncio.gather(*(visit("POST", yes) for _ in range(3)))) == [
        200,
        410,
        410,
    ]
    assert (await visit("POST", no))[0] == 410
    await site.client.signal(run.id, "gate")  # only now does the wait begin
    assert (await site.client.wait(run.id)).output == {"approved": True, "note": "<b>"}
    assert sum(entry.actor.startswith("link ") for entry in await site.client.audit(subject=run.id)) == 1


async def test_the_end_of_a_wait_ends_its_links_and_no_later_ones(site):
    run = await site.client.start("twice")
    early, _ = await sent()
    await site.client.signal(run.id, "approval")
    _, late = await sent()
    assert [(await visit("POST", url))[0] for url in (early, late)] == [410, 200]
    assert (await site.client.wait(run.id)).output == [None, False]


async def test_a_redrive_that_waits_anew_opens_the_links_again(site):
    await site.client.run("brief", "10ms")
    _, no = await sent()
    assert (await visit("GET", no))[0] == 410
    run = await site.client.redrive((await site.client.incidents())[0].id, input="1h", wait=False)
    await waiting(site, run)
    assert (await visit("POST", no))[0] == 200
    assert (await site.client.wait(run.id)).output is False


async def waiting(site, run):
    async with asyncio.timeout(20):
        while (await site.client.show(run.id)).status != "waiting":
            await asyncio.sleep(0.02)


@pytest.mark.parametrize("workflow", ["pays", "pays_in_python"])
async def test_a_question_that_is_asked_anew_gets_new_links_and_the_old_stay_dead(site, workflow):
    run = await site.client.start(workflow, 1)
    old = await sent()
    assert (await visit("POST", old[0]))[0] == 200
    ask = (await site.client.wait(run.id)).steps[0].path
    (incident,) = await site.client.incidents()
    run = await site.client.redrive(incident.id, start_from=ask, input=9999, wait=False)
    new = await sent()
    await waiting(site, run)
    assert [(await visit("POST", url))[0] for url in (*old, new[1])] == [410, 410, 200]
    assert (await site.client.wait(run.id)).output is False


async def test_an_early_answer_does_not_answer_a_question_that_is_asked_anew(site):
    run = await site.client.start("early", 1)
    yes, _ = await sent()
    assert (await visit("POST", yes))[0] == 200
    await site.client.signal(run.id, "go")
    await site.client.wait(run.id)
    (incident,) = await site.client.incidents()
    run = await site.client.redrive(incident.id, start_from="send", input=9999, wait=False)
    _, no = await sent()
    assert (await visit("POST", no))[0] == 200
    await site.client.signal(run.id, "go")
    assert (await site.client.wait(run.id)).output is False


async def test_unused_links_stay_dead_when_their_wait_is_run_anew_by_request(site):
    await site.client.run("brief", "10ms")
    yes, _ = await sent()
    (incident,) = await site.client.incidents()
    await waiting(site, await site.client.redrive(incident.id, start_from="answer", input="1h", wait=False))
    assert (await visit("POST", yes))[0] == 410
