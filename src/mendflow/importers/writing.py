"""Turns a draft into YAML. This is the one place where text gets braces, and where literal braces are escaped."""

import io
import re
from collections.abc import Iterator

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap, CommentedSeq
from ruamel.yaml.scalarstring import DoubleQuotedScalarString, LiteralScalarString

from mendflow.base.values import Json, LongNumber
from mendflow.definition.compile import STEP_KINDS
from mendflow.definition.expressions.expression import STRING
from mendflow.importers.code import VARIES, Code, Text, pieces
from mendflow.importers.credentials import masked
from mendflow.importers.draft import Draft, Step

_ORDER = (
    *("id", "name", "errors", "when", "fallback", *STEP_KINDS, "as", "concurrency", "max", "with", "wait", "timeout"),
    *("retry", "idempotent", "steps", "then", "else", "catch", "output", "redrive", "on_error", "finalize"),
)
_STEP_LISTS = ("steps", "then", "else", "group", "try", "catch", "parallel", "repeat", "finalize")
_EVALUATED = ("with", "set", "for_each", "call", "sleep", "fail", "output")
_LONGEST_INLINE = 90


def to_yaml(workflow: Step, draft: Draft, heading: str) -> str:
    writer = _Writer(draft)
    document = {key: writer.entry(key, value) for key, value in workflow.items()}
    document["steps"] += writer.entry("steps", draft.take_hoisted())
    yaml = YAML()
    yaml.width = 1 << 30
    yaml.indent(mapping=2, sequence=4, offset=2)
    yaml.representer.add_representer(type(None), lambda to, _: to.represent_scalar("tag:yaml.org,2002:null", "null"))
    yaml.representer.add_representer(LongNumber, lambda to, it: to.represent_scalar("tag:yaml.org,2002:float", it.text))
    stream = io.StringIO()
    yaml.dump(_styled(document), stream)
    return f"# {heading}\n{stream.getvalue()}"


class _Writer:
    def __init__(self, draft: Draft) -> None:
        self.draft = draft
        self.sees_secrets = False

    def steps(self, steps: list[Step]) -> Iterator[Json]:
        outer = self.draft.take_hoisted()
        for step in steps:
            written = self.record(step)
            yield from map(self.record, self.draft.take_hoisted())
            yield written
        self.draft.hoisted = outer

    def record(self, record: Step) -> Json:
        """A step, route or handler."""
        written = {}
        for key in sorted(record, key=_ORDER.index):
            self.sees_secrets = key == "with" and "action" in record
            if record[key] or key not in ("with", "name", "else", "catch", "finalize", "on_error"):
                written[key] = self.entry(key, record[key])
        return written

    def entry(self, key: str, value: Json) -> Json:
        if key in _STEP_LISTS and isinstance(value, list):
            return list(self.steps(value))
        if key in ("router", "on_error") and isinstance(value, list):
            return [self.record(each) for each in value]
        if key in ("when", "if"):
            return value.constant if isinstance(value.constant, bool) else self.expression(value)
        return self.value(value, key in _EVALUATED)

    def value(self, value: Json, evaluated: bool) -> Json:
        if isinstance(value, dict):
            return {masked(key): self.value(item, evaluated) for key, item in value.items()}
        if isinstance(value, list):
            return [self.value(item, evaluated) for item in value]
        if isinstance(value, Code):
            if value.constant is VARIES:
                return "{{ " + self.expression(value) + " }}"
            return self.value(value.constant, evaluated)
        if not isinstance(value, str | Text):
            return value
        if not evaluated:
            return masked(str(value))
        parts = list(pieces(value))
        if len(parts) == 1 and isinstance(parts[0], Code):
            parts = [parts[0].as_text()]
        return "".join(
            "{{ " + self.expression(part) + " }}" if isinstance(part, Code) else _escaped(part, place < len(parts))
            for place, part in enumerate(parts, 1)
        )

    def expression(self, code: Code) -> str:
        def stand_in(found: re.Match[str]) -> str:
            if not found[1]:
                return found[0]
            why = f"`{found[1]}` is read outside an action's `with`; read it in the actions that need it"
            return self.draft.stand_in("secret", {"value": Code(found[1])}, why).text

        return code.text if self.sees_secrets else re.sub(rf"{STRING}|(?<![\w.])(secrets\.\w+)", stand_in, code.text)


def _escaped(text: str, more_follows: bool) -> str:
    opening = r"\{{2,}|\$\{+" + r"|\{\Z" * more_follows
    return re.sub(opening, lambda found: f"{{{{ '{found[0]}' }}}}", text)


def _styled(value: Json, key: str = "") -> Json:
    """Short maps and lists go on one line, and text with line breaks in a block."""
    if isinstance(value, str):
        if "\n" in value and re.fullmatch(r"\S.*", value, re.DOTALL) and value.replace("\n", "").isprintable():
            return LiteralScalarString(value)
        plain = re.fullmatch(r"[^\W\d_][\w ./:@()|=<>!'\[\]+*~,-]*|\d+[a-z]+", value) and value.isprintable()
        return value if plain and ": " not in value else DoubleQuotedScalarString(value)
    if not isinstance(value, dict | list):
        return value
    styled: CommentedMap | CommentedSeq
    if isinstance(value, dict):
        styled = CommentedMap((_key(name), _styled(item, name)) for name, item in value.items())
    else:
        styled = CommentedSeq(map(_styled, value))
    parts = value.values() if isinstance(value, dict) else value
    if key and not any(isinstance(part, dict | list) or "\n" in str(part) for part in parts):
        (styled.fa.set_flow_style if len(str(value)) <= _LONGEST_INLINE else styled.fa.set_block_style)()
    return styled


def _key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z_][\w-]*", name) else DoubleQuotedScalarString(name)
