"""Calls a Nexus operation, and gives its result."""

from typing import Annotated
from urllib.parse import urlencode

from msgspec import UNSET

from mendflow.actions.failures import failed
from mendflow.actions.headers import checked_headers
from mendflow.actions.nexus import failures, protocol
from mendflow.actions.parameters import Fields, about
from mendflow.actions.replies import Reply
from mendflow.actions.toolkit import Toolkit
from mendflow.base.context import Context, Pending
from mendflow.base.errors import Failed, Failure
from mendflow.base.values import Json, encode


class Parameters(Fields):
    endpoint: Annotated[str, about("The URL that the service and the operation are added to.")]
    service: Annotated[str, about("The service's name; of a Mendflow server, the project's.")]
    operation: Annotated[str, about("The operation's name.")]
    input: Annotated[Json, about("The operation's input, sent as JSON.")] = UNSET
    headers: Annotated[dict[str, Json] | None, about("Sent with the start and with a cancel; null omits one.")] = None


def url_of(params: dict[str, Json]) -> Json:
    return params.get("endpoint")


async def execute(params: Parameters, context: Context, toolkit: Toolkit) -> Json:
    url = protocol.address(params.endpoint, params.service, params.operation)
    content = None if params.input is UNSET else encode(params.input)
    request, callback = await toolkit.services.expect_operation(context, params.endpoint)
    headers = checked_headers((params.headers or {}) | _own_headers(context, content) | {protocol.REQUEST_ID: request})
    if callback is not None:
        url += "?" + urlencode({"callback": callback})
    try:
        reply = await toolkit.outbound.send(context, "POST", url, headers, content, follow=())
    except Failed as error:
        raise Failed(operation_error(params, context, error.failure)) from None
    if reply.status == 201 and (token := _token(reply)):
        raise Pending(token)
    if reply.status == 201:
        cause = failed("HandlerError", f"{reply.request} answered 201 with no usable token", outcome_unknown=True)
        raise Failed(operation_error(params, context, cause.failure))
    state = "succeeded" if 200 <= reply.status < 300 else reply.headers.get(protocol.STATE, "failed")
    if (reply.status < 300 or reply.status == 424) and (ending := failures.ending_of(state, reply)):
        if isinstance(outcome := outcome_of(params, context, ending), Failure):
            raise Failed(outcome)
        return outcome
    refusal = failures.handler_error(reply)
    refusal.retryable &= reply.status != 424
    raise Failed(operation_error(params, context, refusal, refusal.details["type"]))


def outcome_of(params: Parameters, context: Context, ending: protocol.Ending, token: str | None = None) -> Json:
    """The result, or a `Failure`."""
    if ending.error is None:
        return ending.result
    return operation_error(params, context, ending.error, ending.state.upper(), token)


def operation_error(
    params: Parameters, context: Context, cause: Failure, code: str | None = None, token: str | None = None
) -> Failure:
    details = {
        "endpoint": protocol.without_login(params.endpoint),
        "service": params.service,
        "operation": params.operation,
        "operation_token": token,
        "scheduled_event_id": context.idempotency_key,
        "nexus_error_code": code,
    }
    return failed(
        "NexusOperationError",
        f"The Nexus operation {params.service}/{params.operation} did not succeed: {cause.message}",
        retryable=cause.retryable,
        details=details,
        retry_after=cause.retry_after,
        outcome_unknown=cause.outcome_unknown,
    ).failure.but(kind="nexus_operation", cause=cause)


def _own_headers(context: Context, content: bytes | None) -> dict[str, Json]:
    attempt, total = context.time_left
    request = min(filter(None, (attempt, total)), default=None)
    return {
        "content-type": content and protocol.JSON,
        protocol.REQUEST_TIMEOUT: request and protocol.timeout_text(request),
        protocol.OPERATION_TIMEOUT: total and protocol.timeout_text(total),
    }


def _token(reply: Reply) -> str | None:
    token = reply.body.get("token") if isinstance(reply.body, dict) else None
    return token if isinstance(token, str) and token.isprintable() and len(token) <= protocol.LONGEST_TOKEN else None
