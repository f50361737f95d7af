import asyncio
import base64
import gzip
import hashlib
import hmac
import time
import zlib

import aiohttp
import pytest

KEY = "whsec_" + base64.b64encode(b"a key of twenty-four b.!").decode()
BODY = b'{"id": 7}'
JSON = {"content-type": "application/json"}


@pytest.fixture
def hook(serve, monkeypatch):
    monkeypatch.setenv("MENDFLOW_SECRET_HOOK", KEY)

    async def start(options="", steps="[set: '{{ input }}']", more="", files=None):
        text = f"triggers: [{{id: order, webhook: {{path: in/orders, {options}}}}}]\nsteps: {steps}\n{more}"
        site = await serve({"workflows/hooked.yaml": text} | (files or {}))
        site.deliver = lambda query="", **options: site.post(
            f"/hooks/shop/in/orders{query}", **{"token": None} | options
        )
        return site

    return start


def signed(style, body, at, key=KEY):
    if style == "github":
        return {"X-Hub-Signature-256": "sha256=" + hmac.new(key.encode(), body, hashlib.sha256).hexdigest()}
    if style == "stripe":
        right = hmac.new(key.encode(), f"{at}.".encode() + body, hashlib.sha256).hexdigest()
        return {"Stripe-Signature": f"t={at},v1={'0' * 64},v1={right},v0=00"}
    if style == "shopify":
        return {"X-Shopify-Hmac-Sha256": base64.b64encode(hmac.digest(key.encode(), body, "sha256")).decode()}
    maker = "svix" if style == "svix" else "webhook"
    right = base64.b64encode(hmac.digest(base64.b64decode(key[6:]), f"m1.{at}.".encode() + body, "sha256")).decode()
    return {f"{maker}-id": "m1", f"{maker}-timestamp": str(at), f"{maker}-signature": f"v1,AAAA v1,{right}"}


async def test_by_default_it_takes_the_servers_tokens_from_operator_up(hook):
    site = await hook()
    tokens = [None, "wrong", await site.token_of("viewer"), await site.token_of("operator")]
    assert [(await site.deliver(token=token)).status for token in tokens] == [401, 401, 403, 202]
    assert len(await site.client.runs()) == 1


async def test_with_a_token_of_its_own_it_takes_no_other(hook):
    site = await hook("auth: {bearer: {secret: HOOK}}")
    assert [(await site.deliver(token=token)).status for token in (None, site.token, KEY)] == [401, 401, 202]


@pytest.mark.parametrize("auth", ["{bearer: {secret: UNSET}}", "{hmac: {style: github, secret: UNSET}}"])
async def test_without_its_secret_it_lets_nobody_in(hook, auth):
    site = await hook(f"auth: {auth}")
    answer = await site.deliver(data=BODY, headers=signed("github", BODY, 0, key=""), token=site.token)
    assert answer.problem == (503, "UNAVAILABLE")


@pytest.mark.parametrize("style", ["github", "stripe", "standard", "svix", "shopify"])
async def test_a_signature_must_be_of_this_body_with_this_key_and_recent(hook, style):
    site, now = await hook(f"auth: {{hmac: {{style: {style}, secret: HOOK}}}}"), int(time.time())
    wrong = [{}, signed(style, b"{}", now), signed(style, BODY, now, "whsec_AAAA")]
    wrong += [dict.fromkeys(signed(style, BODY, now), "é,t=,v1")]
    wrong += [signed(style, BODY, now + off) for off in (-400, 400) if style not in ("github", "shopify")]
    for headers in wrong:
        assert (await site.deliver(data=BODY, headers=JSON | headers)).problem == (401, "UNAUTHENTICATED"), headers
    assert await site.client.runs() == []
    answer = await site.deliver(data=BODY, headers=JSON | signed(style, BODY, now - 200))
    assert (await site.client.wait(answer.json["id"])).output == {"id": 7}


async def test_deliveries_with_one_key_start_one_run_even_at_the_same_time(hook):
    site = await hook("auth: none, key: '{{ order.id }}'")
    ids = [7] * 10 + [8, "x" * 600 + "a", "x" * 600 + "b", "two\nlines"]
    answers = await asyncio.gather(*(site.deliver(json={"id": id}) for id in ids))
    assert {answer.status for answer in answers} == {202}
    assert len({answer.json["id"] for answer in answers[:10]}) == 1
    assert len(await site.client.runs()) == 5
    assert set(answers[0].json) == {"id", "workflow", "status"}


@pytest.mark.parametrize("body", [{}, {"id": None}, {"id": ""}])
async def test_a_delivery_without_its_key_is_refused_rather_than_merged(hook, body):
    site = await hook("auth: none, key: '{{ input.id }}'")
    assert (await site.deliver(json=body)).problem == (422, "INVALID_INPUT")


async def test_the_input_is_the_body_as_json_a_form_or_text(hook):
    site = await hook("auth: none, wait: true")
    form = "application/x-www-form-urlencoded"
    for kind, body, wanted in (
        ("application/vnd.api+json; charset=utf-8", b"[1]", [1]),
        (form, b"a=1&b=%C3%A9+x&a=007&c=", {"a": ["1", "007"], "b": "é x", "c": ""}),
        (form, b'{"sent": "by curl -d"}', {"sent": "by curl -d"}),
        ("text/plain", b'{"a": 1}', '{"a": 1}'),
        ("text/csv; charset=iso-8859-1", b"\xe9", "é"),
        ("application/json", b"", {}),
    ):
        assert (await site.deliver(data=body, headers={"content-type": kind})).json == wanted
    parts = aiohttp.FormData({"to": "é"}, quote_fields=False)
    parts.add_field("file", b"\xff", filename="é.png", content_type="image/png")
    file = {"filename": "é.png", "content_type": "image/png", "base64": "/w=="}
    assert (await site.deliver(data=parts)).json == {"to": "é", "file": file}
    for kind, body, status in (
        ("application/json", b"{", 400),
        ("text/csv", b"\xff", 415),
        ("text/plain; charset=hex", b"00", 415),
        ("multipart/form-data; boundary=x", b"no parts", 415),
        (form, b"a&" * 10_001, 413),
    ):
        assert (await site.deliver(data=body, headers={"content-type": kind})).problem[0] == status


async def test_request_holds_headers_and_query_but_no_credential(hook):
    site = await hook("wait: true", "[set: '{{ request }}']")
    secret = dict.fromkeys(("Cookie", "X-Api-Key", "Stripe-Signature", "X-Gitlab-Token"), "hush")
    request = (await site.deliver("?a=1&b=2&b=3", token=site.token, headers={"X-Event": "push"} | secret)).json
    assert (request["headers"]["x-event"], request["query"]) == ("push", {"a": "1", "b": ["2", "3"]})
    assert not {"authorization", *map(str.lower, secret)} & set(request["headers"])


async def test_a_waiting_sender_learns_of_a_failure_but_no_internals(hook):
    site = await hook("auth: none, wait: true", "[{action: 'shop:charge', with: {amount: -1}}]")
    answer = await site.deliver()
    assert answer.problem == (500, "RUN_FAILED")
    assert not [word for word in (b"negative", b"ValueError", b"shop.py") if word in answer.body]


async def test_respond_answers_at_once_also_a_redelivery_and_the_run_goes_on(hook):
    headers = "{Content-Type: text/html, X-Mine: a, Content-Security-Policy: 'script-src *', Content-Length: '1'}"
    steps = f"[{{action: respond, with: {{status: 201, headers: {headers}, body: <p>}}}}, {{wait_for: more}}]"
    site = await hook("auth: none, wait: true, key: same", steps)
    for answer in (await site.deliver(), await site.deliver()):
        assert (answer.status, answer.body, answer.headers["x-mine"]) == (201, b"<p>", "a")
        assert answer.headers.getall("content-type") == ["text/html"]
        assert "sandbox" in answer.headers["content-security-policy"]
    assert [run.ended_at for run in await site.client.runs()] == [None]


async def test_a_body_over_the_limit_is_refused_before_it_has_all_come(hook):
    site = await hook("auth: none", files={"mendflow.yaml": "limits: {payload: 1KB}"})
    head = b"POST /hooks/shop/in/orders HTTP/1.1\r\nhost: localhost\r\n"
    for rest in (b"content-length: 99999999999\r\n\r\n", b"transfer-encoding: chunked\r\n\r\n800\r\n" + b"x" * 2048):
        reader, writer = await asyncio.open_connection("127.0.0.1", int(site.url.rpartition(":")[2]))
        writer.write(head + rest)
        assert (await reader.readline()).split()[1] == b"413"
        writer.close()


async def test_a_body_that_stops_coming_is_refused_and_its_connection_closed(hook, monkeypatch):
    site = await hook("auth: none")
    monkeypatch.setattr("mendflow.server.call._BODY_SECONDS", 0.05)
    reader, writer = await asyncio.open_connection("127.0.0.1", int(site.url.rpartition(":")[2]))
    writer.write(b"POST /hooks/shop/in/orders HTTP/1.1\r\nhost: localhost\r\ncontent-length: 9\r\n\r\n{")
    answer = await reader.read()
    writer.close()
    assert answer.split()[1] == b"408" and b"REQUEST_TIMEOUT" in answer
    assert await site.client.runs() == []


async def test_the_hook_of_a_workflow_that_is_not_enabled_does_nothing(hook):
    site = await hook("auth: none", more="enabled: false")
    assert (await site.deliver()).problem == (404, "NOT_FOUND")
    assert await site.client.runs() == []


async def test_slack_gets_its_checks_answered_without_a_run_and_an_empty_200_for_an_event(hook):
    site = await hook("auth: {hmac: {style: slack, secret: HOOK}}, key: '{{ input.event_id }}'")

    def send(body, off=0, key=KEY):
        at = int(time.time()) + off
        signature = "v0=" + hmac.digest(key.encode(), b"v0:%d:%s" % (at, body), "sha256").hex()
        return site.deliver(
            data=body, headers=JSON | {"X-Slack-Request-Timestamp": str(at), "X-Slack-Signature": signature}
        )

    check = b'{"type": "url_verification", "challenge": "3eZ"}'
    assert [(await send(check, **wrong)).status for wrong in ({"off": -400}, {"key": "other"})] == [401, 401]
    answer = await send(check)
    assert (answer.status, answer.json) == (200, {"challenge": "3eZ"})
    assert (await site.deliver(data={"token": "t", "ssl_check": "1"})).status == 200
    assert await site.client.runs() == []
    answer = await send(b'{"type": "event_callback", "event_id": "Ev1"}')
    assert (answer.status, answer.body, len(await site.client.runs())) == (200, b"", 1)


@pytest.mark.parametrize("public", ["https://example.com/flows", None])
async def test_twilio_signs_the_address_that_it_called_and_gets_twiml(hook, public):
    files = {"mendflow.yaml": f"name: shop\npublic_url: {public}"} if public else {}
    site = await hook("auth: {hmac: {style: twilio, secret: HOOK}}, methods: [GET, POST]", files=files)
    path = "/hooks/shop/in/orders?a=b%20c"

    def signature(fields):
        digest = hmac.digest(KEY.encode(), f"{public or site.url}{path}{fields}".encode(), "sha1")
        return {"X-Twilio-Signature": base64.b64encode(digest).decode()}

    form = {"To": "+1", "Body": "é &"}
    for method, data, fields, status in (
        ("POST", form, "Bodyé &To+1", 200),
        ("GET", None, "", 200),
        ("POST", form | {"More": ""}, "Bodyé &To+1", 401),
        ("POST", BODY, "", 401),
    ):
        answer = await site.ask(method, path, token=None, data=data, headers=signature(fields))
        assert (answer.status, answer.body == b"<Response/>") == (status, status == 200)
    assert [run.input for run in await site.client.runs()] == [{}, form]


@pytest.mark.parametrize(
    ("auth", "right"),
    [
        ("token: {header: X-Proof", KEY),
        ("hmac: {header: X-Proof", hmac.digest(KEY.encode(), BODY, "sha256").hex().upper()),
        (
            "hmac: {header: X-Proof, hash: sha512, encoding: base64, prefix: 'HMAC '",
            "HMAC " + base64.b64encode(hmac.digest(KEY.encode(), BODY, "sha512")).decode(),
        ),
    ],
)
async def test_a_named_header_holds_a_token_or_a_plain_hmac_and_is_not_stored(hook, auth, right):
    site = await hook(f"wait: true, auth: {{{auth}, secret: HOOK}}}}", "[set: '{{ request.headers }}']")
    for wrong in ({}, {"X-Proof": right[:-1]}, {"X-Proof": "é"}, {"X-Other": right}):
        assert (await site.deliver(data=BODY, headers=wrong, token=site.token)).problem == (401, "UNAUTHENTICATED")
    answer = await site.deliver(data=BODY, headers={"x-proof": right})
    assert answer.status == 200 and "host" in answer.json and "x-proof" not in answer.json


@pytest.mark.parametrize("methods", [None, ["GET"], ["HEAD", "PUT"]])
async def test_only_the_methods_that_it_asks_for_start_a_run(hook, methods):
    site = await hook(
        "auth: none, wait: true" + f", methods: {methods}" * bool(methods), "[set: '{{ request.method }}']"
    )
    methods = methods or ["POST"]
    for method in ("POST", "GET", "HEAD", "PUT", "PATCH", "DELETE", "OPTIONS"):
        answer = await site.ask(method, "/hooks/shop/in/orders", token=None)
        wanted = (200, None) if method in methods else (405, ", ".join(methods))
        assert (answer.status, answer.headers.get("allow")) == wanted
    assert sorted(run.output for run in await site.client.runs()) == methods


async def test_a_compressed_body_is_read_whole_and_under_the_limit_or_refused(hook):
    site = await hook("auth: none, wait: true", files={"mendflow.yaml": "name: shop\nlimits: {payload: 100KB}"})
    for encoding, body, status in (
        ("gzip", gzip.compress(BODY), 200),
        ("GZIP", gzip.compress(BODY[:3]) + gzip.compress(BODY[3:]), 200),
        ("deflate", zlib.compress(BODY), 200),
        ("gzip", gzip.compress(BODY)[:-4], 400),
        ("gzip", BODY, 400),
        ("br", BODY, 415),
        ("gzip", gzip.compress(b" " * 10_000_000 + BODY), 413),
        ("gzip", gzip.compress(b" " * 60_000) * 2 + gzip.compress(BODY), 413),
        ("gzip", gzip.compress(b"") * 101 + gzip.compress(BODY), 200),
        ("deflate", zlib.compress(b"") * 10_000, 413),  # too many members, in fewer bytes than the limit
    ):
        answer = await site.deliver(data=body, headers=JSON | {"content-encoding": encoding})
        assert (answer.status, answer.json == {"id": 7}) == (status, status == 200), body[:40]


async def test_a_signature_covers_a_compressed_body_as_sent_or_as_it_was(hook):
    site, packed = await hook("auth: {hmac: {style: github, secret: HOOK}}"), gzip.compress(BODY)
    for covered, status in ((BODY, 202), (packed, 202), (b"{}", 401)):
        headers = JSON | {"content-encoding": "gzip"} | signed("github", covered, 0)
        assert (await site.deliver(data=packed, headers=headers)).status == status


async def test_a_binary_body_reaches_the_run_as_a_file(hook):
    site = await hook("auth: none, wait: true")
    answer = await site.deliver(data=b"\xff", headers={"content-type": "image/png"})
    assert answer.json == {"base64": "/w==", "content_type": "image/png"}
