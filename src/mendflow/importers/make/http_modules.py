"""Make's HTTP modules."""

import re
from collections.abc import Sequence

from mendflow.base.values import Json
from mendflow.importers import escaping
from mendflow.importers.code import Code, Key, Text, Unconvertible
from mendflow.importers.draft import Reader, Step, Unparsed, accepted, filled, reader
from mendflow.importers.json_text import as_json, is_json, rewritten
from mendflow.importers.make import mappings
from mendflow.importers.make.modules import Module, file_of

MODULES = re.compile(r"http:(ActionSendData(BasicAuth|APIKeyAuth|OAuth)?|MakeA?Request|ActionGetFile)")
_TRANSPORT = ("gzip", "useNewZLibDeCompress", "requestCompressedContent", "serializeUrl", "useQuerystring")


def convert(it: Module) -> Step:
    """The `http` step for a request."""
    mapper, settings = it.mapper, it.settings
    if mapper.flag("useMtls") or mapper.get("ca") or settings.get("tlsType") or settings.get("proxyKeychain"):
        raise Unconvertible("its proxy or certificates are not converted; see `tls` and the proxy settings of `http`")
    if not mapper.flag("rejectUnauthorized", True):
        raise Unconvertible("`http` always verifies the server's certificate")
    headers = it.pairs("headers")
    content, media = _content(it, headers)
    if media and "content-type" not in map(str.lower, headers):
        headers["Content-Type"] = media
    method = it.text("method") or "GET"
    it.needed("url")
    strict = settings.flag("handleErrors", it.name.endswith("GetFile")) | mapper.flag("stopOnHttpError")
    follows = mapper.flag("followRedirect", True) & mapper.flag("allowRedirects", True)
    follows &= mapper.flag("followAllRedirects", True) or method in ("get", "GET", "head", "HEAD")
    parameters = {
        "method": None if method in ("get", "GET") else method.upper() if isinstance(method, str) else method,
        "url": escaping.url(it.text("url"), it.draft),
        "query": it.pairs("qs", "queryParameters"),
        "headers": headers,
        "auth": _auth(it),
        "accept": accepted(redirects=not follows, errors=not strict),
    }
    if not strict:
        it.draft.differs("as in the scenario, a 4xx or 5xx reply is no error; remove `accept` to have it handled")
    limits = {"timeout": f"{timeout}s"} if (timeout := mapper.whole("timeout")) else {}
    mapper.get(*_TRANSPORT), settings.get(*_TRANSPORT)
    it.rename({"data": "body", "statusCode": "status"})
    given = filled(parameters) | content
    unparsed = None if mapper.flag("parseResponse") else Unparsed(it.draft.source, it.id, given)
    it.bundle = lambda output: _reply(it, output, unparsed)
    return {"action": "http", "with": given} | limits


def _reply(it: Module, output: Code, unparsed: Unparsed | None) -> Reader:
    body, headers = output.at("body"), output.at("headers")
    if unparsed:  # a file stays one
        body = body.at("base64").passes("defined").choose(body, body.pipe("if_empty").as_text())
        it.draft.replies[body.text] = unparsed
    if "ActionSendData" in it.name or it.name.endswith("GetFile"):  # these give a list of names and values
        headers = headers.pipe("if_empty", {}).pipe("items").pipe("map", "zip", ["name", "value"])
        headers = headers.pipe("map", "map", "reverse").pipe("map", "from_items")
    fields = reader(output, {"data": body, "statusCode": output.at("status"), "headers": headers})

    def read(keys: Sequence[Key]) -> Code:
        if keys and keys[0] in ("fileName", "fileSize", "cookieHeaders"):
            return it.draft.stand_in(str(keys[0]), {"reply": output}, f"a reply has no `{keys[0]}` here")
        if keys and keys[0] == "data" and unparsed:
            unparsed.reads += 1
        return fields(keys)

    return read


def _auth(it: Module) -> Json:
    if user := it.text("authUser"):
        return {"basic": {"username": user, "password": it.text("authPass")}}
    kind = (it.settings.text("authenticationType") or it.name.partition("ActionSendData")[2]).lower()
    if kind in ("", "noauth"):
        return None
    if "basic" in kind:
        names = {"username": "HTTP_USER", "password": "HTTP_PASSWORD"}
        return {"basic": {key: it.connection(name, f"the {key} of its key in Make") for key, name in names.items()}}
    why = "the file does not say how its key or connection is sent; mend the next step's `auth`, and remove this one"
    it.draft.stand_in("auth", {}, why)
    return {"bearer": it.connection("HTTP_TOKEN", "the token of its key or connection in Make")}


def _content(it: Module, headers: Json) -> tuple[dict[str, Json], Json]:
    kind, media = it.mapper.text("bodyType"), it.mapper.text("contentType")
    if "multipart" in kind or media == "multipart":
        return {"multipart": _parts(it)}, None
    if it.mapper.text("inputMethod") == "dataStructure":
        structure = it.needed("dataStructureBodyContent")
        it.settings.get("bodyDataStructure"), it.mapper.get("bodyDataStructure")
        return {"json": structure}, None
    if form := it.pairs("formFields", "urlEncodedBodyContent"):
        return {"form": form}, None
    keys = ("data", "jsonStringBodyContent", "rawBodyContent", "body")
    if isinstance(it.mapper.get(*keys), dict | list):
        return {"json": it.value(*keys)}, None
    content_type = {"json": "application/json", "custom": it.text("customContentType", "contentTypeValue")}.get(
        media, media
    )
    if not (body := it.text(*keys)):
        return {}, content_type if kind == "raw" else None
    if content_type == "application/json" and (value := as_json(body, it.draft)) is not None:
        return {"json": value}, None
    if is_json(content_type, headers) and (text := rewritten(body, it.draft)) is not body:
        return {"body": text}, content_type
    if isinstance(body, Text) and content_type == "application/x-www-form-urlencoded":
        return {"body": escaping.form(body, it.draft)}, content_type
    match body:
        case Text((Code() as lone,)) if (whole := lone.unguarded()).kind is None:  # it may be a file
            it.draft.uploaded(whole)
            return {"body": whole.at("base64").passes("defined").choose(whole, lone)}, content_type
    return {"body": body}, content_type


def _parts(it: Module) -> dict[str, list[Json]]:
    parts: dict[str, list[Json]] = {}
    key = "formDataFields" if "formDataFields" in it.mapper.value else "multipartBodyContent"
    if isinstance(it.mapper.get(key), str):
        raise Unconvertible("the parts of its body are computed")
    for part in it.mapper.children(key):
        if "{{" in (name := part.text("key", "name")):
            raise Unconvertible("the name of a part of its body is computed")
        is_file = part.text("fieldType", "multipartFieldType") == "file" or "data" in part.value
        value = file_of(it, part) if is_file else mappings.as_text(part.get("value", default=""), it.draft)
        if rest := part.rest():
            raise Unconvertible(f"a part of a body has no `{next(iter(rest))}` here")
        parts.setdefault(name, []).append(value)
    return parts
