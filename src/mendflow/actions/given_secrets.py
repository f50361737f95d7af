"""The `SecretStr` values that an attempt or a body is given, which are hidden in what it prints, raises and passes on.

The vault learns one only if its text is passed on: each run may make its own, and all would be searched for.
"""

from collections import deque
from collections.abc import Collection
from contextvars import ContextVar
from functools import lru_cache

from mendflow.base.context import Context, Secrets, current
from mendflow.base.files import file_bytes
from mendflow.base.json_forms import SECRET
from mendflow.base.values import Json, encode
from mendflow.secrets import Masker, Vault
from mendflow.secrets.answers import AnswerMasker
from mendflow.secrets.spellings import spellings
from mendflow.secrets.vault import PASSED_ON

# What is printed is read from a pipe, later and with no sign of the attempt that it came from.
_latest: deque[str] = deque(maxlen=1000)
of_body: ContextVar[set[str]] = ContextVar("mendflow_given_secrets")  # in its input and its calls' results


def note(secret: object) -> None:
    """Says that the current attempt, or else the current body, is given a secret with this content."""
    if (context := current.get(None)) is not None:
        _note(context, secret)
    elif (given := of_body.get(None)) is not None:
        _latest.extend(new := set(_texts(secret)) - given)
        given |= new


def note_marked(context: Context, params: Json) -> None:
    """Notes each marked secret in the parameters, for an attempt that converts them in another process."""
    match params:
        case {"$secret": str(text), "encoding": "base64"}:
            _note(context, file_bytes({"base64": text}))
        case dict():
            _note(context, params.get(SECRET))
            note_marked(context, list(params.values()))
        case list():
            for part in params:
                note_marked(context, part)


def _note(context: Context, secret: object) -> None:
    for text in _texts(secret):
        if text not in context._secrets:
            context._secrets += (text,)
            _latest.append(text)


def _texts(secret: object) -> tuple[str, ...]:
    if isinstance(secret, bytes):
        return secret.decode(errors="replace"), repr(secret)[2:-1]
    return (secret,) if isinstance(secret, str) else ()


def masker(context: Context) -> Masker | None:
    """Hides the secrets that the attempt was given; None if there are none."""
    return _masker_of(frozenset(context._secrets)) if context._secrets else None


def guard(secrets: Collection[str], vault: Secrets | None, value: Json) -> None:
    """Has the vault learn those that the value holds outside a mark, so that it is stored encrypted and masked."""
    if secrets and isinstance(vault, Vault) and (given := _masker_of(frozenset(secrets))).found(encode(value)):
        bare = given.found(encode(AnswerMasker((), ()).mask(value)))
        vault.learn({secret: [PASSED_ON] for secret in bare})


def hide_latest(printed: str) -> str:
    """Masks the secrets that this process's latest attempts were given."""
    data = printed.encode(errors="surrogatepass")
    found = frozenset(each for each in set(_latest.copy()) if any(form in data for form in spellings(each)))
    return _masker_of(found).hide_secrets(printed) if found else printed


@lru_cache(maxsize=8)
def _masker_of(secrets: frozenset[str]) -> Masker:
    return Masker(secrets)
