"""What `mendflow doctor` asks of Temporal."""

import asyncio
import ssl
import time
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta

from cryptography import x509
from temporalio.client import Client
from temporalio.service import RPCError, TLSConfig

from mendflow.api.views import Diagnosis
from mendflow.base.values import new_id
from mendflow.dispatch.temporal import client as clients

_MOST_SKEW = 5
_RENEW_WITHIN = timedelta(days=14)
_SETTINGS = (
    "Check MENDFLOW_TEMPORAL, TEMPORAL_NAMESPACE, TEMPORAL_API_KEY and TEMPORAL_TLS_*, and that the service runs"
)


async def diagnose(address: str, now: Callable[[], float]) -> list[Diagnosis]:
    """Checks the clocks, the certificates and the connection to Temporal."""
    found = [_compared("clock", "This machine's clock", time.time() - now())]
    try:
        found += await asyncio.to_thread(lambda: list(_certificates(address)))
        client = await clients.connect(address)
        if ailment := await clients.ailment(client):
            raise ConnectionError(ailment)
        found.append(Diagnosis("temporal", "ok", f"Temporal at {address} serves the namespace {client.namespace}"))
        found.append(await _clock(client, now))
    except (OSError, RuntimeError, ValueError, RPCError) as error:
        found.append(Diagnosis("temporal", "error", f"Temporal at {address} cannot be used: {error}", _SETTINGS))
    return found


async def _clock(client: Client, now: Callable[[], float]) -> Diagnosis:
    """Compares Temporal's clock with the store's, by the start time of a workflow that no worker runs."""
    before = now()
    probe = await client.start_workflow(
        "MendflowClock", id=f"clock-{new_id()}", task_queue="mendflow:clock", execution_timeout=timedelta(seconds=1)
    )
    after = now()
    theirs = (await probe.describe()).start_time.timestamp()
    return _compared("temporal clock", "Temporal's clock", theirs - min(max(theirs, before), after))


def _compared(check: str, clock: str, skew: float) -> Diagnosis:
    if abs(skew) <= _MOST_SKEW:
        return Diagnosis(check, "ok", f"{clock} is within {_MOST_SKEW} s of the store's")
    message = f"{clock} is {abs(skew):.0f} s {'ahead of' if skew > 0 else 'behind'} the store's"
    return Diagnosis(check, "warning", message, "Run NTP on both. Deadlines go by the store's clock")


def _certificates(address: str) -> Iterator[Diagnosis]:
    if not (tls := clients.settings(address).get("tls")):
        return
    own = (tls.client_cert, tls.server_root_ca_cert) if isinstance(tls, TLSConfig) else (None, None)
    for name, pem in zip(("The client certificate", "The CA certificate"), own, strict=True):
        if pem:
            yield _validity(name, pem)
    host, _, port = address.rpartition(":")
    try:
        pem = ssl.get_server_certificate((host.strip("[]"), int(port)), timeout=clients.PATIENCE.seconds).encode()
    except OSError:  # connecting will say why
        return
    yield _validity("Temporal's certificate", pem)


def _validity(name: str, pem: bytes) -> Diagnosis:
    certificate, now = x509.load_pem_x509_certificate(pem), datetime.now(UTC)
    begins, ends = certificate.not_valid_before_utc, certificate.not_valid_after_utc
    span = f"{name} is valid from {begins:%Y-%m-%d} to {ends:%Y-%m-%d}"
    if not begins <= now <= ends:
        return Diagnosis("temporal certificate", "error", span, "Renew it, and restart the workers")
    if ends - now < _RENEW_WITHIN:
        return Diagnosis("temporal certificate", "warning", span, "Renew it soon")
    return Diagnosis("temporal certificate", "ok", span)
