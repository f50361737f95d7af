"""Nexus: the operations that workflows offer, and the callbacks of those that steps call.

The routes are public. A trigger says how its caller proves who it is, and a callback URL is signed.
"""

import hashlib
import hmac
from typing import Annotated

import msgspec
from starlette.responses import Response

from mendflow.actions.failures import too_large
from mendflow.actions.nexus import failures, protocol
from mendflow.actions.nexus.protocol import Ending
from mendflow.actions.replies import Reply
from mendflow.api.views import Problem
from mendflow.base.errors import Refused
from mendflow.base.values import Json, encode, new_id
from mendflow.definition.tree import NexusTrigger, Workflow
from mendflow.engine.nexus import KEY, offers
from mendflow.server import bodies, problems
from mendflow.server.call import HttpCall
from mendflow.server.logs import log
from mendflow.server.routing import JSON, Router
from mendflow.server.served import Served

router = Router("nexus")

_PATIENCE = 2  # seconds that a start waits for its run, if the result can also go to a callback
_PATIENCE_WITHOUT_CALLBACK = 60
_SHARE_OF_TIMEOUT = 0.8
_CODES = {status: failures.CODES[status] for status in (401, 403, 404, 408, 429)}
_FAILURE = (JSON, Annotated[dict[str, Json], msgspec.Meta(description="A Nexus failure.")])
_REFUSALS = dict.fromkeys((400, *_CODES, 500), _FAILURE)


def restated(reply: Response) -> Response:
    """A problem document becomes a handler error, which tells the caller whether to try again."""
    if reply.media_type != problems.MEDIA_TYPE:
        return reply
    problem = msgspec.json.decode(reply.body, type=Problem)
    code, message = _CODES.get(problem.status, "BAD_REQUEST"), problem.detail
    if problem.status >= 500 or problem.code == "INVALID_DEFINITION":
        log.warning("A Nexus request could not be handled: %s", problem.detail)
        code, message = "INTERNAL", "The server could not handle this just now; its log says why"
    headers = {name: text for name, text in reply.headers.items() if not name.startswith("content-")}
    return Response(encode(failures.refusal(code, message)), failures.STATUSES[code], headers, JSON)


@router.post(
    "/nexus/{project}/{operation}",
    role="public",
    any_query=True,
    replies={200: (JSON, Json), 201: (JSON, dict[str, str]), 424: _FAILURE} | _REFUSALS,
    headers={"Nexus-Request-Id": "A start with an id that was seen before gets the first run."},
)
async def start_operation(call: HttpCall, project: str, operation: str, callback: str = "") -> Response:
    """Start a Nexus operation.

    The body is the input. A run that ends soon answers 200 or 424; any other 201, and its end goes to `callback`.
    """
    served, workflow, trigger = await _offered(call, project, operation)
    nexus = served.engine.hosting.nexus
    input = bodies.parse(await call.read(served.payload_limit), call.header("content-type") or "")
    wanted = offers.Callback(callback, _callback_headers(call)) if callback else None
    if wanted is not None:
        await nexus.refuse_unless_deliverable(wanted)
    request = call.headers.get(protocol.REQUEST_ID.encode()) or new_id().encode()
    key = KEY + hashlib.sha256(request).hexdigest()
    run = await served.start_at(workflow, trigger.address, lambda id: served.engine.start(id, input, key=key))
    answer = await call.while_connected(nexus.answer(run.id, _patience(call, wanted), wanted))
    if isinstance(answer, str):
        return Response(encode({"token": answer, "state": "running"}), 201, media_type=JSON)
    status = 200 if answer.state == "succeeded" else 424
    return Response(encode(failures.body_of(answer)), status, failures.headers_of(answer))


@router.post(
    "/nexus/{project}/{operation}/cancel",
    role="public",
    status=202,
    any_query=True,
    replies=_REFUSALS,
    headers={"Nexus-Operation-Token": "The token that the start gave; or send it as `token`."},
)
async def cancel_operation(call: HttpCall, project: str, operation: str, token: str = "") -> Response:
    """Cancel a Nexus operation."""
    served, workflow, _ = await _offered(call, project, operation)
    if not (token := call.header(protocol.TOKEN) or token):
        raise Refused("A cancel needs the operation's token, in the header Nexus-Operation-Token or as ?token=")
    await served.engine.hosting.nexus.cancel(workflow.id, token, call.caller.name if call.caller else "nexus")
    return Response(status_code=202)


@router.post(
    "/nexus/{project}/callbacks/{request}",
    role="public",
    any_query=True,
    replies=_REFUSALS,
    headers={"Nexus-Operation-State": "succeeded, failed or canceled."},
)
async def complete_operation(call: HttpCall, project: str, request: str, signature: str = "") -> Response:
    """Complete a Nexus operation that a step started.

    The step gave its handler this URL. The answer is 200 once the outcome is stored.
    """
    served = call.server.projects.named(project)
    await served.engine.hosting.nexus.verify(request, signature)
    await served.engine.hosting.nexus.complete(request, await _ending(call, served), call.header(protocol.TOKEN))
    return Response()


async def _offered(call: HttpCall, project: str, operation: str) -> tuple[Served, Workflow, NexusTrigger]:
    """The project, the workflow and the trigger that offer an operation. Refuses a caller who may not use it."""
    served = call.server.projects.find(project)
    if served is not None:
        if served.catalog.project is None:  # 404 would tell the caller to give up
            raise Refused(f"The project {project} has errors", code="UNAVAILABLE")
        for workflow in served.workflows:
            for trigger in workflow.nexus_triggers if workflow.enabled else ():
                if trigger.operation == operation:
                    await _prove(call, served, trigger)
                    return served, workflow, trigger
    raise Refused("There is no such service and operation, or its workflow is not enabled", code="NOT_FOUND")


async def _prove(call: HttpCall, served: Served, trigger: NexusTrigger) -> None:
    token = call.bearer or b""
    if trigger.secret is not None:
        if not (secret := served.vault.get(trigger.secret)):
            raise Refused(f"The operation {trigger.operation} needs the secret {trigger.secret}", code="UNAVAILABLE")
        if hmac.compare_digest(token, secret.encode()):
            return None
    elif trigger.auth == "none":
        return None
    elif caller := await call.server.access.of_token(token):
        call.caller = caller
        return caller.require("operator")
    raise Refused("This operation needs its token, as `Authorization: Bearer TOKEN`", code="UNAUTHENTICATED")


def _callback_headers(call: HttpCall) -> dict[str, Json]:
    given = {name.decode(): value.decode(errors="replace") for name, value in call.headers.items()}
    prefix = protocol.CALLBACK_PREFIX
    return {name.removeprefix(prefix): value for name, value in given.items() if name.startswith(prefix)}


def _patience(call: HttpCall, callback: offers.Callback | None) -> float:
    timeout = protocol.timeout_seconds(call.header(protocol.REQUEST_TIMEOUT) or "")
    patience = _PATIENCE_WITHOUT_CALLBACK if timeout is None else timeout * _SHARE_OF_TIMEOUT
    return patience if callback is None else min(patience, _PATIENCE)


async def _ending(call: HttpCall, served: Served) -> Ending:
    limit = served.payload_limit
    try:
        content = await call.read(limit)
    except Refused as refusal:
        if refusal.code != "PAYLOAD_TOO_LARGE":
            raise
        # The step must hear of it, as no other outcome will come.
        size = int(call.headers.get(b"content-length", limit + 1))
        return Ending("failed", error=too_large("the operation's result", size, limit).failure)
    reply = Reply("The callback", 200, "", {"content-type": call.header("content-type") or ""}, content)
    if (ending := failures.ending_of(call.header(protocol.STATE), reply)) is None:
        raise Refused("A callback needs the header Nexus-Operation-State: succeeded, failed or canceled")
    return ending
