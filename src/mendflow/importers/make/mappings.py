"""Make's `{{1.field}}` mappings."""

import re

from mendflow.base.values import Json
from mendflow.importers.code import Code, Key, Text, code, text_of
from mendflow.importers.credentials import is_credential
from mendflow.importers.draft import Draft
from mendflow.importers.make import functions
from mendflow.importers.parsing import Parser

_STRING = r'"(?:[^"]|"")*+"'
_INSIDE = re.compile(rf"(?:{_STRING}|`[^`]*+`|[^}}{{\"`])*+(?=\}}\}})")
_SCENARIO = {"id": Code("run.workflow"), "name": Code("run.workflow"), "url": Code("run.url")}


def convert(value: Json, draft: Draft) -> Json:
    """Any field, with its mappings translated."""
    if isinstance(value, dict):
        return {key: convert(item, draft) for key, item in value.items()}
    if isinstance(value, list):
        return [convert(item, draft) for item in value]
    result = bare(value, draft)
    return functions.value(result) if isinstance(result, Code) else result


def bare(value: Json, draft: Draft) -> Json:
    """The same, but a lone mapping is left without its guard, for the caller to add the one that fits."""
    if not isinstance(value, str):
        return convert(value, draft) if isinstance(value, dict | list) else value
    parts = [part if isinstance(part, str) else _Mapping(draft).read(part[0]) for part in _split(value)]
    if len(parts) == 1:
        return parts[0]
    return text_of(functions.text(part) if isinstance(part, Code) else part for part in parts)


def as_text(value: Json, draft: Draft) -> str | Text:
    result = bare(value, draft)
    return result if isinstance(result, str | Text) else text_of([functions.text(code(result)).as_text()])


def zoned(result: Code, draft: Draft) -> Code:
    """Asks for the time zone if `result` needs it."""
    if functions.ZONE.text in result.text:
        draft.settings["timezone"] = "the time zone of the organization in Make, such as Europe/Berlin"
    return result


def _split(text: str) -> list[str | tuple[str]]:
    """Literal parts, and the inside of each mapping."""
    parts: list[str | tuple[str]] = []
    done = 0
    last = text.rfind("}}")
    for opening in re.finditer(r"\{\{(?!\{)", text):
        if opening.start() < done or opening.end() > last:
            continue
        inside = _INSIDE.match(text, opening.end(), opening.end() + 20_000)
        end = inside.end() if inside else text.index("}}", opening.end())
        parts += [text[done : opening.start()], (text[opening.end() : end],)]
        done = end + 2
    return [part for part in (*parts, text[done:]) if part]


class _Mapping(Parser):
    tokens = re.compile(rf"{_STRING}|`[^`]*+`|(?<![\w.])[0-9]+\.[0-9]+(?![\w.\[])|[\w$]+|[<>!]=|==|&&|\|\||\S")
    operators = (("|", "||"), ("&", "&&"), ("=", "==", "!=", "<", "<=", ">", ">="), ("+", "-"), ("*", "/", "%"))
    functions = functions.FUNCTIONS

    def combine(self, symbol: str, left: Code, right: Code) -> Code:
        if symbol[0] in "|&":
            return functions.value(left).op("or" if symbol[0] == "|" else "and", functions.value(right)).of_kind(None)
        if symbol in ("=", "==", "!="):
            return functions.equal(left, right).negated() if symbol == "!=" else functions.equal(left, right)
        if symbol == "+":
            return functions.text(left).plus(functions.text(right))
        if symbol[0] in "<>" and "number" not in (left.kind, right.kind):
            return functions.text(left).op(symbol, functions.text(right))
        left, right = (each.pipe("if_empty", 0) if each.may_be_missing else each for each in (left, right))
        left, right = left.as_number(), right.as_number()
        return left.remainder(right) if symbol == "%" else left.op(symbol, right)

    def operand(self) -> Code:
        token = self.next()
        if token == "-":
            number = self.nested(self.operand).as_number()
            return code(-number.constant) if isinstance(number.constant, int | float) else code(0).op("-", number)
        if token == "!":
            return functions.value(self.nested(self.operand)).negated()
        if token[0] == '"' and len(token) > 1:
            return code(token[1:-1].replace('""', '"'))
        if token == "(":
            return self.parenthesized()
        if re.fullmatch(r"[0-9]{1,30}\.[0-9]{1,30}", token):
            return code(float(token))
        if re.fullmatch(r"[0-9]{1,30}", token):
            return self.module(token) if self.peek() == "." else code(int(token))
        if token[0] == "`" and token[1:-1].isdecimal():
            return self.module(token[1:-1])
        if not token.isidentifier():
            raise self.unexpected(token)
        return self.function(token).at(*self.keys()) if self.take("(") else self.word(token, self.keys())

    def function(self, name: str) -> Code:
        arguments = self.arguments(";", lambda: code(None) if self.peek() in (";", ")") else self.expression())
        return zoned(self.apply(name, arguments), self.draft)

    def module(self, id: str) -> Code:
        keys = self.keys()
        if id in self.draft.names:
            return self.draft.names[id](keys)
        self.draft.differs(f"it maps module {id}, which does not come before it, so that value is empty")
        return code(None)

    def word(self, word: str, keys: list[Key]) -> Code:
        if word in functions.WORDS and not keys:
            return functions.WORDS[word]
        scope, name, *rest = (*keys, None, None)[: max(len(keys), 2)] if word == "var" else (None, word, *keys)
        path = [key for key in rest if key is not None]
        if not isinstance(name, str):
            raise self.unexpected(word)
        if scope == "input":
            return Code("input").at(name, *path)
        if scope == "scenario" and name in _SCENARIO:
            return _SCENARIO[name]
        if is_credential(name) and not path:
            return code(self.draft.credentials.outside(name, f"the variable `{name}`"))
        self.draft.settings.setdefault(name, "the variable of that name in Make")
        return Code(Code("vars").at(name, *path).text, kind="setting")  # unguarded: one that was never set is an error

    def keys(self) -> list[Key]:
        keys: list[Key] = []
        while self.peek() in (".", "["):
            if self.next() == ".":
                if not re.fullmatch(r"`.*`|[\w$]+", key := self.next(), re.DOTALL):
                    raise self.unexpected(key)
                keys.append(key.strip("`"))
            elif self.take("]"):
                keys.append(0)
            else:
                keys.append(functions.index(self.expression()))
                self.expect("]")
        return keys
