"""Reads YAML 1.2 or JSON into JSON values, and remembers the line of each."""

import math
import re
from collections.abc import Iterator
from typing import Any, TypeAlias

import msgspec

from mendflow.base.errors import Finding
from mendflow.base.values import Json, read_number
from mendflow.definition.spelling import quoted

Pointer: TypeAlias = tuple[str | int, ...]  # keys and indexes, from the top of a document

MOST_BYTES = 5_000_000
MOST_LEVELS = 64

_WORDS = {
    spelling: value
    for word, value in (("null", None), ("~", None), ("", None), ("true", True), ("false", False))
    for spelling in (word, word.title(), word.upper())
}
_NUMBER = re.compile(
    r"(?P<int>[-+]?[0-9]+)|(?P<based>0o[0-7]+|0x[0-9a-fA-F]+)"
    r"|(?P<float>[-+]?(?:\.[0-9]+|[0-9]+(?:\.[0-9]*)?)(?:[eE][-+]?[0-9]+)?)"
    r"|[-+]?\.(?:inf|Inf|INF)|\.(?:nan|NaN|NAN)"
)
_COLON = re.compile(r"\s*:")
_ALLOW = re.compile(r"# *mendflow: *allow +([\w-]+(?: *, *[\w-]+)*)", re.IGNORECASE)
_NOT_NUMBERS = {"NaN": ".nan", "Infinity": ".inf"}  # Python writes these into JSON
_TAG = "tag:yaml.org,2002:"
_TEXT_TAGS = ("!", f"{_TAG}str")
_OTHER_TAGS = (None, *(_TAG + name for name in ("int", "float", "bool", "null", "map", "seq")))


class Document(msgspec.Struct):
    value: Json
    lines: Json  # mirrors `value`: each part is [line, its parts or null]
    allowed: dict[int, list[str]] = {}  # by line: the warnings that a comment silences there

    def line(self, pointer: Pointer) -> int:
        """The line of that part, or of the nearest one around it."""
        line, parts = self.lines
        for key in pointer:
            try:
                line, parts = parts[key]
            except (LookupError, TypeError):
                break
        return int(line)


def read_document(content: str | bytes, file: str) -> tuple[Document | None, list[Finding]]:
    """The document, unless it cannot be read at all, and its mistakes."""
    import yaml

    reader = _Reader(file)
    text = ""
    try:
        text = _from_json(_decode(content), required=file.lower().endswith(".json"))
        document = reader.document(yaml.parse(text, yaml.CSafeLoader))
        document.allowed = allowances(text)
        return document, reader.mistakes
    except _Unreadable as error:
        message, line = error.args
    except yaml.MarkedYAMLError as error:
        message, line = _syntax_mistake(error, text)
    except yaml.reader.ReaderError as error:
        message = f"the character U+{error.character:04X} is not allowed in YAML; remove it"
        line = text.encode().count(b"\n", 0, error.position) + 1
    return None, [*(other for other in reader.mistakes if other.line != line), Finding(message, file, line)]


def allowances(text: str, first_line: int = 1) -> dict[int, list[str]]:
    """By line, the warnings allowed. A comment counts for its own line or, if it stands alone, the next one."""
    allowed: dict[int, list[str]] = {}
    names: list[str] = []
    for number, line in enumerate(text.splitlines() if _ALLOW.search(text) else (), first_line):
        if comment := _ALLOW.search(line):
            names += re.findall(r"[\w-]+", comment[1].lower())
        if names and line.partition("#")[0].strip() not in ("", "---"):
            allowed[number], names = names, []
    return allowed


class _Unreadable(Exception):
    """A message and its line."""


def _decode(content: str | bytes) -> str:
    data = content.encode(errors="surrogatepass") if isinstance(content, str) else content
    if len(data) > MOST_BYTES:
        raise _Unreadable("the file is over the limit of 5 MB; split it, or move its data out", 1)
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise _Unreadable("the file is not UTF-8 text; save it with the encoding UTF-8", line) from None


def _from_json(text: str, required: bool) -> str:
    """JSON, respelt line for line where libyaml would misread it: tabs, rare characters and long keys."""
    if not required and not text.lstrip().startswith("{"):
        return text
    import json

    try:
        json.loads(text, parse_int=str)
    except json.JSONDecodeError as error:
        if required:
            raise _Unreadable(f"this is not valid JSON: {error.msg} (column {error.colno})", error.lineno) from None
        return text
    except RecursionError:
        raise _too_deep(1) from None

    def respell(string: re.Match[str]) -> str:
        if string[0] in _NOT_NUMBERS:
            return _NOT_NUMBERS[string[0]]
        spelt = string[0]
        if not (spelt.isascii() and spelt.isprintable() and "\\" not in spelt):
            escaped = json.loads(spelt).encode("unicode_escape").decode().replace('"', r"\"")
            spelt = f'"{escaped}"'
        # Without `?`, YAML wants a key's colon on the same line, and within 1,024 characters.
        colon = _COLON.match(text, string.end())
        return f"? {spelt}" if colon and (len(spelt) + len(colon[0]) > 1000 or colon[0].strip(" ") != ":") else spelt

    return re.sub(r'"(?:[^"\\]++|\\.)*+"|NaN|Infinity', respell, text).replace("\t", " ")


def _syntax_mistake(error: Any, text: str) -> tuple[str, int]:
    lines = text.split("\n")
    problem, start = error.problem_mark.line, (error.context_mark or error.problem_mark).line
    if "end of stream" in error.problem or "could not find" in error.problem:
        problem = start
    problem = min(problem, len(text.rstrip().split("\n")) - 1)
    context = f" {error.context} that starts on line {start + 1}" if error.context else ""
    if "\t" in lines[problem]:
        remedy = "indent with spaces, not tabs"
    elif "\xa0" in "".join(lines[max(problem - 1, 0) : problem + 1]):
        remedy = "replace the no-break spaces on this line or the one before with plain ones"
    elif re.search(r"[:-] \{\{|[\[{,] *\w+: [^\"']*\{\{", lines[problem]):
        remedy = 'put quotes around a value with an expression in it: "{{ ... }}"'
    else:
        remedy = "check the indentation, brackets and quotes, and quote text that holds `: `"
    return f"this is not valid YAML: {error.problem}{context}; {remedy}", problem + 1


def _too_deep(line: int) -> _Unreadable:
    return _Unreadable(f"this is nested deeper than the limit of {MOST_LEVELS} levels; flatten it", line)


class _Node(msgspec.Struct, gc=False):
    value: Json
    lines: Json
    size: int  # with aliases written out
    height: int


class _Reader:
    """Builds values from the parser's events, so that the limits hold before anything large or deep exists."""

    def __init__(self, file: str) -> None:
        self.file = file
        self.mistakes: list[Finding] = []
        self.anchors: dict[str, _Node] = {}
        self.expansion = 0

    def document(self, events: Iterator[Any]) -> Document:
        self.events = events
        next(events)
        if _kind(next(events)) == "StreamEndEvent":
            return Document(None, [1, None])
        node = self.node(next(events), 0)
        for event in events:
            if _kind(event) in ("MappingStartEvent", "SequenceStartEvent") or vars(event).get("value"):
                raise _Unreadable("a file holds one document; move what follows `---` to its own file", _line(event))
        return Document(node.value, node.lines)

    def node(self, event: Any, level: int) -> _Node:
        kind, line = _kind(event), _line(event)
        if kind == "AliasEvent":
            return self.alias(event.anchor, line, level)
        if event.tag not in _OTHER_TAGS and event.tag not in _TEXT_TAGS:
            self.note(f"the tag {quoted(event.tag)} is not supported; remove it, or quote the value", line)
        if kind == "ScalarEvent":
            node = _Node(self.scalar(event), [line, None], len(event.value) + 8, 0)
        elif level >= MOST_LEVELS:
            raise _too_deep(line)
        else:
            node = self.sequence(line, level + 1) if kind == "SequenceStartEvent" else self.mapping(line, level + 1)
        if event.anchor:
            self.anchors[event.anchor] = node
        return node

    def alias(self, name: str, line: int, level: int) -> _Node:
        if (node := self.anchors.get(name)) is None:
            raise _Unreadable(f"no finished anchor `&{name}` comes before this alias; define it first", line)
        self.expansion += node.size
        if self.expansion > MOST_BYTES:
            raise _Unreadable("the aliases expand to more than the limit of 5 MB; use fewer", line)
        if level + node.height > MOST_LEVELS:
            raise _too_deep(line)
        return node

    def scalar(self, event: Any) -> Json:
        text = event.value
        if event.tag in _TEXT_TAGS or (event.style and not event.tag):
            return text
        if text in _WORDS:
            return _WORDS[text]
        if not (number := _NUMBER.fullmatch(text)):
            return text
        if number.lastgroup in ("int", "based") and len(text) < 1000:
            return int(text, 10 if number.lastgroup == "int" else 0)
        if number.lastgroup == "float" and math.isfinite(float(text)):
            return read_number(text)
        self.note(f"the number {quoted(text)} has no JSON form; quote it if it is text", _line(event))
        return 1

    def sequence(self, line: int, level: int) -> _Node:
        parts = []
        while _kind(event := next(self.events)) != "SequenceEndEvent":
            parts.append(self.node(event, level))
        return _holding([part.value for part in parts], [line, [part.lines for part in parts]], parts)

    def mapping(self, line: int, level: int) -> _Node:
        values: dict[str, Json] = {}
        lines: dict[str, Json] = {}
        parts: list[_Node] = []
        merged: list[tuple[Json, Json]] = []
        while _kind(event := next(self.events)) != "MappingEndEvent":
            key, part = self.node(event, level), self.node(next(self.events), level)
            parts += [key, part]
            name = event.value if _kind(event) == "ScalarEvent" else key.value
            if not isinstance(name, str):
                self.note('a key must be text; if this is an expression, quote it: "{{ ... }}"', _line(event))
                return self.skip_mapping(line, level)
            if name == "<<" and not getattr(event, "style", None):
                is_list = type(part.value) is list
                merged += zip(part.value, part.lines[1], strict=True) if is_list else [(part.value, part.lines)]
            elif name in values:
                self.note(
                    f"the key {quoted(name)} is repeated (first on line {lines[name][0]}); keep one", _line(event)
                )
            else:
                values[name], lines[name] = part.value, [_line(event), part.lines[1]]
        for other, (other_line, other_lines) in merged:
            if not isinstance(other, dict):
                raise _Unreadable("`<<` merges maps only; give it an alias of a map", other_line)
            for name in other:
                if name not in values:
                    values[name], lines[name] = other[name], other_lines[name]
        return _holding(values, [line, lines], parts)

    def skip_mapping(self, line: int, level: int) -> _Node:
        """Stands in for an unquoted expression, so that it is reported once."""
        while _kind(event := next(self.events)) != "MappingEndEvent":
            self.node(event, level)
        return _Node("{{ null }}", [line, None], 8, 0)

    def note(self, message: str, line: int) -> None:
        self.mistakes.append(Finding(message, self.file, line))


def _holding(value: Json, lines: Json, parts: list[_Node]) -> _Node:
    size = height = 0
    for part in parts:
        size += part.size
        height = max(height, part.height)
    return _Node(value, lines, size + 8, height + 1)


def _kind(event: object) -> str:
    return type(event).__name__


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1
