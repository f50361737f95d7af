"""Credentials that are known by their place: a header, a URL's password, a field of `auth`, a link's token."""

import re
from functools import lru_cache

MASK = "***"

# The token of an approval link: this prefix, and that many random bytes in hexadecimal. No escaping changes it.
LINK_PREFIX, LINK_BYTES = "mflink", 20
_LINK = re.compile(f"{LINK_PREFIX}[0-9a-f]+")

AUTH_FIELDS = frozenset({"basic", "bearer", "client_secret", "password", "refresh_token", "token"})

_ENDINGS = (
    "authorization",
    "cookie",
    "api-key",
    "apikey",
    "-token",
    "-secret",
    "-password",
    "subscription-key",
    "$secret",
)
# Lower-cased JSON that holds none of these has no credential header, no `auth` and no link.
HINTS = (b'"auth"', LINK_PREFIX.encode(), *(f"{ending}{after}".encode() for ending in _ENDINGS for after in "\"':\\"))

_NAME = (
    r"(?:proxy-|x-)?authorization|(?:set-)?cookie|(?:[a-z0-9]{1,20}-){0,3}(?:api-?key|subscription-key)"
    r"|(?:private|job|access|auth|api)-token|x(?:-[a-z0-9]{1,20}){0,4}-(?:token|secret|password)"
    r"|\$secret"  # the key under which a function's `SecretStr` is passed on
)
_HEADER = re.compile(_NAME, re.IGNORECASE)
_HEADER_IN_TEXT = re.compile(
    rf"""
    (?<![\w-]) ( (?:{_NAME}) (?: \\*+["']:[ ]? (?: (?P<quote>\\*+["']) | (?P<list>\[) ) | :[ ]*+ ) )
    (?(quote) (?: (?! (?<!\\)(?P=quote) ) . )++  # as in JSON, however often escaped, and in Python's repr
    | (?(list) [^\]\r\n]++ | [^\r\n]++ ) )
    """,
    re.IGNORECASE | re.VERBOSE,
)
_PASSWORD = r"(://[^\s/?#:\"\\]*+:)[^\s/?#\"]+(?=@)"
_PASSWORD_IN_TEXT = re.compile(_PASSWORD)
_REACHING = re.compile(r"""[\['"]|auth|cookie|apikey""", re.IGNORECASE)
PASSWORD_IN_JSON = re.compile(_PASSWORD.encode())


@lru_cache(maxsize=4096)
def _is_header(name: str) -> bool:
    return _HEADER.fullmatch(name) is not None


def is_credential_header(name: str) -> bool:
    return len(name) < 100 and _is_header(name)


def hide_credentials(text: str) -> str:
    if LINK_PREFIX in text:
        text = _LINK.sub(MASK, text)
    if ":" not in text:
        return text
    if "@" in text:
        text = _PASSWORD_IN_TEXT.sub(rf"\1{MASK}", text)
    lowered = text.lower()
    if any(map(lowered.__contains__, _ENDINGS)):
        text = _HEADER_IN_TEXT.sub(rf"\1{MASK}", text)
    return text


def may_reach_credential(expression: str) -> bool:
    """Whether an expression may read a credential: by a dot it can name only a few, and all others need quotes."""
    return _REACHING.search(expression) is not None
