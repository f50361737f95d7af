"""Nexus failures as errors, and errors as Nexus failures."""

from collections.abc import Iterable
from dataclasses import replace
from typing import cast

from mendflow.actions.failures import failed
from mendflow.actions.nexus.protocol import JSON, STATE, Ending, State
from mendflow.actions.replies import Reply
from mendflow.base.errors import Failure
from mendflow.base.values import Json

STATUSES = {
    "BAD_REQUEST": 400,
    "UNAUTHENTICATED": 401,
    "UNAUTHORIZED": 403,
    "NOT_FOUND": 404,
    "REQUEST_TIMEOUT": 408,
    "CONFLICT": 409,
    "RESOURCE_EXHAUSTED": 429,
    "INTERNAL": 500,
    "NOT_IMPLEMENTED": 501,
    "UNAVAILABLE": 503,
    "UPSTREAM_TIMEOUT": 520,
}
# Any other is retried, also one that the protocol does not name.
_FINAL = ("BAD_REQUEST", "UNAUTHENTICATED", "UNAUTHORIZED", "NOT_FOUND", "CONFLICT", "NOT_IMPLEMENTED")
_GIVEN_UP_ON = ("REQUEST_TIMEOUT", "UPSTREAM_TIMEOUT")  # the handler may have gone on
CODES = {status: code for code, status in STATUSES.items()}

_HANDLER_ERROR = "nexus.HandlerError"
_OPERATION_ERROR = "nexus.OperationError"
_UNKNOWN = "mendflow-outcome-unknown"  # in a failure's metadata: the operation may have left work behind
_TEMPORALS = "temporal.api.failure.v1.Failure"
_TEMPORAL_TYPES = {
    "canceledFailureInfo": "CancelledError",
    "terminatedFailureInfo": "TerminatedError",
    "timeoutFailureInfo": "TimeoutError",
}
_MOST_CAUSES = 10
_LONGEST_TEXT = 16_000


# Reading


def ending_of(state: str | None, reply: Reply) -> Ending | None:
    """Of a start's reply or a callback. The body's state wins over the header's."""
    if state == "succeeded":
        return Ending("succeeded", reply.body)
    body = reply.body
    is_unknown = _at(body, "metadata", _UNKNOWN) == "true"
    if _at(body, "metadata", "type") == _OPERATION_ERROR:
        state = _at(body, "details", "state") or state
        if isinstance(body.get("cause"), dict):  # the outer failure only says that it failed
            body = {"message": body.get("message")} | body["cause"]
    if state not in ("failed", "canceled"):
        return None
    error = _error(body if isinstance(body, dict) else {"message": body}) or Failure("OperationError", "")
    error = error.but(message=error.message or f"It {'failed' if state == 'failed' else 'was canceled'}")
    if state == "canceled":
        error = error.but(type="CancelledError", kind="cancelled")
    if is_unknown:  # it counts as failed, since a canceled operation would be started anew
        message = f"{error.message.rstrip('.')}. Some of its work may have been done, and was not undone"
        return Ending("failed", error=error.but(message=message, outcome_unknown=True))
    return Ending(cast(State, state), error=error)


def handler_error(reply: Reply) -> Failure:
    """Of a request that was not carried out. `details.type` is its code, and the body's wins over the status."""
    body = reply.body
    is_one = _at(body, "metadata", "type") == _HANDLER_ERROR
    named = _at(body, "details", "type") if is_one else None
    code = named if isinstance(named, str) and named else CODES.get(reply.status)
    override = _at(body, "details", "retryableOverride") if is_one else None
    if not isinstance(override, bool):
        override = {"true": True, "false": False}.get(reply.headers.get("nexus-request-retryable", "").lower())
    said = _text(_at(body, "message") or _at(body, "cause", "message") or _at(body, "detail"))
    as_http = reply.error(said).failure
    kin = replace(reply, status=STATUSES.get(code or "", reply.status)).error().failure.type
    return as_http.but(
        type="HandlerError",
        bases=(kin, *as_http.bases),
        retryable=code not in _FINAL and reply.status >= 400 if override is None else override,
        details={"type": code, "status": reply.status, "body": body},
        outcome_unknown=code in _GIVEN_UP_ON or (as_http.outcome_unknown and not is_one),
        cause=_error(body.get("cause") if is_one else body),
    )


def is_gone(reply: Reply) -> bool:
    """The other side itself says that it knows the operation no more; a bare 404 may be a wrong address."""
    return (_at(reply.body, "metadata", "type"), _at(reply.body, "details", "type")) == (_HANDLER_ERROR, "NOT_FOUND")


def _error(failure: Json, depth: int = 0) -> Failure | None:
    if not isinstance(failure, dict) or depth == _MOST_CAUSES or not {"message", "details"} & failure.keys():
        return None
    details, type = failure.get("details"), None
    if _at(failure, "metadata", "type") == _TEMPORALS and isinstance(details, dict):
        known = (name for key, name in _TEMPORAL_TYPES.items() if key in details)
        type = _at(details, "applicationFailureInfo", "type") or next(known, None)
    return failed(_text(type) or "OperationError", _text(failure.get("message")), details=details).failure.but(
        stack=_text(failure.get("stackTrace")) or None,
        cause=_error(failure.get("cause") or _at(details, "cause"), depth + 1),
    )


def _at(value: Json, *keys: str) -> Json:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _text(value: Json) -> str:
    return value[:_LONGEST_TEXT] if isinstance(value, str) else ""


# Writing


def refusal(code: str, message: str) -> dict[str, Json]:
    details = {"type": code, "retryableOverride": code not in _FINAL}
    return {"message": message, "metadata": {"type": _HANDLER_ERROR}, "details": details}


def body_of(ending: Ending) -> Json:
    """The result, or the failure: each error's type and message, and no details or stacks, which are internals."""
    if ending.error is None:
        return ending.result
    metadata = {"type": _OPERATION_ERROR} | ({_UNKNOWN: "true"} if ending.error.outcome_unknown else {})
    cause = _causes(ending.error.chain()) if ending.state == "failed" else {}
    if cause:
        metadata["unwrap-error"] = "true"  # Temporal then puts the cause in this failure's place
    return {"message": ending.error.message, "metadata": metadata, "details": {"state": ending.state}} | cause


def _causes(errors: Iterable[Failure]) -> dict[str, Json]:
    """The protocol has no field for an error's type. In Temporal's form, it reaches an `ApplicationError`."""
    causes: dict[str, Json] = {}
    for error in reversed(list(errors)[:_MOST_CAUSES]):
        details = {"applicationFailureInfo": {"type": error.type, "nonRetryable": True}}
        causes = {"cause": {"message": error.message, "metadata": {"type": _TEMPORALS}, "details": details} | causes}
    return causes


def headers_of(ending: Ending) -> dict[str, str]:
    return {"content-type": JSON, STATE: ending.state}
