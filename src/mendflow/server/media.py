"""What a media type says about the bytes that it labels."""

import re

_TEXT = re.compile(r"text/.*|.*[/+](xml|yaml)|application/(x-)?(ndjson|jsonl|csv|www-form-urlencoded)")
_BINARY = re.compile(
    r"(image|audio|video|font)/(?!.*\+xml).*"
    r"|.*[/+.](x-)?(octet-stream|pdf|zip|gzip|tar|protobuf|msgpack|cbor)"
    r"|application/vnd\.(openxmlformats|oasis)[-.].*"
)


def is_text(kind: str) -> bool:
    """Whether this media type is always text."""
    return _TEXT.fullmatch(kind) is not None


def is_binary(kind: str) -> bool:
    """Whether this media type is a file, even where its bytes happen to be valid text."""
    return _BINARY.fullmatch(kind) is not None
