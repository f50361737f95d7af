"""TLS, API keys and what `doctor` asks of Temporal. The development server has no TLS, so a relay adds it."""

import asyncio
import contextlib
import ssl
import time
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from temporalio.service import RPCError, RPCStatusCode, _BridgeServiceClient

from mendflow.dispatch.temporal import client, link
from mendflow.dispatch.temporal.checks import diagnose


def certificate(folder, name, days):
    """Self-signed, so that it is its own authority. Gives its file and its key's."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    subject = x509.Name.from_rfc4514_string(f"CN={name}")
    draft = x509.CertificateBuilder(
        subject, subject, key.public_key(), x509.random_serial_number(), now - timedelta(9), now + timedelta(days)
    ).add_extension(x509.SubjectAlternativeName([x509.DNSName(name)]), critical=False)
    pem = serialization.Encoding.PEM
    files = folder / f"{name}.pem", folder / f"{name}.key"
    files[0].write_bytes(draft.sign(key, hashes.SHA256()).public_bytes(pem))
    files[1].write_bytes(key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()))
    return [str(file) for file in files]


@pytest.fixture
async def behind_tls(tmp_path, temporal_server, monkeypatch):
    """An address that demands a client certificate, with the settings for it."""
    theirs, ours = certificate(tmp_path, "temporal.test", 90), certificate(tmp_path, "worker.test", 5)
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=ours[0])
    context.load_cert_chain(*theirs)
    context.verify_mode = ssl.CERT_REQUIRED
    context.set_alpn_protocols(["h2"])
    ends = []

    async def pass_on(source, sink):
        ends.append(sink)
        with contextlib.closing(sink), contextlib.suppress(OSError):
            while data := await source.read(2**16):
                sink.write(data)

    async def relay(from_client, to_client):
        from_server, to_server = await asyncio.open_connection("127.0.0.1", temporal_server.port)
        await asyncio.gather(pass_on(from_client, to_server), pass_on(from_server, to_client))

    names = ("SERVER_NAME", "SERVER_CA_CERT_PATH", "CLIENT_CERT_PATH", "CLIENT_KEY_PATH")
    for name, value in zip(names, ("temporal.test", theirs[0], *ours), strict=True):
        monkeypatch.setenv(f"TEMPORAL_TLS_{name}", value)
    async with await asyncio.start_server(relay, "127.0.0.1", 0, ssl=context) as server:
        yield f"127.0.0.1:{server.sockets[0].getsockname()[1]}"
        for end in ends:
            end.transport.abort()


def levels(found):
    return [(each.check, each.level) for each in found[1:]]


async def test_a_run_goes_through_mutual_tls_with_an_api_key(cluster_of, behind_tls, monkeypatch):
    monkeypatch.setenv("TEMPORAL_API_KEY", "k3y")
    assert (await client.connect(behind_tls)).api_key == "k3y"
    async with cluster_of({"main": [{"set": 7}]}).engine(temporal=behind_tls, background=False) as engine:
        assert (await engine.run("main")).output == 7


async def test_a_key_that_may_not_call_the_health_check_is_enough(cluster_of, monkeypatch):
    call, asked = _BridgeServiceClient._rpc_call, []

    async def as_temporal_cloud(self, rpc, *args, service, **options):
        asked.append(rpc)
        if service == "health":
            raise RPCError("Request unauthorized.", RPCStatusCode.PERMISSION_DENIED, b"")
        return await call(self, rpc, *args, service=service, **options)

    monkeypatch.setattr(_BridgeServiceClient, "_rpc_call", as_temporal_cloud)
    monkeypatch.setattr(link, "_LOOK_SECONDS", 0.02)
    async with cluster_of({"main": [{"set": 7}]}).engine() as engine:
        while len(asked) < 4:  # the first probes
            await asyncio.sleep(0.02)
        assert engine.core.dispatcher.outage() is None
        assert (await engine.wait((await engine.start("main", detach=True)).id)).output == 7
        assert "error" not in [each.level for each in await engine.operations.doctor()]


async def test_a_certificate_that_ends_soon_or_has_ended_is_named(behind_tls, tmp_path):
    certificates = [("temporal certificate", level) for level in ("warning", "ok", "ok")]
    assert levels(await diagnose(behind_tls, time.time)) == [
        *certificates,
        ("temporal", "ok"),
        ("temporal clock", "ok"),
    ]
    certificate(tmp_path, "worker.test", -1)
    found = await diagnose(behind_tls, time.time)
    assert (found[1].level, "client certificate" in found[1].message) == ("error", True)
    assert levels(found)[-1] == ("temporal", "error")


async def test_clock_skew_and_an_unknown_namespace_are_found(temporal_server, monkeypatch):
    ours, _, theirs = await diagnose(temporal_server.address, lambda: time.time() - 600)
    assert [(clock.level, "600 s ahead" in clock.message) for clock in (ours, theirs)] == [("warning", True)] * 2
    monkeypatch.setenv("TEMPORAL_NAMESPACE", "typo")
    _, found = await diagnose(temporal_server.address, time.time)
    assert (found.level, "typo" in found.message) == ("error", True)
