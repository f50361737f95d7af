"""The ways in which a secret may be written when a service or a program gives it back."""

import base64
import html
import json
import re
from collections.abc import Iterator
from functools import lru_cache
from urllib.parse import quote_from_bytes

# What the usual encoders leave as it is: RFC 3986, Python, JavaScript's two, Java, and the parts of a URL.
_LEFT_ALONE = ("", "/", "!*'()", "!*'();/?:@&=+$,#", "*", "!*'()/?:@$,", "!*'();/:@&=+$,", "!*'();:@$,")
_SHORTEST_FRAGMENT = 6  # a shorter piece of base64 turns up by chance
_PERCENT = re.compile(r"%[0-9A-F]{2}")
_CODE_POINT = re.compile(r"(?<=\\u)[0-9a-f]{4}")
_MARKUP = str.maketrans({character: f"\\u{ord(character):04x}" for character in "<>&"})


@lru_cache(maxsize=2048)  # a masker is made anew for each secret that is added
def spellings(secret: str) -> set[bytes]:
    plain = {secret, secret.strip()} if secret.strip() else set()
    texts = plain | {printable(text.strip()) for text in plain}
    for text in plain:
        data = text.encode(errors="surrogatepass")
        encoded = set(_in_base64(data))
        texts |= encoded | {quote_from_bytes(form.encode(), "") for form in encoded} | set(_in_urls(data))
        texts |= {html.escape(text), html.escape(text, quote=False), repr(text)[1:-1], repr(data)[2:-1]}
        printed = {each.replace("\\", "\\\\") for each in _in_json(text)}  # as Python prints a text of JSON
        texts |= printed | {each.replace("'", "\\'") for each in printed}
    for _ in range(2):
        texts |= {escaped for text in texts for escaped in _in_json(text)}
    texts |= {json.dumps(text, ensure_ascii=False)[1:-1] for text in texts}  # as a record holds them
    return {text.encode(errors="surrogatepass") for text in texts}


def printable(text: str) -> str:
    """The text with a space for each line break and the like, as a run's key is stored."""
    return "".join(each if each.isprintable() else " " for each in text)


def inside_base64(secret: str) -> set[bytes]:
    """Those of its spellings that have no word of their own, as they lie in the middle of other base64."""
    forms = _in_base64(secret.strip().encode(errors="surrogatepass"))
    return {form.encode() for form in forms if len(form) >= _SHORTEST_FRAGMENT}


def _in_urls(data: bytes) -> Iterator[str]:
    for quoted in {quote_from_bytes(data, safe) for safe in _LEFT_ALONE}:
        for spaced in (quoted, quoted.replace("%20", "+")):
            for form in (spaced, spaced.replace("~", "%7E")):
                yield form
                yield _PERCENT.sub(lambda match: match[0].lower(), form)
                yield quote_from_bytes(form.encode(), "")


def _in_json(text: str) -> Iterator[str]:
    for escaped in {json.dumps(text)[1:-1], json.dumps(text, ensure_ascii=False)[1:-1]}:
        yield escaped
        yield escaped.replace("/", "\\/")
        yield escaped.translate(_MARKUP)
        yield _CODE_POINT.sub(lambda match: match[0].upper(), escaped)


def _in_base64(data: bytes) -> Iterator[str]:
    for encode in (base64.b64encode, base64.urlsafe_b64encode):
        yield encode(data).decode()
        for before in range(3):
            # The characters at either end also depend on the secret's neighbours.
            fragment = encode(bytes(before) + data)[(0, 2, 3)[before] : (before + len(data)) * 8 // 6]
            if len(fragment) >= _SHORTEST_FRAGMENT:
                yield fragment.decode()
