"""What a media type says about the bytes that it labels, for webhooks and replies alike."""

import codecs
import re

_TEXT = re.compile(r"text/.*|.*[/+](xml|yaml)|application/(x-)?(ndjson|jsonl|csv|www-form-urlencoded)")
_BINARY = re.compile(
    r"(image|audio|video|font)/(?!.*\+xml).*"
    r"|.*[/+.](x-)?(octet-stream|pdf|zip|gzip|tar|protobuf|msgpack|cbor)"
    r"|application/vnd\.(openxmlformats|oasis)[-.].*"
)
_XML_ENCODING = re.compile(rb"""<\?xml\s[^>]{0,100}?encoding\s*=\s*["']([\w.:-]{1,40})["']""")
# An escaped backslash, a whole surrogate pair, or (in the group) half of one.
# Its first character is plain, which makes the search far quicker.
_SURROGATES = re.compile(rb"\\(?:\\|ud[89ab]..\\ud[c-f]..|(ud[89a-f][0-9a-f]{2}))", re.IGNORECASE)


def is_json(kind: str) -> bool:
    """Whether this media type is JSON."""
    return kind.endswith(("/json", "+json"))


def is_text(kind: str) -> bool:
    """Whether this media type is always text."""
    return _TEXT.fullmatch(kind) is not None


def is_binary(kind: str) -> bool:
    """Whether this media type is a file, even where its bytes happen to be valid text."""
    return _BINARY.fullmatch(kind) is not None


def own_charset(data: bytes) -> str:
    """The charset of text that has no label: what an XML declaration says, or else UTF-8."""
    return declared[1].decode() if (declared := _XML_ENCODING.match(data)) else "utf-8"


def text_of(data: bytes, charset: str) -> str:
    """Decodes text. Raises `ValueError` if the bytes do not fit the charset, and `LookupError` if that is unknown."""
    codec = codecs.lookup(charset).name
    if data.startswith(codecs.BOM_UTF8):
        charset = "utf-8"  # as in a browser, the mark outranks the label
    elif codec == "iso8859-1":
        charset = "cp1252"  # as in a browser: cp1252 has € and curly quotes where Latin-1 has control codes
    text = data.decode(charset).removeprefix("\ufeff")
    if "\0" in text[:2]:  # as UTF-16 has, when it is read as UTF-8
        raise ValueError("no text starts with a NUL")
    return text


def well_formed(data: bytes) -> bytes:
    """Replaces each unpaired surrogate escape in JSON with U+FFFD. JavaScript writes them, and UTF-8 has none."""
    mended = None
    for found in _SURROGATES.finditer(data):
        if found[1]:
            mended = mended or bytearray(data)
            mended[found.start() : found.end()] = rb"\ufffd"
    return data if mended is None else bytes(mended)
