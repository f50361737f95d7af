"""The actions of ByteChef's components that Mendflow has an action for."""

from collections.abc import Callable
from dataclasses import dataclass

from mendflow.base.values import Json
from mendflow.importers import escaping, json_text
from mendflow.importers.bytechef import file_entries, formulas
from mendflow.importers.code import Code, Unconvertible, code, text_of
from mendflow.importers.draft import Draft, Reader, Step, Unparsed, accepted, filled, message, reader, seconds
from mendflow.importers.source import Source


@dataclass(slots=True)
class Component:
    draft: Draft
    task: Source
    parameters: Source
    operation: str
    output: Code
    read: Reader | None = None  # if the task's output is not the step's

    def value(self, *keys: str, default: Json = None) -> Json:
        return formulas.convert(self.parameters.get(*keys, default=default), self.draft)

    def token(self, name: str, service: str) -> str:
        self.task.get("connections")
        return self.draft.credentials.outside(name, f"the bot token of the {service} connection")


def _set(it: Component) -> Step:
    it.parameters.get("type")
    value = it.parameters.value.get("value") if it.parameters.get("value") is None else it.value("value")
    it.read = reader(it.output.of_kind(None if isinstance(value, dict | list) else _kind(value)))
    return {"set": value}


def _kind(value: Json) -> str | None:
    return value.kind if isinstance(value, Code) else "text" if isinstance(value, str) else code(value).kind


def _http(it: Component) -> Step:
    given = it.parameters
    headers = it.value("headers", default={})
    if isinstance(headers, dict):
        headers = {name: _header(value) for name, value in headers.items()}
    content, media = _content(it, given.child("body"), headers)
    if media and isinstance(headers, dict) and "content-type" not in map(str.lower, headers):
        headers["Content-Type"] = media
    if (reply := given.text("responseType", "responseFormat").upper()) == "XML" or given.get("proxy"):
        raise Unconvertible("`http` has no proxy parameter, and does not parse XML")
    body = it.output.at("body").as_text() if reply == "TEXT" else it.output.at("body")
    if reply == "TEXT":
        it.draft.replies[body.text] = Unparsed(it.draft.source, it.output.text, {}, reads=1)
    full = reader(it.output, {"statusCode": it.output.at("status"), "body": body})
    it.read = full if given.flag("fullResponse") else reader(body)
    if reply == "BINARY":
        content["charset"] = "binary"
        named = body.pipe("combine", {"filename": name}) if (name := it.value("filename")) else body
        entry = it.read = file_entries.reader(named, it.draft, has_type=True)
        if given.flag("fullResponse"):
            it.read = lambda keys: entry(keys[1:]) if keys and keys[0] == "body" else full(keys)
    given.get("responseContentType", "timeout")
    if given.flag("allowUnauthorizedCerts"):
        raise Unconvertible("`http` always verifies the server's certificate")
    follows = given.flag("followRedirect") | given.flag("followAllRedirects")
    if it.task.get("connections"):
        it.draft.stand_in(
            "auth", {}, "its connection is not in the file; give the next step `auth`, and remove this one"
        )
    parameters = {
        "method": None if it.operation == "get" else it.operation.upper(),
        "url": escaping.url(_needed(it, "uri"), it.draft),
        "query": it.value("queryParameters"),
        "headers": headers,
        "accept": accepted(redirects=not follows, errors=given.flag("ignoreResponseCode")),
    }
    return {"action": "http", "with": filled(parameters) | content, "timeout": "none"}  # ByteChef's is for connecting


def _header(value: Json) -> Json:
    if not isinstance(value, list):
        return value
    return value[0] if len(value) == 1 else code(value).pipe("join", ", ")


def _content(it: Component, body: Source, headers: Json) -> tuple[dict[str, Json], Json]:
    kind, content = body.text("bodyContentType").upper(), formulas.convert(body.get("bodyContent"), it.draft)
    if not kind:
        return {}, None
    if kind in ("JSON", "FORM_URL_ENCODED"):
        return {"json" if kind == "JSON" else "form": {} if content is None else content}, None
    if kind in ("FORM_DATA", "BINARY"):
        file_entries.refuse_stored(content)
        if kind == "BINARY":
            return {"body": content}, body.get("bodyContentMimeType")
        return {"multipart": {} if content is None else content}, None
    if kind != "RAW":
        raise Unconvertible(f"a body of the type {kind} is not converted; write it under `body`")
    if json_text.is_json(media := body.get("bodyContentMimeType"), headers):
        content = json_text.rewritten(content, it.draft)
    return {"body": content.as_text() if isinstance(content, Code) else content}, media


def _write_file(it: Component) -> Step:
    it.read = file_entries.reader(it.output, it.draft, has_type=False)
    data = code(_needed(it, "content")).pipe("b64encode")
    return {"set": {"base64": data, "filename": it.value("filename", default="file.txt")}}


def _read_file(it: Component) -> Step:
    file_entries.refuse_stored(file := _needed(it, "fileEntry"))
    it.read = reader(it.output.of_kind("text"))
    return {"set": code(file).at("base64").pipe("b64decode")}


def _needed(it: Component, *keys: str) -> Json:
    if (value := it.value(*keys)) in (None, []):
        raise Unconvertible(f"its `{keys[0]}` is not filled in")
    return value


def _log(it: Component) -> Step:
    level = {"warn": "warning", "info": None}.get(it.operation, it.operation)
    return {"action": "log", "with": {"message": it.value("text", default="")} | filled({"level": level})}


def _wait(it: Component) -> Step:
    units = {"SECONDS": "s", "MINUTES": "m", "HOURS": "h", "DAYS": "d"}
    if (unit := it.parameters.text("unit") or "MINUTES") not in units:
        raise Unconvertible("its unit is computed")
    return {"sleep": seconds(it.value("amount", default=1), units[unit])}


def _email(it: Component) -> Step:
    it.parameters.get("port"), it.task.get("connections")
    url = it.draft.credentials.outside("SMTP_URL", "the mail connection, as smtp://user:password@host:port")
    names = {"from": "from", "cc": "cc", "bcc": "bcc", "reply_to": "replyTo", "subject": "subject", "html": "content"}
    fields = {name: it.value(key) for name, key in names.items()} | {"attachments": it.value("attachments")}
    file_entries.refuse_stored(fields["attachments"])
    fields["html"] = escaping.html(fields["html"], it.draft)
    return message("email", {"url": url, "to": _needed(it, "to"), **fields})


def _slack(it: Component) -> Step:
    if it.parameters.get("post_at"):
        raise Unconvertible("`slack` cannot schedule a message")
    fields = {"channel": _needed(it, "channel"), "text": escaping.markup(it.value("text"), it.draft)}
    return message("slack", {"token": it.token("SLACK_TOKEN", "Slack"), **fields})


def _telegram(it: Component) -> Step:
    fields = {"chat_id": _needed(it, "chat_id"), "text": _needed(it, "text")}
    return message("telegram", {"token": it.token("TELEGRAM_TOKEN", "Telegram"), **fields})


def _storage(it: Component) -> Step:
    it.parameters.get("type")
    scope, key = it.parameters.text("scope"), _needed(it, "key")
    if scope == "CURRENT_EXECUTION":
        key = text_of((it.draft.execution(), " ", code(key)))
    it.draft.differs("the data storage starts empty, as a table of the `datastore`")
    table = "storage" if scope in ("PRINCIPAL", "ACCOUNT") else f"{it.draft.workflow} storage"
    action = {"getValue": "get", "setValue": "upsert", "deleteValue": "delete"}[it.operation]
    step: Step = {"action": "datastore", "with": {"action": action, "table": table, "key": key}}
    if action == "upsert":
        step["with"]["data"] = it.value("value")
    elif action == "get":
        it.read = reader(it.output.at("data").pipe("default", it.value("defaultValue")))
    return step


def _respond(it: Component) -> Step:
    if (kind := it.parameters.text("responseType")) in ("BINARY", "REDIRECT"):
        raise Unconvertible(f"`respond` has no response type {kind}")
    status = code(it.value("statusCode", default=200)).as_number()
    parameters = {"status": status, "headers": it.value("headers"), "body": it.value("body")}
    return {"action": "respond", "with": filled(parameters)}


def _response(it: Component) -> Step:
    it.parameters.get("outputSchema")
    return {"set": it.value("response")}


RESPONSE = "workflow/responseToWorkflowCall"
CONVERTERS: dict[str, Callable[[Component], Step]] = {
    "var/set": _set,
    **{f"httpClient/{method}": _http for method in ("get", "post", "put", "patch", "delete", "head")},
    **{f"logger/{level}": _log for level in ("debug", "info", "warn", "error")},
    **{f"dataStorage/{verb}Value": _storage for verb in ("get", "set", "delete")},
    "wait/afterTimeInterval": _wait,
    "delay/sleep": lambda it: {"sleep": seconds(it.value("millis", default=1), "ms")},
    "fileStorage/write": _write_file,
    "fileStorage/read": _read_file,
    "email/send": _email,
    "slack/sendChannelMessage": _slack,
    "slack/sendDirectMessage": _slack,
    "slack/sendMessage": _slack,
    "telegram/sendMessage": _telegram,
    "webhook/responseToWebhookRequest": _respond,
    "randomHelper/randomUuid": lambda it: {"set": Code("uuid()")},
    RESPONSE: _response,
}
