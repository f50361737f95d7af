"""The modules that Mendflow has a step for, apart from those that shape the flow."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from mendflow.base.values import Json
from mendflow.importers import escaping
from mendflow.importers.code import Code, Text, Unconvertible, code
from mendflow.importers.draft import Draft, Reader, Step, filled, message, reader, seconds
from mendflow.importers.json_text import as_json, is_json, rewritten
from mendflow.importers.make import functions, mappings
from mendflow.importers.source import Source, is_blank


@dataclass(slots=True)
class Module:
    draft: Draft
    source: Source
    id: str  # of its step
    settings: Source = field(init=False)
    mapper: Source = field(init=False)
    bundle: Callable[[Code], Reader] = reader  # reads Make's fields from the step's output, or from one item of it
    substitute: Callable[[dict[str, Json]], Json] = dict  # makes the step's output from a bundle
    gives_many: bool = False
    is_feeder: bool = False  # an aggregator collects its bundles
    following: list[Source] = field(default_factory=list)  # the rest of its flow
    position: str = "__IMTINDEX__"  # the field that numbers its bundles
    limit: Json = None  # of its bundles
    onward: list[Step] = field(default_factory=list)  # handlers for the directives that its error route raises

    def __post_init__(self) -> None:
        self.settings, self.mapper = self.source.child("parameters"), self.source.child("mapper")

    @property
    def name(self) -> str:
        return self.source.text("module")

    def value(self, *keys: str) -> Json:
        return mappings.convert(self.mapper.get(*keys), self.draft)

    def text(self, *keys: str) -> str | Text:
        return mappings.as_text(self.mapper.get(*keys, default=""), self.draft)

    def whole(self) -> Json:
        """All of its mapped fields."""
        self.mapper.rest()
        return mappings.convert(self.mapper.value, self.draft)

    def needed(self, *keys: str) -> Json:
        if is_blank(self.mapper.get(*keys)):
            raise Unconvertible(f"its `{keys[0]}` is not filled in")
        return self.value(*keys)

    def pairs(self, *keys: str) -> dict[str, Json]:
        """A list of names and values as a map, in which a repeated name has a list."""
        given = self.mapper.get(*keys) or []
        if isinstance(given, dict):
            return dict(mappings.convert(given, self.draft))
        values: dict[str, list[Json]] = {}
        for pair in given if isinstance(given, list) else [given]:
            name = pair.get("name", pair.get("key")) if isinstance(pair, dict) else None
            if not isinstance(name, str) or "{{" in name:
                raise Unconvertible(f"the names in its `{keys[0]}` are computed")
            values.setdefault(name, []).append(mappings.convert(pair.get("value", ""), self.draft))
        return {name: each[0] if len(each) == 1 else each for name, each in values.items() if name}

    def connection(self, secret: str, what: str) -> str:
        """The secret that takes the place of its connection, which no blueprint holds."""
        number = self.settings.text("__IMTCONN__", "account", "auth", "key", "apiKeyKeychain", "basicAuthKeychain")
        return self.draft.credentials.outside(f"{secret}_{number}" if number.isdecimal() else secret, what)

    def rename(self, names: Mapping[str, str]) -> None:
        """Make's fields that have another name in the step's output."""
        self.bundle = lambda output: reader(output, {theirs: output.at(ours) for theirs, ours in names.items()})
        self.substitute = lambda bundle: {names.get(key, key): value for key, value in bundle.items()}


def file_of(it: Module, entry: Source) -> Json:
    """An attachment or an upload. Make takes bytes or text as its data."""
    data, name = code(mappings.convert(entry.get("data"), it.draft)), entry.get("fileName", "filename", default="")
    it.draft.uploaded(data)
    if rest := entry.rest():
        raise Unconvertible(f"a file has no `{next(iter(rest))}` here")
    return {
        "base64": data.at("base64").pipe("default", data.pipe("b64encode")),
        "filename": mappings.as_text(name, it.draft),
    }


def _respond(it: Module) -> Step:
    status = code(it.value("status") or 200).as_number()
    headers, body = it.pairs("headers"), it.text("body")
    body = rewritten(body, it.draft) if is_json(None, headers) else body
    return {"action": "respond", "with": filled({"status": status, "headers": headers, "body": body})}


def _create_json(it: Module) -> Step:
    it.settings.get("type", "space")
    whole = it.value("object") if "Transform" in it.name else it.whole()
    it.mapper.rest()
    it.bundle = lambda output: reader(output, {"json": output.pipe("tojson")})
    it.substitute = lambda bundle: code(bundle.get("json") or "null").pipe("fromjson")
    return {"set": whole}


def _datastore(it: Module) -> Step:
    operation = it.name.partition(":")[2]
    parameters: Step = {"action": "get", "table": f"store_{it.settings.text('datastore') or 'default'}"}
    it.draft.differs(f"the data store is the table `{parameters['table']}`, which starts empty")
    if operation == "SearchRecord":
        return _search(it, parameters)
    key = it.value("key") if operation == "AddRecord" else it.needed("key")
    parameters |= filled({"key": key})
    if operation == "AddRecord":
        parameters |= {"action": "upsert" if it.mapper.flag("overwrite") and key else "insert"}
        parameters["data"] = it.value("data") or {}
    elif operation == "UpdateRecord":
        data = it.value("data") or {}
        if not it.mapper.flag("overwriteArrays") and isinstance(data, dict) and list in map(type, data.values()):
            raise Unconvertible("`datastore` replaces a list, and does not add to it")
        found = Code(it.draft.new_id(f"{it.id}_found"))
        it.draft.hoisted.append({"id": found.text, "action": "datastore", "with": parameters.copy()})
        parameters |= {"action": "update", "data": data}
        if it.mapper.flag("upsert"):
            parameters["action"] = found.choose("update", "upsert")
        else:
            parameters["key"] = found.at("key")  # so that a missing record is this step's error, as it is in Make
    elif operation == "DeleteRecord":
        parameters["action"] = "delete"
    elif operation == "ExistRecord":
        it.bundle = lambda output: reader(output, {"exist": output.passes("not null")})
        it.substitute = lambda bundle: code(bundle.get("exist", False)).as_bool().choose({}, None)
    elif not it.mapper.flag("returnWrapped"):
        it.bundle = lambda output: reader(output.at("data"))
        it.substitute = lambda bundle: {"data": bundle}
    return {"action": "datastore", "with": parameters}


def _search(it: Module, parameters: Step) -> Step:
    rows = it.mapper.rows("filter")
    if len(rows) > 1 or it.mapper.get("sort") or any(each.text("o") != "text:equal" for row in rows for each in row):
        raise Unconvertible("`datastore` finds records only by fields that equal a value, and does not sort them")
    where = {each.text("a"): mappings.convert(each.get("b"), it.draft) for row in rows for each in row}
    it.gives_many, it.limit = True, it.value("limit", "mappAbleLimit") or it.settings.whole("limit")
    return {"action": "datastore", "with": parameters | filled({"action": "find", "where": where})}


def _slack(it: Module) -> Step:
    it.mapper.get("channelType", "channelWType")
    blocks = it.text("blocks")
    parsed = as_json(blocks, it.draft) if blocks else None
    if blocks and parsed is None:
        parsed = code(blocks).pipe("fromjson")
        parsed = parsed.at("blocks").pipe("default", parsed)
    parameters = {
        "token": it.connection("SLACK_TOKEN", "a bot token for its Slack connection"),
        "channel": it.needed("channel"),
        "text": escaping.markup(it.text("text"), it.draft),
        "blocks": escaping.markup(parsed.get("blocks") if isinstance(parsed, dict) else parsed, it.draft, "blocks"),
        **{key: it.text(key) for key in ("thread_ts", "username", "icon_emoji", "icon_url")},
        **{key: it.value(key) for key in ("mrkdwn", "reply_broadcast", "unfurl_links", "unfurl_media")},
    }
    return message("slack", parameters)


def _telegram(it: Module) -> Step:
    it.mapper.get("replyMarkupAssembleType")
    if (mode := it.mapper.text("parseMode")) not in ("", "HTML", "Markdown", "MarkdownV2"):
        raise Unconvertible("its `parseMode` is computed")
    it.needed("text")
    reply, thread, markup = it.value("replyToMessageId"), it.value("messageThreadId"), it.text("replyMarkup")
    parameters = {
        "token": it.connection("TELEGRAM_TOKEN", "the bot token of its Telegram connection"),
        "chat_id": it.needed("chatId"),
        "text": escaping.markup(it.text("text"), it.draft, is_html=mode == "HTML") if mode else it.text("text"),
        "parse_mode": mode,
        "disable_notification": it.value("disableNotification") or None,
        "link_preview_options": (it.mapper.flag("disableWebPagePreview") and {"is_disabled": True}) or None,
        "message_thread_id": thread and code(thread).as_number(),
        "reply_parameters": reply and {"message_id": code(reply).as_number()},
        "reply_markup": markup and (as_json(markup, it.draft) or code(markup).pipe("fromjson")),
    }
    it.bundle, it.substitute = lambda output: reader(output.at("result")), lambda bundle: {"result": bundle}
    return message("telegram", parameters)


def _email(it: Module) -> Step:
    if it.mapper.get("contents") or isinstance(it.mapper.get("attachments"), str):
        raise Unconvertible("its body is put together from parts, or its list of attachments is computed")
    it.mapper.get("contentType", "bodyType")
    if it.mapper.value.get("priority") == "normal":
        it.mapper.get("priority")
    parameters = {
        "url": it.connection("SMTP_URL", "its mail account, as smtp://user:password@host:port"),
        "from": it.text("from") or it.draft.credentials.outside("SMTP_FROM", "the sender's address"),
        "to": it.needed("to"),
        **{key: it.value(key) for key in ("cc", "bcc")},
        "reply_to": it.value("replyTo"),
        "subject": it.text("subject"),
        "text": it.text("text"),
        "html": escaping.html(it.text("html", "content"), it.draft),
        "attachments": [file_of(it, each) for each in it.mapper.children("attachments")],
    }
    it.rename({"messageId": "message_id"})
    return message("email", parameters)


def _switch(it: Module) -> Step:
    cases = [case.get(key) for case in it.mapper.children("casesTable") for key in ("pattern", "output")]
    values = (
        code(mappings.bare(each, it.draft)) for each in (it.mapper.get("input"), *cases, it.mapper.get("elseOutput"))
    )
    return {"set": {"output": functions.FUNCTIONS["switch"](*values)}}


def _call(it: Module) -> Step:
    step = it.draft.call(it.settings.text("scenario"), mappings.convert(it.mapper.rest(), it.draft))
    return step | (
        {"wait": False} if not it.settings.flag("shouldWaitForExecutionEnd", True) and "call" in step else {}
    )


def _sleep(it: Module) -> Step:
    return {"sleep": seconds(it.needed("duration", "delay", "timeout"))}


_CONVERTERS: dict[str, Callable[[Module], Step]] = {
    r"gateway:WebhookRespon(d|se)": _respond,
    r"json:(CreateJSON|TransformToJSON)": _create_json,
    r"util:FunctionSleep|builtin:Sleep": _sleep,
    r"util:ComposeTransformer": lambda it: {"set": {"value": it.text("value")}},
    r"placeholder:Placeholder|builtin:Noop": lambda it: {"set": None},
    r"util:Switcher": _switch,
    r"datastore:(Add|Update|Get|Delete|Exist|Search)Record": _datastore,
    r"slack:(Action)?CreateMessage": _slack,
    r"telegram:Send(Reply)?Message": _telegram,
    r"(google-)?email:(ActionSendEmail|sendAnEmail)": _email,
    r"scenario-service:CallSubscenario": _call,
}


def convert(it: Module) -> Step:
    for pattern, converter in _CONVERTERS.items():
        if re.fullmatch(pattern, it.name):
            return converter(it)
    raise Unconvertible("Mendflow has no action for it")
