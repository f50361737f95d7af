"""What the compiler must know of the built-in actions: their defaults, and how data is escaped in their parameters."""

import re
import sys
from collections.abc import Callable
from dataclasses import dataclass
from urllib.parse import quote

from mendflow.base.values import Json
from mendflow.definition.documents import Pointer
from mendflow.definition.expressions.template import Escape


def always(_: Json) -> bool:
    return True


def never(_: Json) -> bool:
    return False


@dataclass(slots=True, frozen=True)
class Traits:
    idempotent: Callable[[Json], bool] = never  # of the rendered parameters
    attempts: int = 1
    timeout: float = 3600
    escape: Callable[[Pointer, Json], Escape | None] | None = None
    literal: tuple[tuple[str, str], ...] = ()  # parameters that may hold no expression, each with the remedy
    may_pend: bool = False
    is_messenger: bool = False
    opens_socket: bool = False  # so an attempt queues for one of the process's connections
    has_breaker: bool = False  # its host's circuit breaker holds back the runs that have it


def _method(params: Json) -> str:
    return str(params.get("method", "GET") if isinstance(params, dict) else None).upper()


def _repeatable_method(params: Json) -> bool:
    return _method(params) in ("GET", "HEAD", "OPTIONS", "PUT", "DELETE")


def sends_key(action: str, params: Json) -> bool:
    """Whether the action sends its idempotency key to a service, which keeps it only for a while."""
    return action == "http" and _method(params) in ("POST", "PATCH")


def _url(pieces: list[tuple[str, bool]]) -> str:
    """Where a piece stands is judged on the text so far, since an earlier expression may have given the origin."""
    url = ""
    data_at = []
    for index, (text, is_data) in enumerate(pieces):
        authority = url.partition("://")[2]
        if not is_data or "://" not in url:
            url += text
        elif re.search("[/?#]", authority):
            data_at.append(len(url))
            url += quote(text, safe="")
        else:
            url += _in_authority(authority, text, "".join(later for later, _ in pieces[index + 1 :]))
    # Clients and servers resolve these segments even when the dots are percent-encoded.
    for dots in re.finditer(r"(?<=/)(?:\.|%2[eE]){1,2}(?=/|$)", re.split("[?#]", url)[0]):
        if any(dots.start() <= place <= dots.end() for place in data_at):
            raise ValueError("a value makes the path segment `.` or `..`, which would lead to another address")
    return url


def _in_authority(before: str, text: str, after: str) -> str:
    ends_host = after[:1] in ("", "/", "?", "#")
    if not before and (ends_host or after[0] == ":") and not re.match("[^/?#]*@", after):
        return text
    if text and ends_host and before[-1] not in ".:-@":
        raise ValueError("a value right after the host could change the host; put `/` before it, or end it in `| safe`")
    return quote(text, safe=":[]" if before.endswith("@") else "")


def _escaping(characters: dict[str, str]) -> Escape:
    table = str.maketrans(characters)
    return lambda pieces: "".join(text.translate(table) if is_data else text for text, is_data in pieces)


_MARKDOWN_ESCAPES = str.maketrans({character: f"\\{character}" for character in "_*`["})
_MARKDOWN_ENTITY = re.compile(r"\\[_*`\[]|```|[_*`\[]")
_BREAK = "\N{ZERO WIDTH SPACE}"


def _markdown(pieces: list[tuple[str, bool]]) -> str:
    """Telegram's first Markdown has no escapes inside an entity, so what data needs depends on where it stands."""
    text, closer = "", ""
    for index, (piece, is_data) in enumerate(pieces):
        if not is_data:
            closer = _closer_after(piece, closer)
        elif not closer:
            piece = piece.translate(_MARKDOWN_ESCAPES)
            if piece.endswith("\\") and index + 1 < len(pieces):  # it must not escape a mark that follows
                piece += _BREAK
        else:
            harmless = {"]": "\N{FULLWIDTH RIGHT SQUARE BRACKET}", ")": "%29", "```": f"`{_BREAK}"}
            piece = piece.replace(closer[0], harmless.get(closer, f"{closer}\\{closer}{closer}"))
        text += piece
    return text


def _closer_after(markup: str, closer: str) -> str:
    """What would end the entity that is open after this markup; empty if none is."""
    while True:
        if closer:
            _, closed, markup = markup.partition(closer)
            if not closed:
                return closer
            closer = ")" if closer == "]" and markup.startswith("(") else ""
        elif found := _MARKDOWN_ENTITY.search(markup):
            markup, closer = markup[found.end() :], "" if found[0][0] == "\\" else found[0].replace("[", "]")
        else:
            return ""


_ENTITIES = {"&": "&amp;", "<": "&lt;", ">": "&gt;"}
_SLACK = _escaping(_ENTITIES)
_SLACK_TEXTS = ("text", "pretext", "fallback", "title", "footer", "author_name", "author_subname")
_SLACK_PARTS = ("blocks", "attachments", "fields", "elements", "accessory")  # lists and maps that hold such texts
_BARE_MENTION = re.compile(r"(?<![^\W_])@(?=(?:channel|everyone|group|here)(?![^\W_]))", re.IGNORECASE)
_TELEGRAM = {
    "html": _escaping(_ENTITIES | {'"': "&quot;"}),
    "markdownv2": _escaping({character: f"\\{character}" for character in "\\_*[]()~`>#+-=|{}.!"}),
    "markdown": _markdown,
}


def _http(pointer: Pointer, _: Json) -> Escape | None:
    return _url if pointer == ("url",) else None


def _nexus(pointer: Pointer, _: Json) -> Escape | None:
    return _url if pointer == ("endpoint",) else None


def _slack(pointer: Pointer, _: Json) -> Escape | None:
    if pointer[:1] not in (("blocks",), ("attachments",)):
        return _SLACK if pointer == ("text",) else None
    key = pointer[-1]
    is_field = key == "value" and pointer[-3:-2] == ("fields",)  # a button's value is never shown
    return _slack_part if is_field or isinstance(key, int) or key in _SLACK_TEXTS + _SLACK_PARTS else None


def _slack_part(pieces: list[tuple[str, bool]]) -> str:
    """In blocks and attachments Slack also makes a mention of a bare `@channel`."""
    return _SLACK([(_BARE_MENTION.sub(f"@{_BREAK}", text) if is_data else text, is_data) for text, is_data in pieces])


def _telegram(pointer: Pointer, params: Json) -> Escape | None:
    return _TELEGRAM.get(str(params.get("parse_mode")).lower()) if pointer == ("text",) else None


FUNCTION = Traits()
BUILTINS = {
    "http": Traits(_repeatable_method, timeout=60, escape=_http, opens_socket=True, has_breaker=True),
    "datastore": Traits(always),
    "log": Traits(always),
    "sql": Traits(literal=(("query", "write `:name` in the query and give the value under `params`"),)),
    "shell": Traits(),
    "email": Traits(is_messenger=True, attempts=10, opens_socket=True),
    "slack": Traits(is_messenger=True, attempts=10, escape=_slack, opens_socket=True, has_breaker=True),
    "telegram": Traits(
        is_messenger=True,
        attempts=10,
        escape=_telegram,
        opens_socket=True,
        has_breaker=True,
        literal=(("parse_mode", "write it out, since it decides how the values in `text` are escaped"),),
    ),
    "respond": Traits(),
    "redrive": Traits(always),
    "signal": Traits(always),
    "nexus": Traits(always, attempts=sys.maxsize, escape=_nexus, may_pend=True, opens_socket=True),
}

# What a built-in's output looks like, for a test or the editor that has no real one.
USUAL_OUTPUTS: dict[str, Json] = {
    "http": {"status": 200, "headers": {}, "body": None},
    "shell": {"stdout": "", "stderr": "", "code": 0},
    "signal": {"runs": []},
    "sql": {"rows": [], "count": 0},
}
