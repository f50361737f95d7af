"""A workflow's webhooks as a sender needs them: the address, and a command that tries it."""

import re
import shlex
from urllib.parse import quote

from mendflow.api import views
from mendflow.base.values import encode
from mendflow.definition import tree
from mendflow.server import signatures
from mendflow.server.served import Served
from mendflow.testing.assumptions import Assumptions


class Webhook(views.View):
    url: str
    curl: str | None  # for a POSIX shell; null if only the sender can sign a delivery
    needs: str | None  # what the command, or a sender, must have


class Webhooks(views.View):
    items: list[Webhook]
    enabled: bool


def webhooks(served: Served, id: str, base: str) -> Webhooks:
    """Lists the webhooks of the version in use. `base` is the server's address, which `public_url` overrides."""
    workflow, project = served.catalog.known(id), served.catalog.project
    assert project is not None
    base = f"{(served.settings.public_url or base).rstrip('/')}/hooks/{quote(served.name, safe='')}"
    body = encode(served.vault.mask(Assumptions(project).input(workflow))).decode() if workflow.webhooks else ""
    return Webhooks(
        [_webhook(hook, f"{base}/{quote(hook.path)}", body) for hook in workflow.webhooks], workflow.enabled
    )


def _webhook(hook: tree.WebhookTrigger, url: str, body: str) -> Webhook:
    method = "POST" if "POST" in hook.methods else hook.methods[0]
    body = "" if method in ("GET", "HEAD") else body
    needs = f"Set SECRET to the secret {hook.secret}." if hook.secret else None
    value = '"$SECRET"' if hook.secret else '"$TOKEN"'
    match hook.auth, hook.signing and signatures.as_plain(hook.signing):
        case "none", _:
            proof = ""
        case "bearer", _:
            proof = shlex.quote("Authorization: Bearer ") + value
            needs = needs or "Set TOKEN to a token with the role operator."
        case "token", _:
            proof = shlex.quote(f"{hook.header}: ") + value
        case _, tree.PlainHmac() as way:
            digest = f"printf %s {shlex.quote(body)} | openssl dgst -{way.hash} -hmac {value}"
            digest += " -binary | openssl base64 -A" if way.encoding == "base64" else " -r | cut -d' ' -f1"
            prefix = re.sub(r"[\r\n]", "", way.prefix)
            proof = shlex.quote(f"{way.header}: {prefix}") + f'"$({digest})"'
        case _:
            return Webhook(url, None, f"The sender signs each delivery as {hook.signing} does, with {hook.secret}.")
    words = ["curl", "--head" if method == "HEAD" else f"-X {method}", shlex.quote(url)]
    words += [f"-H {proof}"] * bool(proof)
    words += [f"-H 'Content-Type: application/json' --data-raw {shlex.quote(body)}"] * bool(body)
    return Webhook(url, " ".join(words), needs)
