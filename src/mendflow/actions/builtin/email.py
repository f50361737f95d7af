"""Sends an email through an SMTP server."""

import email.policy
from email.errors import HeaderParseError
from email.headerregistry import Address
from email.message import EmailMessage
from email.utils import formatdate
from mimetypes import guess_extension
from typing import Annotated

from msgspec import field

from mendflow.actions.failures import unfit
from mendflow.actions.parameters import Fields, about, as_text
from mendflow.actions.toolkit import Toolkit
from mendflow.actions.uploads import File
from mendflow.base.context import Context
from mendflow.base.values import Json

Addresses = str | list[str] | None

_LONGEST_HEADER = 900
_LONGEST_ADDRESSES = 20_000


class Parameters(Fields):
    to: Annotated[str | list[str], about("The recipients. An entry of a list is exactly one address.")]
    subject: Annotated[Json, about("The subject; line breaks become spaces.")] = ""
    text: Annotated[Json, about("The body as plain text.")] = None
    html: Annotated[str | None, about("The body as HTML.")] = None
    attachments: Annotated[list[File] | File | None, about("Files, each {base64, filename, content_type}.")] = None
    cc: Annotated[Addresses, about("Recipients of a copy.")] = None
    bcc: Annotated[Addresses, about("Recipients whom the others don't see.")] = None
    reply_to: Annotated[Addresses, about("Where answers go.")] = None
    sender: Annotated[str | None, about("The sender. Default: the secret SMTP_FROM.")] = field(
        name="from", default=None
    )
    url: Annotated[str | None, about("smtp://user:password@host:port or smtps://…. Default: the secret SMTP_URL.")] = (
        None
    )


async def execute(params: Parameters, context: Context, toolkit: Toolkit) -> Json:
    from mendflow.actions import smtp

    vault = toolkit.services.vault
    url, sender = params.url or vault.get("SMTP_URL"), params.sender or vault.get("SMTP_FROM")
    if not url:
        raise unfit("email needs a server: give `url`, or set the secret SMTP_URL")
    if not sender:
        raise unfit("email needs a sender: give `from`, or set the secret SMTP_FROM")
    [author] = _addresses("from", [sender])
    to, cc, bcc = _addresses("to", params.to), _addresses("cc", params.cc), _addresses("bcc", params.bcc)
    recipients = list(dict.fromkeys(address.addr_spec for address in (*to, *cc, *bcc)))
    if not recipients:
        raise unfit("email needs a recipient")
    shown = {"From": [author], "To": to, "Cc": cc, "Reply-To": _addresses("reply_to", params.reply_to)}
    message = _message(params, shown)
    # The same on every attempt, so that a mailbox can tell a repeat.
    message["Message-ID"] = message_id = f"<{context.idempotency_key}@{author.domain}>"
    reply = await smtp.deliver(url.strip(), author.addr_spec, recipients, message, context, toolkit)
    return {"message_id": message_id, "accepted": recipients, "reply": reply}


def _message(params: Parameters, shown: dict[str, list[Address]]) -> EmailMessage:
    message = EmailMessage(email.policy.SMTP.clone(cte_type="7bit"))
    for header, addresses in shown.items():
        if addresses:
            message[header] = addresses
    message["Subject"] = _one_line(as_text(params.subject))
    message["Date"] = formatdate(usegmt=True)
    message["Auto-Submitted"] = "auto-generated"
    if params.text is None and params.html is not None:
        message.set_content(params.html, subtype="html")
    else:
        message.set_content("" if params.text is None else as_text(params.text))
        if params.html is not None:
            message.add_alternative(params.html, subtype="html")
    files = [params.attachments] if isinstance(params.attachments, File) else params.attachments or ()
    for index, file in enumerate(files):
        _attach(message, file, index)
    return message


def _attach(message: EmailMessage, file: File, index: int) -> None:
    data, media = file.read(f"attachments[{index}]")
    if media.lower().startswith(("message/", "multipart/")):  # MIME does not allow these in base64
        media = "application/octet-stream"
    header = email.policy.SMTP.header_factory("Content-Type", _one_line(media))
    name = _one_line(file.filename or "") or f"attachment-{index + 1}{guess_extension(header.content_type) or ''}"
    message.add_attachment(data, header.maintype, header.subtype, filename=name, params=header.params)


def _one_line(text: str) -> str:
    # Python decodes what looks like an encoded word, which could bring a line break back in.
    text = " ".join(text.split())[:_LONGEST_HEADER].replace("=?", "=\u200b?")
    return "".join(character for character in text if character >= " ")


def _addresses(name: str, given: Addresses) -> list[Address]:
    if isinstance(given, str):
        return _parsed(name, given) if given.strip() else []
    entries = [_parsed(name, entry) for entry in given or ()]
    if any(len(entry) > 1 for entry in entries):
        raise unfit(f"an entry of `{name}` holds more than one address")
    return [entry[0] for entry in entries]


def _parsed(name: str, text: str) -> list[Address]:
    text = text.strip()
    refusal = unfit(f"`{name}` is not an email address: {text[:200]!r}")
    if len(text) > _LONGEST_ADDRESSES or len(text.splitlines()) != 1:
        raise refusal
    try:
        header = email.policy.SMTP.header_factory("To", text)
        addresses = [
            Address(each.display_name, each.username, each.domain.encode("idna").decode()) for each in header.addresses
        ]
    except (HeaderParseError, ValueError, LookupError, AttributeError, TypeError, RecursionError):
        raise refusal from None
    invalid = any(isinstance(defect, email.errors.InvalidHeaderDefect) for defect in header.defects)
    if invalid or not addresses or not all(each.username and each.domain for each in addresses):
        raise refusal
    return addresses
