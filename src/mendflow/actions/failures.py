"""Errors as built-ins raise them: ready-made, and with no stack."""

from collections.abc import Iterable

from mendflow.base.errors import Failed, Failure
from mendflow.base.values import Json
from mendflow.definition.spelling import nearest
from mendflow.secrets import Masker


def failed(
    type: str,
    message: str,
    *,
    retryable: bool = False,
    details: Json = None,
    retry_after: float | None = None,
    outcome_unknown: bool = False,
) -> Failed:
    return Failed(
        Failure(
            type,
            message.encode(errors="backslashreplace").decode(),
            retryable=retryable,
            details=details,
            retry_after=retry_after,
            outcome_unknown=outcome_unknown,
            bases=("Exception", "BaseException"),
        )
    )


def unfit(message: str) -> Failed:
    """Parameters that don't fit the action."""
    return failed("DataError", message)


def too_large(what: str, size: int, limit: int) -> Failed:
    message = f"{what} has at least {size:,} bytes, and limits.payload allows {limit:,}"
    return failed("PayloadTooLargeError", message, details={"size": size, "limit": limit}, outcome_unknown=True)


def without(credentials: Iterable[str | None], error: Failed) -> Failed:
    """Hides credentials that the vault may not know, as a service may echo them."""
    known = [credential for credential in credentials if credential]
    if not known:
        return error
    masker, failure = Masker(known), error.failure
    return Failed(failure.but(message=masker.mask_text(failure.message), details=masker.mask(failure.details)))


def suggestion(word: str, known: Iterable[str]) -> str:
    return f"; did you mean {meant!r}?" if (meant := nearest(word, known)) else ""
