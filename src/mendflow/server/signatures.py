"""How senders sign a webhook with an HMAC, each as its maker's docs describe."""

import base64
import contextlib
import hashlib
import hmac
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from urllib.parse import urlsplit

from mendflow.base.errors import Refused
from mendflow.definition.tree import PlainHmac
from mendflow.server import forms

TOLERANCE = 300  # seconds between a signed time and ours, as in the senders' own libraries
HEADERS = (
    "x-hub-signature",
    "x-hub-signature-256",
    "stripe-signature",
    "webhook-signature",
    "svix-signature",
    "x-shopify-hmac-sha256",
    "x-slack-signature",
    "x-twilio-signature",
)


@dataclass(slots=True, frozen=True)
class Delivery:
    """What a signature may cover."""

    headers: Mapping[bytes, bytes]
    bodies: Sequence[bytes]  # as it came and, if it was compressed, as it was before; senders sign either
    now: float
    urls: Sequence[str] = ()  # that the sender may have used, with the query

    def header(self, name: str) -> bytes:
        """The value of a header. Refuses a delivery that lacks it."""
        if not (value := self.headers.get(name.lower().encode())):
            raise _refuse(f"This webhook needs the header {name}")
        return value

    def digests(self, key: bytes, before: bytes = b"", hash: str = "sha256") -> list[bytes]:
        """The right HMACs of `before` followed by the body."""
        return [hmac.digest(key, before + body, hash) for body in self.bodies]


def verify(way: str | PlainHmac, secret: str, delivery: Delivery) -> None:
    """Raises `Refused` unless the delivery was signed with the secret, in this style or plain way."""
    if isinstance(way := as_plain(way), PlainHmac):
        _plain(way, secret, delivery)
    else:
        _STYLES[way](secret, delivery)


def as_plain(way: str | PlainHmac) -> str | PlainHmac:
    """The plain HMAC that a style stands for, if it is one."""
    return _PLAIN.get(way, way)


def _refuse(why: str) -> Refused:
    return Refused(why, code="UNAUTHENTICATED")


def _one_matches(given: Iterable[bytes], right: list[bytes], also_check: str = "") -> None:
    """Refuses unless one of the signatures is right. A sender gives several while it changes its secret."""
    if not any(hmac.compare_digest(each, other) for each in given for other in right):
        raise _refuse(f"The signature does not match the body; check that both sides have the same secret{also_check}")


def _is_recent(time: bytes, now: float) -> None:
    if not (time.isdigit() and len(time) < 20 and abs(now - int(time)) <= TOLERANCE):
        raise _refuse(f"The signed time is not within {TOLERANCE} seconds of the server's")


def _hex(digests: Iterable[bytes], prefix: str = "") -> list[bytes]:
    return [(prefix + each.hex()).encode() for each in digests]


def _base64(digests: Iterable[bytes], prefix: str = "") -> list[bytes]:
    return [prefix.encode() + base64.b64encode(each) for each in digests]


def _plain(way: PlainHmac, secret: str, delivery: Delivery) -> None:
    given, digests = delivery.header(way.header), delivery.digests(secret.encode(), hash=way.hash)
    if way.encoding == "hex":
        _one_matches([given.lower()], _hex(digests, way.prefix.lower()))
    else:
        _one_matches([given], _base64(digests, way.prefix))


def _stripe(secret: str, delivery: Delivery) -> None:
    pairs = [part.strip().partition(b"=")[::2] for part in delivery.header("Stripe-Signature").split(b",")]
    time = dict(pairs).get(b"t", b"")
    _one_matches(
        (value for name, value in pairs if name == b"v1"), _hex(delivery.digests(secret.encode(), time + b"."))
    )
    _is_recent(time, delivery.now)


def _slack(secret: str, delivery: Delivery) -> None:
    given, time = delivery.header("X-Slack-Signature"), delivery.header("X-Slack-Request-Timestamp")
    _one_matches([given], _hex(delivery.digests(secret.encode(), b"v0:%s:" % time), "v0="))
    _is_recent(time, delivery.now)


def _standard(secret: str, delivery: Delivery) -> None:
    """Svix signs in the same way, under header names of its own unless its customer chose the standard's."""
    maker = "svix" if b"svix-signature" in delivery.headers else "webhook"
    id, time, given = (delivery.header(f"{maker}-{name}") for name in ("id", "timestamp", "signature"))
    # The standard's secrets are base64 after `whsec_`. Without that prefix, some senders use the text itself.
    keys = [] if secret.startswith("whsec_") else [secret.encode()]
    with contextlib.suppress(ValueError):
        encoded = secret.removeprefix("whsec_")
        keys.append(base64.b64decode(encoded + "=" * (-len(encoded) % 4), validate=True))
    digests = [each for key in keys if key for each in delivery.digests(key, b"%s.%s." % (id, time))]
    _one_matches(given.split(), _base64(digests, "v1,"))
    _is_recent(time, delivery.now)


def _twilio(secret: str, delivery: Delivery) -> None:
    """Twilio signs the URL and a form's sorted fields. Any other body has its hash in the URL."""
    given, body = delivery.header("X-Twilio-Signature"), delivery.bodies[-1]
    query = dict(forms.pairs(urlsplit(delivery.urls[0]).query.encode(), errors="replace"))
    if (body_hash := query.get("bodySHA256")) is None:
        fields = "".join(name + value for name, value in sorted(set(forms.pairs(body, errors="replace"))))
    else:
        fields = ""
        _one_matches([body_hash.encode()], _hex([hashlib.sha256(body).digest()]))
    hash = "sha256" if b"HMAC_SHA256" in delivery.headers.get(b"x-twilio-webhooks-signature-settings", b"") else "sha1"
    signed = (f"{spelling}{fields}".encode() for url in delivery.urls for spelling in _with_and_without_port(url))
    digests = [hmac.digest(secret.encode(), each, hash) for each in signed]
    _one_matches([given], _base64(digests), ", and that public_url is the address that Twilio calls")


def _with_and_without_port(url: str) -> Iterator[str]:
    """Twilio signs a URL's port for some of its products, and leaves it out for others."""
    scheme, _, place, rest = url.split("/", 3)
    host, colon, port = place.rpartition(":")
    yield url
    other = host if colon and port.isdigit() else f"{place}:{443 if scheme == 'https:' else 80}"
    yield f"{scheme}//{other}/{rest}"


_PLAIN: dict[str | PlainHmac, PlainHmac] = {
    "github": PlainHmac(header="X-Hub-Signature-256", prefix="sha256="),
    "shopify": PlainHmac(header="X-Shopify-Hmac-SHA256", encoding="base64"),
}
_STYLES: dict[str, Callable[[str, Delivery], None]] = {
    "stripe": _stripe,
    "slack": _slack,
    "standard": _standard,
    "svix": _standard,
    "twilio": _twilio,
}
