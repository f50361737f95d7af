"""A typical error of each kind and type."""

from mendflow.base.errors import Failure
from mendflow.base.outcomes import status_leaves_unknown, type_leaves_unknown
from mendflow.definition import tree
from mendflow.definition.checks import error_types
from mendflow.explain.own_errors import OwnErrors

KINDS = {"transient": "ConnectionError", "permanent": "DataError", "timeout": "TimeoutError", "crash": "CrashError"}
SERVER_ERROR = "5xx"  # a kind of fault that only `http` has
_STATUSES = {
    "ConnectionError": 503,
    "DataError": 400,
    "DuplicateDataError": 409,
    "InvalidAccessTokenError": 401,
    "RateLimitError": 429,
    "ServiceError": 500,
}


def sample(name: str, message: str | None = None, own: OwnErrors | None = None) -> Failure:
    """As it comes out of an attempt. A type that neither the engine nor `own` knows is retryable."""
    type = KINDS.get(name, name)
    message = message or f"Simulated {type}"
    if type == "TimeoutError":
        details = {"timeout_type": "start_to_close", "last_heartbeat": None}
        return Failure(type, message, "timeout", retryable=True, details=details, outcome_unknown=True)
    if type == "CrashError":
        return Failure(type, message, "server", outcome_unknown=True)
    is_own = type in error_types.OWN - {"StepError"}
    retryable = type in error_types.RETRYABLE or not is_own
    error = Failure(type, message, retryable=retryable, bases=error_types.ancestors(type), from_code=not is_own)
    if own and not is_own and (known := own.by_type.get(type)):
        error = error.but(retryable=known.retryable, bases=(*known.bases, *error.bases))
    return error.but(outcome_unknown=type_leaves_unknown(type))


def sample_for(step: tree.Action, name: str, own: OwnErrors | None = None) -> Failure:
    """An `http` step's error has the reply in it, which handlers read, and whose status may leave a doubt."""
    error = sample("ServiceError" if name == SERVER_ERROR else name, own=own)
    if step.action != "http" or (status := _STATUSES.get(error.type)) is None:
        return error
    reply = {"status": status, "headers": {}, "body": None}
    return error.but(details=reply, outcome_unknown=status_leaves_unknown(status))


def as_raised_by(step: tree.Action, error: Failure) -> Failure:
    """A `nexus` step's errors are the cause of a `NexusOperationError`, apart from the engine's own."""
    if step.action != "nexus" or error.kind != "application":
        return error
    if error.type == "NexusOperationError":
        return error.but(kind="nexus_operation")
    return error.but(type="NexusOperationError", kind="nexus_operation", bases=error_types.ANCESTORS, cause=error)
