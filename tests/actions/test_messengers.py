import asyncio
import ssl
import subprocess

import pytest
from aiosmtpd.smtp import SMTP, AuthResult
from support.mail import Mailbox

from mendflow.actions import smtp
from mendflow.base.files import to_file
from mendflow.base.values import decode, encode


async def test_slack_posts_through_a_webhook(project, service):
    webhook = service.on("/services/canary", {"body": b"ok"}, {"status": 404, "body": b"no_service"})
    assert await project.start("slack", {"webhook": webhook, "text": "x" * 39_997 + "&amp;"}) == {"ok": True}
    assert decode(service.requests[0].body) == {"text": "x" * 39_997 + "…"}
    failure = await project.failure("slack", {"webhook": webhook, "text": "hi"})
    assert "no_service" in failure.message and b"canary" not in encode(failure)


@pytest.mark.parametrize(
    ("code", "type", "retryable"),
    [
        ("channel_not_found", "DataError", False),
        ("invalid_auth", "InvalidAccessTokenError", False),
        ("ratelimited", "RateLimitError", True),
        ("internal_error", "ServiceError", True),
    ],
)
async def test_slack_reports_errors_inside_a_200(project, service, code, type, retryable):
    service.on("/chat.postMessage", {"data": {"ok": True, "ts": "1.2"}}, {"data": {"ok": False, "error": code}})
    params = {"api_url": service.url, "token": "xoxb-1", "channel": "#ops", "text": "hi"}
    assert (await project.start("slack", params))["ts"] == "1.2"
    [request] = service.requests
    assert request.headers["Authorization"] == "Bearer xoxb-1"
    assert decode(request.body) == {"channel": "#ops", "text": "hi"}
    failure = await project.failure("slack", params)
    assert (failure.type, failure.retryable) == (type, retryable) and code in failure.message


@pytest.fixture
def bot(service):
    def bot(*replies, **params):
        service.on("/bot1:canary/sendMessage", *replies)
        return {"api_url": service.url, "token": "1:canary", "chat_id": -5, "text": "hi"} | params

    return bot


def refusal(status, description, **more):
    return {"status": status, "data": {"ok": False, "error_code": status, "description": description} | more}


SENT = {"data": {"ok": True, "result": {"message_id": 1}}}


@pytest.mark.parametrize(("status", "unknown"), [(500, True), (503, False), (524, True)])
async def test_a_messenger_may_have_posted_before_a_5xx(project, service, bot, status, unknown):
    slack = await project.failure("slack", {"webhook": service.on("/", {"status": status}), "text": "hi"})
    telegram = await project.failure("telegram", bot(refusal(status, "down")))
    assert (slack.outcome_unknown, telegram.outcome_unknown) == (unknown, unknown)


async def test_telegram_obeys_retry_after_and_hides_its_token(project, bot):
    failure = await project.failure("telegram", bot(refusal(429, "slow down, 1:canary", parameters={"retry_after": 9})))
    assert (failure.type, failure.retry_after) == ("RateLimitError", 9) and b"canary" not in encode(failure)


async def test_telegram_counts_its_limit_in_utf16(project, service, bot):
    assert await project.start("telegram", bot(SENT, text="🚨" * 3000, parse_mode=None)) == SENT["data"]
    assert decode(service.requests[0].body) == {"chat_id": -5, "text": "🚨" * 2047 + "…"}


@pytest.mark.parametrize(
    ("mode", "text", "description"),
    [
        ("MarkdownV2", r"a\_b<", "Bad Request: can't parse entities: Character '.' is reserved"),
        ("HTML", "<b>a_b&lt;</b>", "Bad Request: message is too long"),
    ],
)
async def test_telegram_falls_back_on_plain_text(project, service, bot, mode, text, description):
    await project.start("telegram", bot(refusal(400, description), SENT, text=text, parse_mode=mode))
    sent = [decode(request.body) for request in service.requests]
    assert sent == [{"chat_id": -5, "text": text, "parse_mode": mode}, {"chat_id": -5, "text": "a_b<"}]


async def test_a_map_as_the_text_is_never_markup(project, service, bot):
    await project.start("slack", {"webhook": service.url, "text": ["<!channel>"]})
    await project.start("telegram", bot(SENT, text=["<b>"], parse_mode="HTML"))
    sent = [decode(request.body) for request in service.requests]
    assert sent == [{"text": '["&lt;!channel&gt;"]'}, {"chat_id": -5, "text": '["<b>"]'}]


@pytest.fixture
async def make_mailbox(project):
    servers = []

    async def make(login="", **options):
        mailbox = Mailbox()
        loop = asyncio.get_running_loop()
        servers.append(await loop.create_server(lambda: SMTP(mailbox, hostname="mail", **options), "127.0.0.1", 0))
        mailbox.url = f"smtp://{login}127.0.0.1:{servers[-1].sockets[0].getsockname()[1]}"
        project.vault.load({"SMTP_URL": mailbox.url, "SMTP_FROM": "Shop <shop@example.com>"})
        return mailbox

    yield make
    for server in servers:
        server.close()


async def test_an_email_keeps_data_out_of_its_headers(project, make_mailbox):
    mailbox = await make_mailbox()
    subject = "Grüße\r\nBcc: eve@example.com =?utf-8?q?=0AX:_y?="
    params = {"to": "Zoë <a@example.com>, b@example.com", "bcc": ["c@bücher.example"], "subject": subject}
    output = await project.start("email", params | {"text": "ü\n.\nend", "html": "<p>hi</p>"})
    [(recipients, message)] = mailbox.delivered
    assert recipients == output["accepted"] == ["a@example.com", "b@example.com", "c@xn--bcher-kva.example"]
    assert message["Subject"].startswith("Grüße Bcc:") and "Bcc" not in message and "X" not in message
    assert message["To"] == "Zoë <a@example.com>, b@example.com" and message["Message-ID"] == output["message_id"]
    assert message.get_body(["plain"]).get_content().splitlines() == ["ü", ".", "end"]


@pytest.mark.parametrize(
    "to", ["a@example.com\nBcc: b@example.com", "nobody", "a@", "a@x.test b@x.test", ["a@x.test, b@x.test"], [], '"']
)
async def test_a_bad_address_sends_nothing(project, make_mailbox, to):
    mailbox = await make_mailbox()
    assert (await project.failure("email", {"to": to})).type == "DataError" and not mailbox.delivered


@pytest.mark.parametrize(
    ("verdict", "expected"),
    [
        ("451 later", ("ServiceError", True, False)),
        ("554 spam", ("DataError", False, False)),
        ("garbage", ("ConnectionError", True, True)),
        (None, ("ConnectionError", True, True)),
    ],
)
async def test_the_mail_servers_verdict_decides_about_retrying(project, make_mailbox, verdict, expected):
    (await make_mailbox()).verdict = verdict
    failure = await project.failure("email", {"to": "a@example.com"})
    assert (failure.type, failure.retryable, failure.outcome_unknown) == expected


async def test_a_retry_writes_only_to_those_who_were_refused(project, make_mailbox):
    mailbox, params = await make_mailbox(), {"to": ["a@example.com", "b@example.com"]}
    mailbox.refusals["b@example.com"] = "450 full"
    assert (await project.failure("email", params)).retryable
    mailbox.refusals.clear()
    await project.start("email", params, last_heartbeat=await project.heartbeats.get())
    assert [recipients for recipients, _ in mailbox.delivered] == [["a@example.com"], ["b@example.com"]]


async def test_an_unnamed_private_mail_server_is_refused(project, make_mailbox):
    mailbox = await make_mailbox()
    params = {"to": "a@example.com", "url": mailbox.url.replace("127.0.0.1", "localhost")}
    assert "hosts" in (await project.failure("email", params)).message and not mailbox.delivered


async def test_attachments_arrive_as_they_were(project, make_mailbox):
    mailbox, data = await make_mailbox(), bytes(range(256)) + b"\r\n.\r\n\n"
    files = [
        to_file(data, 'Prüfung "1"\r\nX: y.pdf'),
        to_file(data, "rows.csv", "text/csv; charset=iso-8859-1"),
        to_file(data, "letter.eml"),
        to_file(data, content_type="image/png"),
    ]
    await project.start("email", {"to": "a@example.com", "text": "hi", "html": "<p>hi</p>", "attachments": files})
    await project.start("email", {"to": "a@example.com", "html": "<p>hi</p>", "attachments": files[1]})
    (_, several), (_, one) = mailbox.delivered
    assert [(part.get_filename(), part.get_content_type()) for part in several.iter_attachments()] == [
        ('Prüfung "1" X: y.pdf', "application/pdf"),
        ("rows.csv", "text/csv"),
        ("letter.eml", "application/octet-stream"),
        ("attachment-4.png", "image/png"),
    ]
    assert {part.get_payload(decode=True) for part in several.iter_attachments()} == {data}
    assert [several.get_body([kind]).get_content().strip() for kind in ("plain", "html")] == ["hi", "<p>hi</p>"]
    assert [part.get_content() for part in one.iter_attachments()] == [data.decode("latin-1")]


@pytest.mark.parametrize(
    "file", ["report.pdf", {"base64": "a"}, {"base64": "", "name": "a"}, {"base64": "", "content_type": "a/b\nX: y"}]
)
async def test_a_bad_attachment_sends_nothing(project, make_mailbox, file):
    mailbox = await make_mailbox()
    failure = await project.failure("email", {"to": "a@example.com", "attachments": [file]})
    assert (failure.type, mailbox.delivered) == ("DataError", []) and "attachments[0]" in failure.message


@pytest.fixture
def self_signed(tmp_path):
    pem = tmp_path / "server.pem"
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=mail -addext"
    subprocess.run([*command.split(), "subjectAltName=IP:127.0.0.1", "-keyout", pem, "-out", pem], check=True)
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(pem)
    return tls, pem


async def test_a_server_on_loopback_may_sign_its_own_certificate(project, make_mailbox, self_signed):
    mailbox = await make_mailbox(tls_context=self_signed[0], require_starttls=True)
    await project.start("email", {"to": "a@example.com"})
    assert len(mailbox.delivered) == 1


async def test_a_login_elsewhere_goes_over_verified_tls(project, make_mailbox, self_signed, monkeypatch):
    tls, pem = self_signed
    monkeypatch.setattr(smtp, "_is_loopback", lambda connection: False)
    await make_mailbox("ada:p%40ss@")
    assert "offers no TLS" in (await project.failure("email", {"to": "a@example.com"})).message

    def authenticator(server, session, envelope, mechanism, login):
        return AuthResult(success=login.password == b"p@ss", handled=False)

    mailbox = await make_mailbox("ada:p%40ss@", tls_context=tls, auth_required=True, authenticator=authenticator)
    params = {"to": "a@example.com"}
    assert "certificate is not trusted: self" in (await project.failure("email", params)).message
    monkeypatch.setenv("SSL_CERT_FILE", str(pem))
    wrong = params | {"url": mailbox.url.replace("p%40ss", "wrong")}
    assert (await project.failure("email", wrong)).type == "InvalidAccessTokenError"
    await project.start("email", params)
    assert len(mailbox.delivered) == 1
