"""Routes. A handler's signature says what it takes and gives, to the parser and to the OpenAPI description alike.

    @router.post("/api/v1/things/{id}", role="operator")
    async def change_thing(call: HttpCall, id: str, body: Change, force: bool = False) -> Thing: ...

Names in the path come from there, `body` is the JSON body, and the others come from the query. A handler returns a
view, None for 204, or any Starlette response.
"""

import inspect
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, TypeVar, get_type_hints
from urllib.parse import parse_qsl

import msgspec
from starlette.routing import compile_path

from mendflow.api import requests
from mendflow.base import bulky
from mendflow.base.errors import Refused
from mendflow.base.thread_turns import in_turn
from mendflow.base.values import decoder
from mendflow.server.call import HttpCall, parse_json

Handler = TypeVar("Handler", bound=Callable[..., Awaitable[Any]])

JSON = "application/json"
PROJECT = "/api/v1/projects/{project}"
WORKFLOW = f"{PROJECT}/workflows/{{workflow}}"


@dataclass
class Route:
    method: str
    path: str
    handler: Callable[..., Awaitable[Any]]
    role: requests.Role | Literal["public"]  # the least that may call it; there is no default
    tag: str
    status: int = 200
    any_query: bool = False  # whether it lets parameters pass that it does not know
    any_method: bool = False  # whether its handler gets every method, and refuses those it does not take
    needs_code: bool = False  # whether it must see a fix to the project's Python that was made just before
    described: bool = True  # whether the OpenAPI description has it
    # For the description, where the signature cannot say it: by status, the media type and what it holds.
    replies: Mapping[int, tuple[str, Any]] = field(default_factory=dict)
    headers: Mapping[str, str] = field(default_factory=dict)  # that it reads, with their meanings

    def __post_init__(self) -> None:
        self.pattern, self.template, in_path = compile_path(self.path)
        self.in_path = list(in_path)
        hints = get_type_hints(self.handler, include_extras=True)
        self.returns = hints["return"]
        self.body: Any = hints.get("body")
        fields = [
            (name, hints[name], msgspec.NODEFAULT if each.default is each.empty else each.default)
            for name, each in list(inspect.signature(self.handler).parameters.items())[1:]
            if name not in in_path and name != "body"
        ]
        self.query = msgspec.defstruct("Query", fields, kw_only=True, forbid_unknown_fields=not self.any_query)
        self._lists = [name for name, _, default in fields if default == ()]  # these may be repeated
        self._last_query: tuple[bytes | None, dict[str, Any]] = None, {}
        self._decode = decoder(self.body or Any).decode

    async def arguments(self, call: HttpCall, in_path: dict[str, str]) -> dict[str, Any]:
        if (query := call.scope["query_string"]) != self._last_query[0]:
            self._last_query = query, self._parse_query(query)
        arguments = in_path | self._last_query[1]
        if self.body is not None:
            data = await call.read(call.limit(in_path.get("project")))
            is_bulky = len(data) > bulky.BYTES
            arguments["body"] = (
                await in_turn(self._parse_bulky, data) if is_bulky else parse_json(data or b"{}", self._decode)
            )
        return arguments

    def _parse_bulky(self, data: bytes) -> Any:
        """A typed decoder would take it all in one call."""
        try:
            return msgspec.convert(bulky.give_away(parse_json(data)), self.body)
        except msgspec.ValidationError as error:
            raise Refused(f"The body does not fit: {error}") from None

    def _parse_query(self, query: bytes) -> dict[str, Any]:
        errors = "replace" if self.any_query else "strict"
        try:
            pairs = parse_qsl(query.decode(errors=errors), keep_blank_values=True, errors=errors)
            single = [pair for pair in pairs if pair[0] not in self._lists]
            given: dict[str, object] = dict(single)
            if len(given) < len(single) and not self.any_query:
                raise ValueError("a parameter is repeated")
            given |= {name: [value for each, value in pairs if each == name] for name in self._lists}
            return msgspec.structs.asdict(msgspec.convert(given, self.query, strict=False))
        except (ValueError, msgspec.ValidationError) as error:
            takes = ", ".join(self.query.__struct_fields__) or "none"
            raise Refused(f"The query does not fit: {error}. This route takes: {takes}") from None


class Router:
    def __init__(self, tag: str) -> None:
        self.tag = tag
        self.routes: list[Route] = []

    def route(
        self, method: str, path: str, *, role: requests.Role | Literal["public"], **options: Any
    ) -> Callable[[Handler], Handler]:
        def add(handler: Handler) -> Handler:
            self.routes.append(Route(method, path, handler, role, self.tag, **options))
            return handler

        return add

    def get(self, path: str, **options: Any) -> Callable[[Handler], Handler]:
        return self.route("GET", path, **options)

    def post(self, path: str, **options: Any) -> Callable[[Handler], Handler]:
        return self.route("POST", path, **options)

    def put(self, path: str, **options: Any) -> Callable[[Handler], Handler]:
        return self.route("PUT", path, **options)

    def delete(self, path: str, **options: Any) -> Callable[[Handler], Handler]:
        return self.route("DELETE", path, **options)
