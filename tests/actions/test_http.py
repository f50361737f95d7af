import asyncio
import base64
import gzip
import time
from email.utils import formatdate
from urllib.parse import parse_qs

import pytest

from mendflow.actions.origins import Origin, is_public, origins_in_secrets
from mendflow.base.values import encode


async def test_a_request_carries_its_query_headers_and_body(project, service):
    url = service.on("/orders", {"status": 201, "data": {"id": "007"}, "headers": {"X-Page": "2"}})
    query = {"q": "a&b =ü", "tag": [1, 2], "on": True, "off": None}
    params = {"method": "post", "url": url + "?x=%2F", "query": query, "headers": {"X-N": 5}, "json": {"a": None}}
    output = await project.start("http", params)
    [request] = service.requests
    assert (request.method, request.body) == ("POST", b'{"a":null}')
    assert request.target == "/orders?x=%2F&q=a%26b%20%3D%C3%BC&tag=1&tag=2&on=true"
    assert request.headers["X-N"] == "5"
    assert request.headers["Idempotency-Key"] == project.context.idempotency_key
    assert (output["status"], output["headers"]["x-page"], output["body"]) == (201, "2", {"id": "007"})


async def test_a_given_header_replaces_the_implied_one_in_any_case(project, service):
    headers = {"idempotency-key": "mine", "content-type": "text/csv", "Content-Length": 1}
    await project.start("http", {"method": "PATCH", "url": service.url, "body": "a,b", "headers": headers})
    [request] = service.requests
    assert request.headers.getall("Idempotency-Key") == ["mine"]
    assert (request.headers.getall("Content-Type"), request.body) == (["text/csv"], b"a,b")


@pytest.mark.parametrize(
    ("content", "media", "expected"),
    [
        (b"\xef\xbb\xbf[123456789012345678901234567890]", "application/problem+json", [123456789012345678901234567890]),
        (b"007", "text/plain", "007"),
        (b"Z\xfcrich", "text/plain; charset=latin-1", "Zürich"),
        (b"plain", "text/plain; charset=nonsense", "plain"),
        (b"", "application/json", None),
        (b"\xff\x00", "image/png", {"base64": "/wA=", "content_type": "image/png"}),
    ],
)
async def test_a_body_is_read_by_its_type(project, service, content, media, expected):
    url = service.on("/", {"body": content, "headers": {"Content-Type": media}})
    assert (await project.start("http", {"url": url}))["body"] == expected


@pytest.mark.parametrize(
    ("status", "type", "retryable", "unknown"),
    [
        (400, "DataError", False, False),
        (401, "InvalidAccessTokenError", False, False),
        (403, "InvalidAccessTokenError", False, False),
        (408, "ConnectionError", True, False),
        (409, "DuplicateDataError", False, False),
        (429, "RateLimitError", True, False),
        *((status, "ServiceError", True, True) for status in (500, 507, 520, 524, 599)),
        *((status, "ServiceError", True, False) for status in (501, 505, 521, 522, 523, 525, 526)),
        (502, "ConnectionError", True, True),
        (503, "ConnectionError", True, False),
        (504, "ConnectionError", True, True),
    ],
)
async def test_each_status_has_its_error(project, service, status, type, retryable, unknown):
    url = service.on("/", {"status": status, "data": {"why": 1}})
    failure = await project.failure("http", {"url": url})
    assert (failure.type, failure.retryable, failure.outcome_unknown) == (type, retryable, unknown)
    assert (failure.details["status"], failure.details["body"]) == (status, {"why": 1})
    assert str(status) in failure.message and failure.stack is None and not failure.from_code
    assert (await project.start("http", {"url": url, "accept": [status]}))["status"] == status


@pytest.mark.parametrize(
    ("headers", "expected"),
    [
        ({"Retry-After": "7"}, ("RateLimitError", True, 7)),
        ({"X-RateLimit-Remaining": "0"}, ("RateLimitError", True, None)),
        ({"X-RateLimit-Remaining": "10"}, ("InvalidAccessTokenError", False, None)),
    ],
)
async def test_a_403_can_be_a_rate_limit(project, service, headers, expected):
    failure = await project.failure("http", {"url": service.on("/", {"status": 403, "headers": headers})})
    assert (failure.type, failure.retryable, failure.retry_after) == expected


@pytest.mark.parametrize(
    ("header", "seconds"), [("7", 7), (None, 100), ("soon", None), ("-1", None), ("nan", None), ("9" * 400, None)]
)
async def test_retry_after_is_seconds_or_a_date(project, service, header, seconds):
    headers = {"Retry-After": header or formatdate(time.time() + 100, usegmt=True)}
    failure = await project.failure("http", {"url": service.on("/", {"status": 429, "headers": headers})})
    assert failure.retry_after == (seconds and pytest.approx(seconds, abs=5))


@pytest.mark.parametrize("method", ["POST", "PUT", "GET"])
async def test_a_lost_connection_is_an_unknown_outcome_and_nothing_is_resent(project, service, method):
    params = {"method": method, "url": service.on("/", {}, "hang up")}
    await project.start("http", params)
    failure = await project.failure("http", params)
    assert (failure.type, failure.outcome_unknown, len(service.requests)) == ("ConnectionError", True, 2)


async def test_no_connection_is_a_known_outcome(project, service):
    await service.stop()
    failure = await project.failure("http", {"method": "POST", "url": service.url})
    assert (failure.type, failure.retryable, failure.outcome_unknown) == ("ConnectionError", True, False)


@pytest.mark.parametrize(
    ("params", "cause"),
    [
        ({"url": "file:///nothing"}, "http://"),
        ({"url": "http://"}, "host"),
        ({"url": "http://127.0.0.1:99999"}, "range"),
        ({"url": "http://127.0.0.1/users/%2E./admin"}, "dots"),
        ({"url": 5}, "url"),
        ({"method": "GET /"}, "method"),
        ({"headers": {"X": "a\r\nY: b"}}, "line break"),
        ({"headers": {"X: y": "a"}}, "header name"),
        ({"json": 1, "body": "x"}, "only one"),
        ({"auth": {}}, "exactly one"),
        ({"haeders": {}}, "'headers'"),
    ],
)
async def test_unfit_parameters_send_nothing(project, service, params, cause):
    failure = await project.failure("http", {"url": service.url} | params)
    assert (failure.type, failure.retryable, service.requests) == ("DataError", False, [])
    assert cause in failure.message


async def test_a_reply_is_limited_by_its_unpacked_size(project, service):
    reply = {"body": gzip.compress(bytes(5_000_000)), "headers": {"Content-Encoding": "gzip"}}
    failure = await project.failure("http", {"url": service.on("/", reply, reply | {"status": 503})})
    assert (failure.type, failure.outcome_unknown) == ("PayloadTooLargeError", True)
    assert (await project.failure("http", {"url": service.url})).type == "ConnectionError"


@pytest.mark.parametrize(
    "params",
    [
        {"auth": {"bearer": "canary/1"}},
        {"auth": {"basic": {"username": "ada", "password": "canary/1"}}},
        {"headers": {"X-Api-Key": "canary/1"}},
    ],
)
async def test_an_echoed_literal_credential_is_masked(project, service, params):
    async def echo(request):
        return {"status": 500, "data": {"saw": " ".join(request.headers.values()), "decoded": "canary/1"}}

    failure = await project.failure("http", {"url": service.on("/", echo)} | params)
    assert b"canary" not in encode(failure) and base64.b64encode(b"ada:canary/1")[6:] not in encode(failure)


async def test_a_login_in_the_url_becomes_a_header_and_cookies_are_not_kept(project, service):
    service.on("/", {"headers": {"Set-Cookie": "session=1"}})
    await project.start("http", {"url": service.url.replace("//", "//ada:p%40ss@")})
    await project.start("http", {"url": service.url})
    first, second = service.requests
    assert first.headers["Authorization"] == "Basic " + base64.b64encode(b"ada:p@ss").decode()
    assert "Cookie" not in second.headers


async def test_a_private_origin_must_be_named(project, make_service):
    service = await make_service(named=False)
    for url in (service.url, service.url.replace("127.0.0.1", "localhost")):
        failure = await project.failure("http", {"url": url})
        assert (failure.type, service.requests) == ("DataError", []) and "hosts" in failure.message
    for name in ("127.0.0.1", service.url.removeprefix("http://")):
        project.named = {name}
        await project.start("http", {"url": service.url})
    project.named = set()
    assert (await project.failure("http", {"url": service.url})).type == "DataError"
    project.vault.load({"HOOK": service.url + "/hook"})
    await project.start("http", {"url": service.url})
    assert len(service.requests) == 3


async def test_a_redirect_is_checked_and_leaves_credentials_behind(project, service, make_service):
    other = await make_service(named=False)
    service.on("/b", {"status": 302, "headers": {"Location": other.url}})
    url = service.on("/a", {"status": 307, "headers": {"Location": "b"}})
    params = {"url": url, "auth": {"bearer": "token"}, "headers": {"X-Custom": "key", "Accept": "text/csv"}}
    assert (await project.failure("http", params)).type == "DataError" and not other.requests
    project.named.add(other.url)
    await project.start("http", params)
    assert service.requests[-1].headers["Authorization"] == "Bearer token"
    assert {"Authorization", "X-Custom", "Accept"} & set(other.requests[0].headers) == {"Accept"}
    assert (await project.start("http", {"url": url, "accept": 307}))["status"] == 307


async def test_a_secret_in_the_body_is_not_redirected_to_another_origin(project, service, make_service):
    other = await make_service()
    project.vault.load({"KEY": "canary"})
    url = service.on("/", {"status": 307, "headers": {"Location": other.url}})
    failure = await project.failure("http", {"method": "POST", "url": url, "form": {"key": "canary"}})
    assert "secret" in failure.message and not other.requests


async def test_a_failure_after_a_post_was_redirected_leaves_it_in_doubt(project, service):
    url = service.on("/pay", {"status": 303, "headers": {"Location": service.on("/receipt", {"status": 503})}})
    failure = await project.failure("http", {"method": "POST", "url": url, "json": {}})
    assert failure.outcome_unknown and [request.method for request in service.requests] == ["POST", "GET"]


async def test_redirects_end(project, service):
    url = service.on("/", {"status": 302, "headers": {"Location": "/"}})
    assert "redirects" in (await project.failure("http", {"url": url})).message


def test_addresses_are_classified_in_every_spelling():
    private = "127.0.0.1 0.0.0.0 10.1.2.3 172.16.0.1 192.168.0.1 169.254.1.1 100.64.0.1 224.0.0.1 :: ::1 fe80::1%lo"
    wrapped = "fc00::1 fec0::1 ::ffff:10.0.0.1 ::10.0.0.1 64:ff9b::a00:1 2002:a00:1::"
    assert not any(map(is_public, f"{private} {wrapped}".split()))
    assert all(map(is_public, ["93.184.216.34", "2606:2800:220:1::1", "64:ff9b::5db8:d822"]))


@pytest.mark.parametrize(
    "url",
    ["HTTP://Shop.Test/a", "https://[::1]:8443?x", "http://bücher.test", "postgresql://db/x", "smtp://a@b:'@mail"],
)
def test_a_url_in_a_secret_names_its_own_origin_only(url):
    written, origin = origins_in_secrets(frozenset([url])), Origin.of(url)
    assert origin.is_among(written) and not origin._replace(port=1).is_among(written)


class Provider:
    """Issues tokens, and takes each refresh token once."""

    def __init__(self, service):
        self.issued = 0
        self.valid = None
        self.grant = {"token_url": service.on("/token", self.token), "client_id": "app", "client_secret": "canary"}
        self.url = service.on("/api", self.api)

    async def token(self, request):
        form = parse_qs(request.body.decode())
        if form["grant_type"] == ["refresh_token"] and form["refresh_token"] != [f"refresh-{self.issued}"]:
            return {"status": 400, "data": {"error": "invalid_grant", "saw": [form, *request.headers.values()]}}
        self.issued += 1
        self.valid = f"access-{self.issued}"
        return {"data": {"access_token": self.valid, "expires_in": "3600", "refresh_token": f"refresh-{self.issued}"}}

    async def api(self, request):
        sent = request.headers["Authorization"].removeprefix("Bearer ")
        return {"status": 200 if sent == self.valid else 401, "data": {"saw": sent}}

    def params(self, **more):
        return {"url": self.url, "auth": {"oauth2": self.grant | more}}


async def test_one_token_serves_all_callers_and_is_refreshed_once(project, service):
    provider = Provider(service)
    for issued in (1, 2):
        outputs = await asyncio.gather(*(project.start("http", provider.params(scope=["a"])) for _ in range(30)))
        assert provider.issued == issued and b"access-" not in encode(outputs)
        provider.valid = None


async def test_a_second_401_is_the_error(project, service):
    provider = Provider(service)
    service.on("/api", {"status": 401, "data": "access-1 access-2"})
    failure = await project.failure("http", provider.params())
    assert (failure.type, failure.details["body"], provider.issued) == ("InvalidAccessTokenError", "*** ***", 2)


async def test_a_rotated_refresh_token_outlives_a_restart(project, make_project, service):
    provider, restarted = Provider(service), make_project()
    restarted.memory, restarted.named = project.memory, project.named
    for each in (project, restarted):
        await each.start("http", provider.params(refresh_token="refresh-0"))
    assert list(project.memory.values()) == ["refresh-2"]


async def test_a_timeout_during_a_refresh_does_not_lose_the_new_token(project, service):
    provider = Provider(service)

    async def late(request):
        task.cancel()
        return await provider.token(request)

    service.on("/token", late)
    task = project.start("http", provider.params(refresh_token="refresh-0"))
    await asyncio.wait([task])
    await project.actions.close()
    assert list(project.memory.values()) == ["refresh-1"]


async def test_no_token_means_the_request_was_not_made(project, service):
    provider = Provider(service)
    failure = await project.failure("http", provider.params(refresh_token="stale-canary"))
    assert failure.type == "InvalidAccessTokenError" and "invalid_grant" in failure.message
    assert b"canary" not in encode(failure)
    for reply, type in [("hang up", "ConnectionError"), ({"status": 500}, "ServiceError")]:
        service.on("/token", reply)
        failure = await project.failure("http", provider.params() | {"method": "POST"})
        assert (failure.type, failure.outcome_unknown) == (type, False)
