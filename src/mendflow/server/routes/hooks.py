"""Webhook triggers. The route is public; each hook says how its sender proves who it is."""

import hashlib
import hmac
import uuid
from functools import partial

from msgspec import Raw
from starlette.responses import Response

from mendflow.api import views
from mendflow.base import bulky
from mendflow.base.errors import Failed, Refused
from mendflow.base.values import Json, encode, encode_in_parts, iso
from mendflow.definition.tree import WebhookTrigger, Workflow
from mendflow.secrets.credentials import is_credential_header
from mendflow.server import bodies, forms, problems, signatures
from mendflow.server.call import HttpCall, parse_json
from mendflow.server.logs import log
from mendflow.server.routing import JSON, Router
from mendflow.server.served import Served

router = Router("webhooks")

_LONGEST_KEY = 500
# The server's own to set: how the reply is framed, and that a page in it cannot act as the console.
_NOT_THE_WORKFLOWS = ("content-length", "transfer-encoding", "connection", "content-security-policy")


@router.post(
    "/hooks/{project}/{path:path}",
    role="public",
    replies={202: (JSON, views.Accepted), 200: (JSON, Json)},
    any_query=True,
    any_method=True,
)
async def deliver_webhook(call: HttpCall, project: str, path: str) -> Response | views.Accepted:
    """Deliver a webhook.

    The body is JSON, a form, text or a file. The answer is 202 once the run is stored; for a hook with `wait`, the
    run's output, or what its `respond` step says. A hook takes other methods if its `methods` has them.
    """
    served = call.server.projects.find(project)
    if served is None or (found := served.hooks.get(path.removesuffix("/"))) is None:
        raise Refused("There is no such webhook, or its workflow is not enabled", code="NOT_FOUND")
    workflow, hook = found
    if (method := call.scope["method"]) not in hook.methods:
        allowed = ", ".join(hook.methods)
        refusal = Refused(f"This webhook takes {allowed}, not {method}; see its `methods`", code="METHOD_NOT_ALLOWED")
        return problems.response(refusal, {"allow": allowed})
    if (body := await _proven_body(call, served, hook)) is None:
        return Response()
    input = await bulky.aside(bodies.compact, body, call.header("content-type") or "")
    del body
    if hook.signing == "slack" and isinstance(input, dict) and input.get("type") == "url_verification":
        return Response(encode({"challenge": input.get("challenge")}), media_type=JSON)
    request = {"method": method, "headers": _headers(call, hook), "query": _query(call)}
    key = (
        await bulky.aside(_key, input, workflow, hook, request, served) if hook.key else call.header("idempotency-key")
    )
    start = partial(served.engine.omitting_over(0).start, input=input, key=key, request=request)
    run = await served.start_at(workflow, hook.address, start)
    del input, start  # a waiting request must not hold it
    if hook.wait:
        return await call.while_connected(_answer(served, run.id))
    if hook.signing == "slack":  # it takes only 200 for a command, and shows any body to the user
        return Response()
    if hook.signing == "twilio":  # it reports an error unless the answer is TwiML
        return Response("<Response/>", media_type="text/xml")
    call.status = 202
    return views.Accepted(run.id, run.workflow, run.status)


async def _proven_body(call: HttpCall, served: Served, hook: WebhookTrigger) -> bytes | None:
    """Checks the sender, and reads the body. Gives None for Slack's unsigned check of the certificate."""
    secret = served.vault.get(hook.secret) if hook.secret else None
    if hook.secret and not secret:
        log.error("The webhook %s needs the secret %s", hook.path, hook.secret, extra={"project": served.name})
        raise Refused("This webhook is not set up yet; the server's log says why", code="UNAVAILABLE")
    if hook.auth == "bearer":
        token = call.bearer or b""
        if not secret and (caller := await call.server.access.of_token(token)):
            caller.require("operator")
        elif not secret or not hmac.compare_digest(token, secret.encode()):
            raise Refused("This webhook needs its token, as `Authorization: Bearer TOKEN`", code="UNAUTHENTICATED")
    if hook.auth == "token":
        assert hook.header and secret
        if not hmac.compare_digest(call.headers.get(hook.header.lower().encode(), b""), secret.encode()):
            raise Refused(f"This webhook needs its token in the header {hook.header}", code="UNAUTHENTICATED")
    sent = await call.read(served.payload_limit)
    body = bodies.decompressed(sent, call.header("content-encoding") or "", served.payload_limit)
    if hook.signing == "slack" and b"ssl_check=1" in body[:200].split(b"&"):
        return None
    if hook.signing:
        assert secret
        urls = _urls(call, served) if hook.signing == "twilio" else ()
        delivery = signatures.Delivery(
            call.headers, (sent,) if body is sent else (sent, body), served.engine.hosting.now(), urls
        )
        signatures.verify(hook.signing, secret, delivery)
    return body


def _urls(call: HttpCall, served: Served) -> list[str]:
    """The URLs that the sender may have signed. Without `public_url`, a proxy may have hidden the scheme."""
    public, host = served.settings.public_url, call.header("host")
    path, query = call.scope["raw_path"].removeprefix(call.prefix.encode()), call.scope["query_string"]
    target = (path + b"?" + query if query else path).decode(errors="replace")
    bases = [public] if public else [f"{scheme}://{host}{call.prefix}" for scheme in ("https", "http")]
    return [base + target for base in bases]


def _headers(call: HttpCall, hook: WebhookTrigger) -> dict[str, str]:
    headers: dict[str, str] = {}
    for raw_name, raw_value in call.scope["headers"]:
        name, value = raw_name.decode(), raw_value.decode(errors="replace")
        if not (is_credential_header(name) or name in signatures.HEADERS or name == (hook.header or "").lower()):
            headers[name] = f"{headers[name]}, {value}" if name in headers else value
    return headers


def _query(call: HttpCall) -> dict[str, Json]:
    query = call.scope["query_string"]
    return forms.gathered(forms.pairs(query, errors="replace")) if query else {}


def _key(input: Json, workflow: Workflow, hook: WebhookTrigger, request: Json, served: Served) -> str:
    assert hook.key is not None
    if type(input) is Raw and not hook.key.names.isdisjoint(workflow.input_names):
        input = parse_json(bytes(input))
    names = dict.fromkeys(workflow.input_names, input) | {"request": request, "vars": workflow.vars}
    try:
        value = hook.key.render(
            names | {"now": lambda: iso(served.engine.hosting.now()), "uuid": lambda: str(uuid.uuid4())}
        )
    except Failed as error:
        reason = served.vault.mask_text(error.failure.message)
        raise Refused(f"This delivery has no key: {reason}", code="INVALID_INPUT") from None
    if value is None or value == "":  # all such deliveries would count as one
        raise Refused(f"This delivery has no key: {hook.key.source} gives nothing", code="INVALID_INPUT")
    key = value if isinstance(value, str) else encode(value).decode()
    in_clear = len(key) <= _LONGEST_KEY and key.isprintable() and served.vault.mask_text(key) == key
    return key if in_clear else hashlib.sha256(key.encode()).hexdigest()


async def _answer(served: Served, id: str) -> Response:
    if (said := await served.engine.operations.response(id)) is not None:
        return _response(said)
    run = await served.engine.without_input().wait(id, last_steps=0)
    if run.status not in ("completed", "warning"):
        raise Refused(f"Run {id} did not complete", code="RUN_FAILED")
    return Response(await bulky.aside(encode_in_parts, run.output), media_type=JSON)


def _response(said: views.Response) -> Response:
    is_text = isinstance(said.body, str)
    body = said.body.encode() if is_text else b"" if said.body is None else encode(said.body)
    body = b"" if said.status in (204, 205, 304) else body
    own = {name.lower(): value for name, value in said.headers.items() if name.lower() not in _NOT_THE_WORKFLOWS}
    media_type = None if not body or "content-type" in own else "text/plain" if is_text else JSON
    response = Response(body, said.status, media_type=media_type)
    response.raw_headers += [(name.encode(), value.encode()) for name, value in own.items()]
    return response
