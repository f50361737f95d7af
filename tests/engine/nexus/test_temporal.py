"""Both directions, against a real Temporal server and its Python SDK."""

import asyncio
import uuid
from datetime import timedelta

import nexusrpc
import pytest
from nexusrpc.handler import service_handler, sync_operation
from support import temporal
from support.ports import own_port
from temporalio import nexus, workflow
from temporalio.api.nexus.v1 import EndpointSpec, EndpointTarget
from temporalio.api.operatorservice.v1 import CreateNexusEndpointRequest
from temporalio.client import Client, WorkflowExecutionStatus, WorkflowFailureError
from temporalio.exceptions import ApplicationError, CancelledError, NexusOperationError
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from mendflow import Engine


@workflow.defn
class Caller:
    @workflow.run
    async def run(self, endpoint: str, operation: str, input: dict) -> dict:
        client = workflow.create_nexus_client(service="shop", endpoint=endpoint)
        return await client.execute_operation(operation, input, schedule_to_close_timeout=timedelta(minutes=1))


@workflow.defn
class Shipment:
    @workflow.run
    async def run(self, order: dict) -> dict:
        if order["does"] == "fail":
            raise ApplicationError("No courier", type="Undeliverable")
        await workflow.wait_condition(lambda: order["does"] != "wait")
        return {"shipped": order["id"]}


@service_handler(name="depot")
class Depot:
    @sync_operation
    async def quote(self, _: nexusrpc.handler.StartOperationContext, order: dict) -> dict:
        if order["does"] == "refuse":
            raise nexusrpc.HandlerError("Too heavy", type=nexusrpc.HandlerErrorType.BAD_REQUEST)
        if order["does"] == "fail":
            raise nexusrpc.OperationError("No route", state=nexusrpc.OperationErrorState.FAILED)
        return {"price": 5}

    @nexus.workflow_run_operation
    async def ship(self, context: nexus.WorkflowRunOperationContext, order: dict) -> nexus.WorkflowHandle[dict]:
        return await context.start_workflow(Shipment.run, order, id=order["id"])


@pytest.fixture(scope="module")
def server():
    port = own_port()
    template = f"http://127.0.0.1:{port}/namespaces/{{{{.NamespaceName}}}}/nexus/callback"
    server = temporal.Server(
        temporal.needed_program(),
        f'component.nexusoperations.callback.endpoint.template="{template}"',
        'callback.allowedAddresses=[{"Pattern": "127.0.0.1:*", "AllowInsecure": true}]',
        options=[f"--http-port={port}"],
    )
    server.http = f"http://127.0.0.1:{port}"
    yield server
    server.remove()


@pytest.fixture
async def client(server):
    client = await Client.connect(server.address)
    client.queue = f"q{uuid.uuid4().hex}"
    async with Worker(
        client,
        task_queue=client.queue,
        workflows=[Caller, Shipment],
        nexus_service_handlers=[Depot()],
        workflow_runner=UnsandboxedWorkflowRunner(),
    ):
        yield client


async def endpoint(client, **target):
    spec = EndpointSpec(name=client.queue, target=EndpointTarget(**target))
    return (await client.operator_service.create_nexus_endpoint(CreateNexusEndpointRequest(spec=spec))).endpoint


async def test_a_temporal_workflow_calls_mendflow(server, client, site):
    steps = [{"fail": {"type": "Declined", "message": "No funds"}, "when": "input.fail"}, {"set": {"paid": "7 €"}}]
    engine = await site.serve(
        {"hosts": {server.http: {}}},
        quick={"triggers": [{"nexus": {"operation": "quick", "auth": "none"}}], "steps": steps},
        slow={"triggers": [{"nexus": {"operation": "slow", "auth": "none"}}], "steps": [{"wait_for": "go"}, *steps]},
        guarded={"triggers": [{"nexus": {"operation": "guarded"}}], "steps": steps},
    )
    await endpoint(client, external=EndpointTarget.External(url=f"{site.url}/nexus"))

    async def call(operation, fail=False):
        args = client.queue, operation, {"fail": fail}
        handle = await client.start_workflow(Caller.run, args=args, id=uuid.uuid4().hex, task_queue=client.queue)
        async with asyncio.timeout(60):
            while operation == "slow":
                pending = (await handle.describe()).raw_description.pending_nexus_operations
                if pending and pending[0].operation_token:
                    handle.run = pending[0].operation_token.partition(".")[0]
                    break
                await asyncio.sleep(0.05)
        return handle

    async def failure(handle):
        with pytest.raises(WorkflowFailureError) as raised:
            await handle.result()
        return raised.value.cause

    quick, quick_failing, guarded, slow, slow_failing, cancelled = await asyncio.gather(
        call("quick"), call("quick", True), call("guarded"), call("slow"), call("slow", True), call("slow")
    )
    await engine.signal(slow.run, "go")
    await engine.signal(slow_failing.run, "go")
    await cancelled.cancel()

    assert await quick.result() == await slow.result() == {"paid": "7 €"}
    for handle in (quick_failing, slow_failing):
        error = await failure(handle)
        assert isinstance(error, NexusOperationError)
        assert (error.cause.type, error.cause.message, error.cause.non_retryable) == ("Declined", "No funds", True)
    assert (await failure(guarded)).cause.type == nexusrpc.HandlerErrorType.UNAUTHENTICATED
    assert isinstance(await failure(cancelled), CancelledError)
    assert (await engine.wait(cancelled.run)).status == "cancelled"
    assert len(await engine.runs()) == 5


async def test_mendflow_calls_operations_of_the_python_sdk(server, client, site):
    target = await endpoint(client, worker=EndpointTarget.Worker(namespace="default", task_queue=client.queue))
    given = {"endpoint": server.http + target.url_prefix, "service": "depot", "input": "{{ input }}"}
    retry = {"attempts": 4, "delay": "300ms", "errors": ["DataError"], "when": "error.cause.details.status == 404"}
    engine = await site.serve(  # a new endpoint takes a moment to be known
        **{
            name: [{"action": "nexus", "with": given | {"operation": name}, "retry": retry}]
            for name in ("quote", "ship")
        }
    )
    orders = [("quote", "it"), ("quote", "refuse"), ("quote", "fail"), ("ship", "it"), ("ship", "fail")]
    quote, refused, no_route, shipped, failed = await asyncio.gather(
        *(engine.run(name, {"id": f"{name}-{does}", "does": does}) for name, does in orders)
    )
    assert (quote.output, shipped.output) == ({"price": 5}, {"shipped": "ship-it"})
    assert (refused.error.details["nexus_error_code"], refused.error.retryable) == ("BAD_REQUEST", False)
    assert "Too heavy" in refused.error.message
    assert (no_route.error.details["nexus_error_code"], no_route.error.cause.message) == ("FAILED", "No route")
    assert (failed.error.cause.type, failed.error.cause.message) == ("Undeliverable", "No courier")
    assert failed.error.details["operation_token"]
    assert "No courier" in (await engine.redrive(failed.incidents[0].id)).error.message

    run = await site.waiting(await engine.start("ship", {"id": "waits", "does": "wait"}))
    await engine.cancel(run.id)
    assert (await engine.wait(run.id)).status == "cancelled"
    with pytest.raises(WorkflowFailureError):
        await client.get_workflow_handle("waits").result()
    assert (await client.get_workflow_handle("waits").describe()).status == WorkflowExecutionStatus.CANCELED


async def test_in_a_cluster_one_worker_starts_an_operation_and_another_takes_its_result(
    server, site, peer, postgres_url, monkeypatch
):
    monkeypatch.setenv("MENDFLOW_STORE", postgres_url)
    monkeypatch.setenv("MENDFLOW_TEMPORAL", server.address)
    peer.replies["charge"] = [(201, {"token": "T1", "state": "running"})]
    given = {"endpoint": peer.url, "service": "pay", "operation": "charge"}
    site.write({"public_url": site.url}, main=[{"action": "nexus", "with": given}])
    async with Engine(site.folder) as site.engine:
        run = await site.waiting(await site.engine.start("main"))
    engine = await site.serve()
    await peer.complete(await peer.next("charge"), "succeeded", "done")
    assert ((await engine.wait(run.id)).output, len(peer.seen)) == ("done", 1)
