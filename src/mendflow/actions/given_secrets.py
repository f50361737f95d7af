"""The `SecretStr` arguments of one attempt, which are hidden in what it logs and raises.

The vault does not learn them: each run may make its own, and it would have to search for them all for good.
"""

from functools import lru_cache

from mendflow.base.context import Context, current
from mendflow.secrets import Masker


def note(secret: object) -> None:
    """Says that the current attempt is given a secret with this content."""
    if (context := current.get(None)) is None:
        return
    if isinstance(secret, bytes):
        context._secrets += (secret.decode(errors="replace"), repr(secret)[2:-1])
    elif isinstance(secret, str):
        context._secrets += (secret,)


def masker(context: Context) -> Masker | None:
    """Hides the secrets that the attempt was given; None if there are none."""
    return _masker_of(frozenset(context._secrets)) if context._secrets else None


@lru_cache(maxsize=8)
def _masker_of(secrets: frozenset[str]) -> Masker:
    return Masker(secrets)
