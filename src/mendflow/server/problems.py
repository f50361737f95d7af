"""Errors as RFC 9457 problem documents."""

import math
from collections.abc import Callable
from http import HTTPStatus

from starlette.responses import Response

from mendflow.api.views import Problem
from mendflow.base.errors import Exhausted, Finding, Refused, Unavailable
from mendflow.base.values import encode
from mendflow.server.logs import log
from mendflow.store.database import StoreError

MEDIA_TYPE = "application/problem+json"
STATUSES = {
    "INVALID_ARGUMENT": 400,
    "UNAUTHENTICATED": 401,
    "SESSION_ENDED": 401,
    "PERMISSION_DENIED": 403,
    "HOST_NOT_ALLOWED": 403,
    "ORIGIN_NOT_ALLOWED": 403,
    "NOT_FOUND": 404,
    "METHOD_NOT_ALLOWED": 405,
    "REQUEST_TIMEOUT": 408,
    "ALREADY_EXISTS": 409,
    "FAILED_PRECONDITION": 409,
    "STALE_EDIT": 409,
    "PAYLOAD_TOO_LARGE": 413,
    "UNSUPPORTED_MEDIA_TYPE": 415,
    "INVALID_DEFINITION": 422,
    "INVALID_INPUT": 422,
    "RESOURCE_EXHAUSTED": 429,
    "INTERNAL": 500,
    "RUN_FAILED": 500,
    "UNIMPLEMENTED": 501,
    "UNAVAILABLE": 503,
}


def refusal_of(error: Exception) -> Refused:
    """What a caller may be told of any exception."""
    if isinstance(error, Refused):
        return error
    if isinstance(error, StoreError):  # its own text may name files and hosts
        log.debug("%s", error)
        return Refused("The store cannot be used just now; the server's log says why", code="UNAVAILABLE")
    if isinstance(error, Unavailable):
        return Refused(str(error), code="UNAVAILABLE")
    log.error("A request failed", exc_info=error)
    return Refused("The server failed; its log says why", code="INTERNAL")


def document(refusal: Refused, mask: Callable[[str], str] = str) -> Problem:
    status = STATUSES.get(refusal.code, 400)
    errors = [Finding(mask(each.message), each.file, each.line) for each in refusal.errors]
    detail = "\n".join(map(str, errors))
    problem = Problem("about:blank", HTTPStatus(status).phrase, status, refusal.code, detail, errors)
    if isinstance(refusal, Exhausted):
        problem.cause = refusal.cause
    return problem


def response(refusal: Refused, headers: dict[str, str] | None = None, mask: Callable[[str], str] = str) -> Response:
    problem, headers = document(refusal, mask), dict(headers or {})
    if problem.status == 401:
        headers["www-authenticate"] = "Bearer"
    if problem.status == 408:
        headers["connection"] = "close"
    if problem.status in (429, 503):
        headers["retry-after"] = str(max(math.ceil(refusal.retry_after), 1) if isinstance(refusal, Exhausted) else 1)
    return Response(encode(problem), problem.status, headers, MEDIA_TYPE)
