"""Hands a message to an SMTP server: 4xx replies are worth another try, and 5xx replies are not."""

import asyncio
import socket
import ssl
from contextlib import suppress
from email.message import EmailMessage
from email.policy import SMTPUTF8
from ipaddress import ip_address
from urllib.parse import unquote, urlsplit

from aiosmtplib import SMTP, SMTPConnectError, SMTPException, SMTPRecipientRefused, SMTPResponseException

from mendflow.actions.failures import failed, unfit, without
from mendflow.actions.origins import Origin, public_address
from mendflow.actions.threads import in_thread
from mendflow.actions.toolkit import Toolkit
from mendflow.base.context import Context
from mendflow.base.errors import Failed
from mendflow.base.values import Json

_CONNECT_SECONDS = 30
_REPLY_SECONDS = 300  # what RFC 5321 asks a client to wait
_UNAUTHORISED = (530, 534, 535, 538)


async def deliver(
    url: str, sender: str, recipients: list[str], message: EmailMessage, context: Context, toolkit: Toolkit
) -> str:
    """The server's reply. A recipient who is refused fails the step, but does not hold up the others."""
    try:
        origin, parts = Origin.of(url), urlsplit(url)
    except ValueError:
        origin = None
    if origin is None or origin.scheme not in ("smtp", "smtps"):
        raise unfit("the mail server's url must be smtp://user:password@host:port or smtps://…, percent-encoded")
    username, password = unquote(parts.username or ""), unquote(parts.password or "")
    host = origin.host.strip("[]")
    address = host if toolkit.names(origin, context) else await public_address(origin)
    client = SMTP(hostname=host, port=None, use_tls=origin.scheme == "smtps", timeout=_REPLY_SECONDS)
    try:
        try:
            connection = await in_thread(socket.create_connection, (address, origin.port), _CONNECT_SECONDS)
            local = _is_loopback(connection)
            # Nobody can come between us and loopback, where a stock Postfix has a certificate that it signed itself.
            await client.connect(sock=connection, validate_certs=not local)
            if username:
                if not local and client.get_transport_info("sslcontext") is None:
                    raise failed("ConnectionError", "the mail server offers no TLS, so the password was not sent")
                await client.login(username, password)
            return await _send(client, sender, recipients, message, context)
        except (SMTPException, OSError) as error:
            raise _failure(error) from None
    except Failed as error:
        raise without([password], error) from None
    finally:
        client.close()


def _is_loopback(connection: socket.socket) -> bool:
    return ip_address(connection.getpeername()[0]).is_loopback


async def _send(client: SMTP, sender: str, recipients: list[str], message: EmailMessage, context: Context) -> str:
    # The heartbeat tells the next attempt who has the message already.
    served = context.last_heartbeat.get("accepted", []) if isinstance(context.last_heartbeat, dict) else []
    owed = [recipient for recipient in recipients if recipient not in served]
    international = not f"{sender}{recipients}{message['Reply-To']}".isascii()
    encoding = "utf-8" if international else "ascii"
    await client.mail(sender, options=["SMTPUTF8"] if international else [], encoding=encoding)
    refused: dict[str, SMTPRecipientRefused] = {}
    for recipient in owed:
        try:
            await client.rcpt(recipient, encoding=encoding)
        except SMTPRecipientRefused as refusal:
            refused[recipient] = refusal
    reply, accepted = "", [recipient for recipient in recipients if recipient not in refused]
    if len(refused) < len(owed):
        try:
            response = await client.data(message.as_bytes(policy=SMTPUTF8 if international else None))
        except (SMTPException, OSError) as error:
            raise _failure(error, sent=True) from None
        reply = f"{response.code} {response.message}"
    if refused:
        context.heartbeat({"accepted": accepted})
        mildest = min(refused.values(), key=lambda refusal: refusal.code)
        replies = {recipient: f"{each.code} {each.message}" for recipient, each in refused.items()}
        raise _refusal(mildest, f"refused {', '.join(refused)}", {"accepted": accepted, "refused": replies})
    with suppress(SMTPException, OSError):
        async with asyncio.timeout(2):
            await client.quit()
    return reply.encode(errors="replace").decode()


def _failure(error: Exception, *, sent: bool = False) -> Failed:
    for cause in (error, error.__cause__):
        if isinstance(cause, ssl.SSLCertVerificationError):
            why = f"the mail server's certificate is not trusted: {cause.verify_message}"
            return failed("ConnectionError", f"{why} (SSL_CERT_FILE names the authorities to trust)", retryable=True)
    # What is no SMTP reply at all has a negative code, and says nothing about the message.
    if isinstance(error, SMTPResponseException) and (error.code > 0 or not sent):
        return _refusal(error, "answered", {})
    if sent or isinstance(error, OSError | SMTPConnectError):
        what = "the message was sent, but the mail server did not confirm it" if sent else "no mail server answered"
        return failed("ConnectionError", f"{what}: {error}", retryable=True, outcome_unknown=sent)
    return unfit(f"the mail server cannot take this message: {error}")


def _refusal(error: SMTPResponseException, verb: str, details: dict[str, Json]) -> Failed:
    temporary = error.code < 500
    lasting = "InvalidAccessTokenError" if error.code in _UNAUTHORISED else "DataError"
    return failed(
        ("ConnectionError" if error.code == 421 else "ServiceError") if temporary else lasting,
        f"the mail server {verb}: {error.code} {error.message}",
        retryable=temporary,
        details={"code": error.code} | details,
    )
