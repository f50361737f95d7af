"""Which exceptions of a Python function leave its outcome unknown, as the real libraries raise them."""

import asyncio
import socket
import struct
import threading
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import aiohttp
import httpx
import psycopg
import pytest
import requests

from mendflow import StepError
from mendflow.base.errors import Failure

SHORT, LONG = 0.05, 30


class Misbehaving(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        how = self.path[1:]
        if how == "slow":
            self.rfile.read()  # until the client gives up
        elif how == "reset":
            reset(self.connection)
        elif how == "cut":
            self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 100\r\n\r\nhalf")
        elif how != "hang-up":
            status, _, then = how.partition("/")
            head = f"HTTP/1.0 {status} No\r\nLocation: /{then or 500}\r\nContent-Length: 1\r\n\r\n"
            self.wfile.write(f"{head}<".encode())

    do_GET = do_HEAD = do_POST


def reset(connection):
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    socket.close(connection.detach())


@pytest.fixture(scope="module")
def url():
    with ThreadingHTTPServer(("127.0.0.1", 0), Misbehaving) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture
def closed():
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{unheard.getsockname()[1]}"


def with_urllib(method, url, seconds):
    with urllib.request.urlopen(urllib.request.Request(url, method=method), timeout=seconds) as response:
        response.read()


def with_requests(method, url, seconds):
    requests.request(method, url, timeout=seconds).raise_for_status()


def with_httpx(method, url, seconds):
    httpx.request(method, url, timeout=seconds, verify=False, follow_redirects=True).raise_for_status()


def with_async_httpx(method, url, seconds):
    async def send():
        async with httpx.AsyncClient(timeout=seconds, verify=False) as client:
            (await client.request(method, url)).raise_for_status()

    asyncio.run(send())


def with_aiohttp(method, url, seconds):
    async def send():
        timeout = aiohttp.ClientTimeout(sock_connect=seconds, sock_read=seconds)
        async with aiohttp.request(method, url, timeout=timeout) as response:
            await response.read()
            response.raise_for_status()

    asyncio.run(send())


every_library = pytest.mark.parametrize(
    "send", [with_urllib, with_requests, with_httpx, with_async_httpx, with_aiohttp]
)


def unknown(function, *arguments):
    try:
        function(*arguments)
    except Exception as error:
        return Failure.of(error).outcome_unknown
    pytest.fail("nothing was raised")


@every_library
@pytest.mark.parametrize("how", ["slow", "reset", "hang-up", "cut", "500", "502", "524"])
def test_a_post_that_may_have_landed_is_unknown(send, url, how):
    assert unknown(send, "POST", f"{url}/{how}", SHORT if how == "slow" else LONG)


@every_library
@pytest.mark.parametrize(("method", "how"), [("POST", 402), ("POST", 503), ("POST", 522), ("GET", 500), ("HEAD", 504)])
def test_a_refusal_or_a_failed_read_is_known(send, url, method, how):
    assert not unknown(send, method, f"{url}/{how}", LONG)


@pytest.mark.parametrize("send", [with_requests, with_httpx, with_async_httpx])
@pytest.mark.parametrize("how", ["slow", "reset"])
def test_a_lost_get_is_known_where_the_exception_shows_it(send, url, how):
    assert not unknown(send, "GET", f"{url}/{how}", SHORT if how == "slow" else LONG)


@pytest.mark.parametrize("send", [with_requests, with_httpx, with_aiohttp])
@pytest.mark.parametrize("then", [500, 503, 404])
def test_a_get_that_a_post_was_redirected_to_is_unknown(send, url, then):
    assert unknown(send, "POST", f"{url}/303/{then}", LONG)
    assert not unknown(send, "GET", f"{url}/303/{then}", LONG)
    assert unknown(send, "POST", f"{url}/307/{then}", LONG) == (then == 500)


def json_of_aiohttp(method, url):
    async def send():
        async with aiohttp.request(method, url) as response:
            await response.json()

    asyncio.run(send())


@pytest.mark.parametrize(
    "decode",
    [lambda *asked: requests.request(*asked).json(), lambda *asked: httpx.request(*asked).json(), json_of_aiohttp],
    ids=["requests", "httpx", "aiohttp"],
)
def test_a_reply_that_is_not_json_is_judged_by_its_status(decode, url):
    assert [unknown(decode, "POST", f"{url}/{status}") for status in (200, 502, 402, 503)] == [True, True, False, False]
    assert not unknown(decode, "GET", f"{url}/200")


def test_an_sdks_exception_is_judged_by_the_reply_that_it_holds(url):
    def call(method, status):
        error = RuntimeError("The service said no")
        error.response = httpx.request(method, f"{url}/{status}")
        raise error

    assert [unknown(call, *each) for each in (("POST", 500), ("POST", 503), ("GET", 500))] == [True, False, False]


@pytest.mark.parametrize(
    ("name", "attributes"),
    [
        ("botocore.ClientError", lambda status: {"response": {"ResponseMetadata": {"HTTPStatusCode": status}}}),
        ("google.GoogleAPICallError", lambda status: {"code": status}),
        ("googleapiclient.HttpError", lambda status: {"status_code": status}),
        ("stripe.StripeError", lambda status: {"http_status": status}),
        ("twilio.TwilioRestException", lambda status: {"status": status}),
    ],
)
def test_a_look_alike_of_an_sdks_exception_is_judged_by_its_status(name, attributes):
    def call(status):
        module, _, base = name.partition(".")
        raise type("Refusal", (type(base, (Exception,), {"__module__": module}),), attributes(status))

    assert [unknown(call, status) for status in (500, 503, 400, None)] == [True, False, False, False]


@every_library
def test_a_failure_to_connect_is_known(send, closed):
    assert not unknown(send, "POST", f"http://{closed}", LONG)
    with socket.create_server(("127.0.0.1", 0), backlog=0) as full, socket.create_connection(full.getsockname()):
        assert not unknown(send, "POST", f"http://127.0.0.1:{full.getsockname()[1]}", SHORT)


@every_library
@pytest.mark.parametrize("resets", [True, False])
def test_a_failed_tls_handshake_is_known(send, resets):
    with socket.create_server(("127.0.0.1", 0)) as server:
        if resets:
            threading.Thread(target=lambda: reset(server.accept()[0]), daemon=True).start()
        assert not unknown(send, "POST", f"https://127.0.0.1:{server.getsockname()[1]}", LONG if resets else SHORT)


@every_library
def test_a_later_harmless_failure_does_not_hide_a_lost_post(send, url, closed):
    def charge_then_look(address):
        try:
            send("POST", f"{url}/hang-up", LONG)
        except Exception:
            send("GET", address, LONG)

    assert unknown(charge_then_look, f"http://{closed}") and unknown(charge_then_look, f"{url}/500")


def test_psycopg_is_unknown_only_when_it_loses_its_connection(postgres_url, closed):
    assert not unknown(psycopg.connect, f"postgresql://{closed}/shop")
    with psycopg.connect(postgres_url, autocommit=True) as connection:
        assert not unknown(connection.execute, "SELECT 1 / 0")
        assert unknown(connection.execute, "SELECT pg_terminate_backend(pg_backend_pid())")
    with psycopg.connect(postgres_url, autocommit=True) as connection:
        with socket.fromfd(connection.fileno(), socket.AF_INET, socket.SOCK_STREAM) as same:
            same.shutdown(socket.SHUT_RD)
        assert unknown(connection.execute, "SELECT pg_sleep(1)")
    assert not unknown(connection.execute, "SELECT 1")


def caused(error, cause):
    error.__cause__ = cause
    return error


@pytest.mark.parametrize(
    ("error", "expected"),
    [
        (TimeoutError(), True),
        (BrokenPipeError(), True),
        (ConnectionError(), False),
        (ConnectionRefusedError(), False),
        (httpx.ReadTimeout("no request is set"), True),
        (StepError("no"), False),
        (caused(StepError("no"), TimeoutError()), True),
        (caused(StepError("no", outcome_unknown=False), TimeoutError()), False),
        (caused(ValueError(), caused(StepError("no", outcome_unknown=False), TimeoutError())), False),
        (caused(ValueError(), StepError("no", outcome_unknown=True)), True),
        (ExceptionGroup("two", [httpx.ConnectError("refused"), TimeoutError()]), True),
        (caused(circle := ValueError(), circle), False),
    ],
)
def test_an_exception_is_judged_with_its_causes(error, expected):
    assert Failure.of(error).outcome_unknown is expected


@pytest.mark.parametrize("isolate", [False, True])
async def test_a_function_that_hides_its_lost_post_is_still_unknown(project, url, isolate):
    source = """
        import urllib.request

        def charge(url):
            try:
                urllib.request.urlopen(url, b"")
            except OSError:
                raise RuntimeError("the bank failed") from None
    """
    project.write("bank.py", source)
    for how, expected in [("hang-up", True), ("503", False)]:
        failure = await project.failure("bank:charge", {"url": f"{url}/{how}"}, isolate=isolate)
        assert (failure.type, failure.message, failure.outcome_unknown) == ("RuntimeError", "the bank failed", expected)
