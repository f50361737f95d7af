"""The answer to whoever started a run is data: it is masked only where it holds a secret or a reply's credential."""

import json

import pytest
from aiohttp import web
from support.ports import own_port

ORDER = {"order": 154321, "port": 5432, "cookie": "chocolate", "auth": {"token": "t"}, "url": "ftp://a:b@c"}
COOKIE = "session=canary-cookie; Path=/"
HOOK = {"webhook": {"path": "in", "auth": "none", "wait": True}}
ECHO = "def echo(value):\n    return value\n"


def echo(value, **keys):
    return {"action": "own:echo", "with": {"value": value}} | keys


@pytest.fixture
async def api():
    async def reply(request):
        headers = {"Set-Cookie": COOKIE, "X-Csrf-Token": "1", "X-Padding": "x" * int(request.query.get("padding", 0))}
        return web.json_response({"cookie": "oat", "n": "1"}, status=int(request.match_info["status"]), headers=headers)

    app = web.Application()
    app.router.add_get("/{status}", reply)
    await (runner := web.AppRunner(app)).setup()
    await web.TCPSite(runner, "127.0.0.1", port := own_port()).start()
    yield f"http://127.0.0.1:{port}"
    await runner.cleanup()


@pytest.fixture
def start(serve, monkeypatch):
    async def started(steps, child=({"set": 1},), **keys):
        monkeypatch.setenv("MENDFLOW_SECRET_PORT", "5432")
        monkeypatch.setenv("MENDFLOW_SECRET_LONG", "canary-long")
        main, child = json.dumps({"triggers": [HOOK], "steps": steps} | keys), json.dumps({"steps": child})
        return await serve({"workflows/main.json": main, "workflows/child.json": child, "own.py": ECHO})

    return started


async def answer(site, input=ORDER):
    """It is the same whichever way the run is started."""
    engine = site.server.projects.named("shop").engine
    first = await engine.run("main", input, key="again")
    others = [
        await engine.start("main", input, key="again"),
        await site.client.run("main", input),
        await site.client.wait((await site.client.start("main", input)).id),
    ]
    assert [run.output for run in others] == [first.output] * 3
    assert (await site.post("/hooks/shop/in", json=input)).json == first.output
    return first.output


async def test_a_keys_name_and_an_unused_short_secret_alter_only_the_views(start):
    site = await start([{"set": "{{ input }}"}, echo("{{ secrets.PORT }}", when=False)], output="{{ input }}")
    assert await answer(site) == ORDER
    shown = {"order": 154321, "port": "***", "cookie": "***", "auth": {"token": "***"}, "url": "ftp://a:***@c"}
    run = await site.client.run("main", ORDER)
    assert run.steps[0].output == (await site.client.show(run.id)).output == shown
    waited = await site.get(f"/api/v1/runs/{run.id}?wait=true", token=await site.token_of("viewer"))
    assert waited.json["output"] == shown


@pytest.mark.parametrize("read", ["secrets.PORT", "secrets['PORT']", "secrets['PO' ~ 'RT']"])
async def test_a_long_secret_is_masked_and_a_short_one_that_the_run_read(start, read):
    site = await start([{"call": "child"}], [echo(f"{{{{ {read} }}}}")], output="{{ input }}")
    assert await answer(site, ORDER | {"note": "a canary-long b"}) == ORDER | {"port": "***", "note": "a *** b"}


async def test_a_respond_body_follows_the_same_rule(start):
    body = {"given": "{{ input }}", "leak": "{{ secrets.LONG }}"}
    site = await start([{"action": "respond", "with": {"body": body, "headers": {"Set-Cookie": "mine=1"}}}])
    said = await site.post("/hooks/shop/in", json=ORDER)
    assert (said.json, said.headers["set-cookie"]) == ({"given": ORDER, "leak": "***"}, "mine=1")


@pytest.mark.parametrize("padding", [0, 5000])
async def test_a_replys_credential_headers_are_masked_and_its_body_is_not(start, api, padding):
    fetch = {"id": "fetch", "action": "http", "with": {"url": f"{api}/200?padding={padding}"}}
    output = {"reply": "{{ fetch }}", "text": "got {{ fetch.headers }}", "mine": {"set-cookie": "mine"}}
    site = await start([fetch], output=output)
    got = (await site.post("/hooks/shop/in", json={})).json
    assert (got["reply"]["body"], got["mine"]) == ({"cookie": "oat", "n": "1"}, {"set-cookie": "mine"})
    assert got["reply"]["headers"]["set-cookie"] == got["reply"]["headers"]["x-csrf-token"] == "***"
    assert "canary" not in got["text"] and "content-type" in got["text"]


async def test_a_header_is_masked_that_a_child_took_out_of_a_refusal(start, api):
    fetch = {"action": "http", "with": {"url": f"{api}/404"}}
    child = [{"try": [fetch], "catch": [{"set": "{{ error.details.headers['set-cookie'] }}"}]}]
    assert await answer(await start([{"call": "child"}], child)) == "***"


async def test_the_engines_own_credentials_are_masked_but_not_another_programs(start, monkeypatch):
    monkeypatch.setenv("MAPS_API_KEY", "public-key-1")
    site = await start([{"set": "{{ input }}"}])
    assert await answer(site, [site.token, "public-key-1"]) == ["***", "public-key-1"]


async def test_a_functions_secret_is_masked(start):
    site = await start([{"set": {"password": {"$secret": "pw"}}, "id": "a"}, {"set": ["{{ a }}", "is {{ a }}"]}])
    whole, text = await answer(site)
    assert whole == {"password": {"$secret": "***"}} and "pw" not in text


async def test_an_updates_reply_is_an_answer(start):
    site = await start([{"wait_for": "order", "steps": [echo("{{ message }}")]}])
    run = await site.client.start("main", {})
    reply = await site.client.update(run.id, "order", ORDER | {"note": "a canary-long b"})
    assert reply.output == ORDER | {"note": "a *** b"}
