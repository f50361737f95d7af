"""Credentials in the environment that no workflow reads as a secret, but that a program may print."""

import re
from collections.abc import Iterator, Mapping
from urllib.parse import unquote

from mendflow.secrets.words import is_short

PREFIX = "MENDFLOW_SECRET_"
FOREIGN = "(foreign)"  # another program's credential, which a function may mean to hand out

_OWN = ("MENDFLOW_", "PG", "TEMPORAL_", "OTEL_")
_NAMES = ("MENDFLOW_KEY", "MYSQL_PWD", "TEMPORAL_TLS_CLIENT_KEY_DATA", "TEMPORAL_CODEC_AUTH")
_ENDINGS = ("PASSWORD", "PASSPHRASE", "AUTHORIZATION", "_SECRET", "_TOKEN")
_KEYS = ("APIKEY", "API_KEY", "ACCESS_KEY", "PRIVATE_KEY", "SECRET_KEY")
_PASSWORD_IN_URL = re.compile(r"://[^\s/:]*:([^\s/]+)@|[?&](?:ssl)?password=([^\s&]+)")
_LONGEST_WORD = 15


def credentials(environ: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """Each with the name of the variable that holds it."""
    for name, text in environ.items():
        if not text or name.startswith(PREFIX):
            continue
        if name in _NAMES or name.upper().endswith(_ENDINGS + _KEYS):
            yield name, text
        elif name.startswith("OTEL_") and name.endswith("_HEADERS"):
            values = (unquote(header.partition("=")[2]) for header in text.split(","))
            yield from ((name, value) for value in values if not is_short(value))
        elif "://" in text:
            for password in map("".join, _PASSWORD_IN_URL.findall(text)):
                yield from ((name, password), (name, unquote(password)))


def telltales(environ: Mapping[str, str]) -> dict[str, list[str]]:
    """What to mask, with no name if it is the engine's own, and else with `FOREIGN`.

    A password such as `postgres` is also an ordinary word, so it counts only after its variable's name.
    """
    found = {}
    for name, value in sorted(credentials(environ), key=lambda pair: pair[0].startswith(_OWN)):
        is_word = is_short(value) or (value.isalpha() and len(value) <= _LONGEST_WORD)
        found[f"{name}={environ[name]}" if is_word else value] = [] if name.startswith(_OWN) else [FOREIGN]
    return found
