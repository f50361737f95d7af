"""Reaching Temporal. The namespace, TLS and the API key come from the TEMPORAL_* variables that its own tools read."""

import asyncio
import functools
import logging
from datetime import timedelta

from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.client import Client
from temporalio.envconfig import ClientConfig, ClientConnectConfig
from temporalio.runtime import Runtime, TelemetryConfig
from temporalio.service import RPCError

PATIENCE = timedelta(seconds=5)

logging.getLogger("temporalio").setLevel(logging.ERROR)  # it warns of each retry, and all of them are expected


@functools.cache
def _runtime() -> Runtime:
    """A runtime that does not log. The default one logs to standard output, which would corrupt `--json`."""
    return Runtime(telemetry=TelemetryConfig(logging=None), worker_heartbeat_interval=None)


def settings(address: str) -> ClientConnectConfig:
    """The options for connecting to `address`, from the TEMPORAL_* environment variables."""
    found = ClientConfig.load_client_connect_config(disable_file=True)
    found["target_host"] = address
    return found


async def connect(address: str) -> Client:
    """Connects to Temporal. Raises `ConnectionError` unless the service answers and has the namespace."""
    try:
        async with asyncio.timeout(2 * PATIENCE.total_seconds()):
            client = await Client.connect(**settings(address), runtime=_runtime())
            await _probe(client)
    except (RuntimeError, ValueError, OSError, RPCError) as error:
        raise ConnectionError(str(error) or "it does not answer") from None
    return client


async def ailment(client: Client) -> str | None:
    """Why Temporal cannot be used, or None if it answers."""
    try:
        await _probe(client)
    except RPCError as error:
        return str(error)
    return None


async def _probe(client: Client) -> None:
    """Describes the namespace. Temporal Cloud allows that to any of its keys, unlike the gRPC health check."""
    request = DescribeNamespaceRequest(namespace=client.namespace)
    await client.workflow_service.describe_namespace(request, timeout=PATIENCE)
