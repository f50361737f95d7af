"""Proxies and certificates. Every name under `.test` leads to loopback here."""

import asyncio
import base64
import os
import socket
import ssl
import subprocess
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

from mendflow.actions import proxies
from mendflow.base.values import encode


@pytest.fixture(autouse=True)
def local_names(monkeypatch):
    resolve = socket.getaddrinfo

    def look_up(host, *arguments, **options):
        return resolve("127.0.0.1" if host.endswith(".test") else host, *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", look_up)
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


@pytest.fixture(scope="module")
def pems(tmp_path_factory):
    """Self-signed certificates, each with its key. The client's key has the password `sesame`."""
    folder = tmp_path_factory.mktemp("pems")
    command = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -addext subjectAltName=DNS:a.test,DNS:b.test"
    )
    for name, lock in [("server", "-nodes"), ("client", "-passout pass:sesame"), ("stranger", "-nodes")]:
        files = f"-subj /CN={name} {lock} -keyout {name}.key -out {name}.crt"
        subprocess.run(f"{command} {files}".split(), cwd=folder, check=True, capture_output=True)
    return SimpleNamespace(
        folder=folder, **{file.name.replace(".", "_"): file.read_text() for file in folder.iterdir()}
    )


class Greeter(BaseHTTPRequestHandler):
    """Says whose certificate it was shown, also as an OAuth token."""

    def handle(self):
        try:
            self.connection.do_handshake()
        except OSError:
            # Closing with the request unread would reset the connection, which may overtake the refusal.
            with suppress(OSError):
                while socket.socket.recv(self.connection, 65536):
                    pass
        else:
            super().handle()

    def do_POST(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        shown = self.connection.getpeercert()
        name = shown["subject"][0][0][1] if shown else None
        body = encode({"client": name, "access_token": name and f"token-of-{name}"})
        self.send_response(307 if self.path == "/away" else 200)
        self.send_header("Location", f"https://b.test:{self.server.server_port}/")
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", len(body))
        self.end_headers()
        self.wfile.write(body)


@pytest.fixture
def secure(project, pems):
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cadata=pems.client_crt)
    context.load_cert_chain(pems.folder / "server.crt", pems.folder / "server.key")
    context.verify_mode = ssl.CERT_OPTIONAL
    project.named |= {"a.test", "b.test"}
    with ThreadingHTTPServer(("127.0.0.1", 0), Greeter) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        url = f"https://a.test:{server.server_port}"

        def post(path="/", **tls):
            return {"method": "POST", "url": url + path, "tls": {"ca": pems.server_crt} | tls}

        yield SimpleNamespace(url=url, port=server.server_port, context=context, post=post)
        server.shutdown()


@pytest.fixture
def client(pems):
    return {"certificate": pems.client_crt, "key": pems.client_key, "password": "sesame"}


async def test_a_client_certificate_is_shown_only_by_its_own_step_and_to_its_own_origin(project, secure, client):
    together = {
        "certificate": f"\ufeff{client['key']}{client['certificate']}".replace("\n", "\r\n"),
        "password": "sesame",
    }
    for params, expected in [
        (secure.post(**client), "client"),
        (secure.post(), None),
        (secure.post(**together), "client"),
        (secure.post("/away", **client), None),
    ]:
        assert (await project.start("http", params))["body"]["client"] == expected


async def test_the_token_endpoint_is_shown_the_certificate_too(project, secure, client):
    auth = {"auth": {"oauth2": {"token_url": secure.url, "client_id": "app"}}}
    assert (await project.start("http", secure.post(**client) | auth))["body"]["client"] == "client"
    assert (await project.failure("http", secure.post() | auth)).type == "InvalidAccessTokenError"


async def test_a_refused_certificate_is_a_known_outcome(project, secure, pems):
    secure.context.verify_mode = ssl.CERT_REQUIRED
    for params, cause in [
        (secure.post(), "CERTIFICATE_REQUIRED"),
        (secure.post(certificate=pems.stranger_crt, key=pems.stranger_key), "UNKNOWN_CA"),
        (secure.post(ca=pems.stranger_crt), "CERTIFICATE_VERIFY_FAILED"),
    ]:
        failure = await project.failure("http", params)
        assert (failure.type, failure.outcome_unknown) == ("ConnectionError", False) and cause in failure.message


async def test_a_bad_certificate_or_key_is_named(project, secure, pems, client):
    for tls, cause in [
        (client | {"certificate": "client.crt"}, "tls.certificate must"),
        (client | {"password": "wrong"}, "tls.key must"),
        (client | {"password": None}, "tls.key must"),
        (client | {"certificate": pems.stranger_crt}, "together"),
        ({"key": pems.stranger_key}, "needs tls.certificate"),
        ({"ca": "ca.pem"}, "tls.ca must"),
    ]:
        failure = await project.failure("http", secure.post(**tls))
        assert failure.type == "DataError" and cause in failure.message


@pytest.fixture
async def proxy(monkeypatch):
    """Answers plain requests itself, and tunnels to loopback only. `refusal` is its answer to CONNECT."""
    proxy = SimpleNamespace(heads=[], refusal=None)

    async def pipe(reader, writer):
        with suppress(OSError):
            while data := await reader.read(65536):
                writer.write(data)
        writer.close()

    async def serve(reader, writer):
        proxy.heads.append(head := (await reader.readuntil(b"\r\n\r\n")).decode())
        if not head.startswith("CONNECT"):
            writer.write(b"HTTP/1.0 200 OK\r\n\r\nproxied")
        elif proxy.refusal is not None:
            writer.write(proxy.refusal)
        else:
            far_reader, far_writer = await asyncio.open_connection("127.0.0.1", head.split()[1].rpartition(":")[2])
            writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
            await asyncio.gather(pipe(reader, far_writer), pipe(far_reader, writer))
        writer.close()

    server = await asyncio.start_server(serve, "127.0.0.1", 0)
    proxy.address = f"127.0.0.1:{server.sockets[0].getsockname()[1]}"
    monkeypatch.setenv("HTTPS_PROXY", f"http://ada:canary%40@{proxy.address}")
    monkeypatch.setenv("http_proxy", proxy.address)
    yield proxy
    server.close()


async def test_requests_go_through_the_proxy(project, secure, proxy, client):
    plain = f"http://a.test:{secure.port}/rows?page=2"
    assert (await project.start("http", {"url": plain}))["body"] == "proxied"
    assert (await project.start("http", secure.post(**client) | {"auth": {"bearer": "own"}}))["body"][
        "client"
    ] == "client"
    first, second = proxy.heads
    assert first.startswith(f"GET {plain} ") and second.startswith(f"CONNECT a.test:{secure.port} ")
    assert (
        f"Proxy-Authorization: Basic {base64.b64encode(b'ada:canary@').decode()}" in second and "Bearer" not in second
    )


@pytest.mark.parametrize(
    ("host", "exempt"), [("a.test", "b.test, .test"), ("a.test", "A.test:{port}"), ("a.test", "*"), ("127.0.0.1", "")]
)
async def test_no_proxy_and_loopback_are_reached_directly(project, service, proxy, monkeypatch, host, exempt):
    monkeypatch.setenv("NO_PROXY", exempt.format(port=service.url.rpartition(":")[2]))
    project.named.add(host)
    await project.start("http", {"url": service.url.replace("127.0.0.1", host)})
    assert (len(service.requests), proxy.heads) == (1, [])


async def test_no_proxy_takes_networks(proxy, monkeypatch):
    monkeypatch.setenv("NO_PROXY", "a.test,10.0.0.0/8, fd00::/8")
    routes = [proxies.Proxies().of(proxies.Origin("https", host, 443)) for host in ("10.1.2.3", "[fd00::1]", "b.test")]
    assert [route is None for route in routes] == [True, True, False]


async def test_a_proxy_is_no_way_to_a_private_address(project, secure, proxy, monkeypatch):
    project.named.clear()
    plain = {"url": secure.url.replace("https", "http")}
    for params in (secure.post(), plain):
        failure = await project.failure("http", params)
        assert (failure.type, proxy.heads) == ("DataError", []) and "hosts" in failure.message
    monkeypatch.setattr(proxies, "is_public", lambda address: True)
    assert (await project.start("http", secure.post()))["status"] == 200
    assert "https://" in (await project.failure("http", plain)).message and len(proxy.heads) == 1


@pytest.mark.parametrize("refusal", [b"HTTP/1.1 407 Who\r\n\r\n", b"HTTP/1.1 502 Bad Gateway\r\n\r\n", b""])
async def test_a_tunnel_that_fails_is_a_known_outcome(project, secure, proxy, refusal):
    proxy.refusal = refusal
    failure = await project.failure("http", secure.post())
    assert (failure.type, failure.outcome_unknown) == ("ConnectionError", False)
    assert f"the proxy {proxy.address}" in failure.message and b"canary" not in encode(failure)


async def test_a_proxy_of_another_kind_is_refused(project, secure, proxy, monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", f"socks5://ada:canary@{proxy.address}")
    failure = await project.failure("http", secure.post())
    assert "HTTPS_PROXY" in failure.message and b"canary" not in encode(failure)
