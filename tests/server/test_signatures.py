"""The examples that the senders publish, in their docs or with their own libraries."""

import pytest

from mendflow.base.errors import Refused
from mendflow.definition.tree import PlainHmac
from mendflow.server.signatures import Delivery, verify

SLACK = (
    b"token=xyzz0WbapA4vBCDEFasx0q6G&team_id=T1DC2JH3J&team_domain=testteamnow&channel_id=G8PSS9T3V&channel_name=foobar"
    b"&user_id=U2CERLKJA&user_name=roadrunner&command=%2Fwebhook-collect&text=&response_url=https%3A%2F%2Fhooks.slack"
    b".com%2Fcommands%2FT1DC2JH3J%2F397700885554%2F96rGlfmibIGlgcZRskXaIFfN"
    b"&trigger_id=398738663015.47445629121.803a0bc887a14d10d2c447fce8b6703c"
)
CALL = b"CallSid=CA1234567890ABCDE&Digits=1234&From=%2B14158675309&To=%2B18005551212&Caller=%2B14158675309"
URL = "https://mycompany.com/myapp.php?foo=1&bar=2"
HASHED = URL + "&bodySHA256=0a1ff7634d9ab3b95db5c9a2dfe9416e41502b283a80c7cf19632632f96e6620"


def twilio(signature, body, url=URL):
    return "twilio", "12345", {"x-twilio-signature": signature}, body, 0, url


def standard(maker, secret, id, at, signature, body):
    headers = {f"{maker}-id": id, f"{maker}-timestamp": str(at), f"{maker}-signature": f"v1,{signature}"}
    return "standard", f"whsec_{secret}", headers, body, at, URL


@pytest.mark.parametrize(
    ("way", "secret", "headers", "body", "now", "url"),
    [
        (
            "github",
            "It's a Secret to Everybody",
            {"x-hub-signature-256": "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17"},
            b"Hello, World!",
            0,
            URL,
        ),
        standard(
            "webhook",
            "MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw",
            "msg_p5jXN8AQM9LWM0D4loKWxJek",
            1614265330,
            "g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE=",
            b'{"test": 2432232314}',
        ),
        standard(
            "svix",
            "plJ3nmyCDGBKInavdOK15jsl",
            "msg_loFOjxBNrRLzqYUf",
            1731705121,
            "rAvfW3dJ/X/qxhsaXPOyyCGmRKsaKWcsNccKXlIktD0=",
            b'{"event_type":"ping","data":{"success":true}}',
        ),
        (
            "slack",
            "8f742231b10e8888abcd99yyyzzz85a5",
            {
                "x-slack-request-timestamp": "1531420618",
                "x-slack-signature": "v0=a2114d57b48eac39b9ad189dd8316235a7b4a8d21a10bd27519666489c69b503",
            },
            SLACK,
            1531420618,
            URL,
        ),
        twilio("RSOYDt4T1cUTdK1PDd93/VVr8B8=", CALL),
        twilio("RSOYDt4T1cUTdK1PDd93/VVr8B8=", CALL, URL.replace(".com", ".com:1234")),
        twilio("kvajT1Ptam85bY51eRf/AJRuM3w=", CALL),  # signed with :443
        twilio("IK+Dwps556ElfBT0I3Rgjkr1wJU=", b"Sid=CA123&SidAccount=AC123&Digits=5678&Digits=1234&Digits=1234"),
        twilio("a9nBmqA0ju/hNViExpshrM61xv4=", b'{"property": "value", "boolean": true}', HASHED),
        # RFC 2202, test case 2
        (
            PlainHmac(header="X-Mac", hash="sha1"),
            "Jefe",
            {"x-mac": "effcdf6ae5eb2fa2d27416d5f184df9c259a7c79"},
            b"what do ya want for nothing?",
            0,
            URL,
        ),
    ],
)
def test_a_published_example_passes_and_a_change_to_it_does_not(way, secret, headers, body, now, url):
    headers = {name.encode(): value.encode() for name, value in headers.items()}
    verify(way, secret, Delivery(headers, [body], now, [url]))
    for other_secret, other_body in ((secret, body + b"1"), (secret[:-1] + "A", body)):
        with pytest.raises(Refused, match="does not match"):
            verify(way, other_secret, Delivery(headers, [other_body], now, [url]))
