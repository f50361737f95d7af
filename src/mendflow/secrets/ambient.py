"""Credentials in the environment that no workflow reads as a secret, but that a program may print."""

import re
from collections.abc import Iterator, Mapping
from urllib.parse import unquote

from mendflow.secrets.words import is_short

PREFIX = "MENDFLOW_SECRET_"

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


def telltales(environ: Mapping[str, str]) -> set[str]:
    """What to mask everywhere. A password such as `postgres` is also an ordinary word, so it counts with its name."""
    return {
        f"{name}={environ[name]}" if is_short(value) or (value.isalpha() and len(value) <= _LONGEST_WORD) else value
        for name, value in credentials(environ)
    }
