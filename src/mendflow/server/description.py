"""Makes the OpenAPI description from the routes' signatures."""

import inspect
import re
from collections.abc import Iterable
from importlib.metadata import version
from types import NoneType
from typing import Any

import msgspec

from mendflow.api.views import Problem
from mendflow.base.values import Json, decode, encode
from mendflow.server import problems
from mendflow.server.routing import JSON, Route

_QUALIFIED = re.compile(rb'(?<=["/])mendflow(?:__|\.)([\w.]+[_.][A-Z]\w*)(?=")')


def describe(every: Iterable[Route]) -> dict[str, Json]:
    routes = [route for route in every if route.described]
    types: list[Any] = [Problem]
    for route in routes:
        types += [route.body or Any, *(kind for _, kind in _replies(route).values())]
        types += [field.type for field in msgspec.structs.fields(route.query)]
    schemas, components = msgspec.json.schema_components(types, ref_template="#/components/schemas/{name}")
    schema_of = dict(zip(map(repr, types), schemas, strict=True))
    paths: dict[str, dict[str, Json]] = {}
    for route in routes:
        paths.setdefault(route.template, {})[route.method.lower()] = _operation(route, schema_of)
    document = {
        "openapi": "3.1.0",
        "info": {"title": "Mendflow", "version": version("mendflow")},
        "paths": paths,
        "components": {"schemas": components, "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}},
        "security": [{"token": []}],
    }
    renamed: dict[str, Json] = decode(_QUALIFIED.sub(_short_name, encode(document)))
    return renamed


def _short_name(qualified: re.Match[bytes]) -> bytes:
    """Of two types with one name, one from outside `api` and `base` gets its module's name first."""
    *modules, name = re.split(rb"__|\.", qualified[1])
    return (
        modules[-1].title().replace(b"_", b"") if len(modules) > 1 and modules[0] not in (b"api", b"base") else b""
    ) + name


def _replies(route: Route) -> dict[int, tuple[str, Any]]:
    if route.replies:
        return dict(route.replies)
    return {204: ("", Any)} if route.returns is NoneType else {route.status: (JSON, route.returns)}


def _operation(route: Route, schema_of: dict[str, Json]) -> dict[str, Json]:
    def content(media_type: str, kind: Any) -> dict[str, Json]:
        return {"content": {media_type: {"schema": schema_of[repr(kind)]}}} if media_type else {}

    text = {"type": "string", "minLength": 1}
    parameters = [{"name": name, "in": "path", "required": True, "schema": text} for name in route.in_path]
    for field in msgspec.structs.fields(route.query):
        schema = _without_null(schema_of[repr(field.type)])
        if not field.required and field.default is not None:
            schema = schema | {"default": field.default}
        parameters.append({"name": field.encode_name, "in": "query", "required": field.required, "schema": schema})
    for name, meaning in route.headers.items():
        parameters.append({"name": name, "in": "header", "description": meaning, "schema": text})
    summary, _, more = (inspect.getdoc(route.handler) or "").partition("\n\n")
    responses = {str(status): {"description": "Done"} | content(*reply) for status, reply in _replies(route).items()}
    operation = {
        "operationId": route.handler.__name__,
        "summary": summary,
        "tags": [route.tag],
        "x-role": route.role,
        "parameters": parameters,
        "responses": responses | {"default": {"description": "Refused"} | content(problems.MEDIA_TYPE, Problem)},
    }
    if more:
        operation["description"] = more
    if route.body is not None:
        needed = route.body is not Any and any(field.required for field in msgspec.structs.fields(route.body))
        operation["requestBody"] = {"required": needed} | content(JSON, route.body)
    return operation | ({"security": []} if route.role == "public" else {})


def _without_null(schema: dict[str, Json]) -> dict[str, Json]:
    """In a query, null is said by leaving the parameter out."""
    kinds = [kind for kind in schema.get("anyOf", [{}]) if kind != {"type": "null"}]
    return {key: value for key, value in (schema | kinds[0]).items() if key != "anyOf"}
