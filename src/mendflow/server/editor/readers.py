"""The expressions that read a name, and how they are written for another name."""

import contextlib
import re
from collections.abc import Collection, Iterator

from mendflow.definition import tree
from mendflow.definition.checks.names import templates_of
from mendflow.definition.documents import Pointer
from mendflow.definition.expressions.expression import Expression, Malformed
from mendflow.definition.expressions.syntax import parse, split
from mendflow.definition.expressions.template import Condition, texts
from mendflow.definition.layout import ways

_PROBE = "_name_in_question"


def names_read(workflow: tree.Workflow) -> dict[Pointer, frozenset[str]]:
    """The names that each text reads, by the text's place. Texts that read none are left out."""
    found: dict[Pointer, frozenset[str]] = {}
    for at, _, expression, _ in _expressions(workflow):
        found[at] = found.get(at, frozenset()) | expression.names
    return found


def renamed(workflow: tree.Workflow, old: str, new: str) -> dict[Pointer, str]:
    """The texts that read `old`, as they are written to read `new`."""
    ids, result = {*workflow.trigger_ids, *ways(workflow)}, dict[Pointer, str]()
    for at, text, expression, start in reversed(list(_expressions(workflow))):
        if old in expression.names:
            now = result.get(at, text)
            result[at] = now[:start] + _respelt(expression.text, old, new, ids) + now[start + len(expression.text) :]
    return result


def in_braces(workflow: tree.Workflow, names: Collection[str]) -> dict[Pointer, str]:
    """The texts that read one of the names as `${name}`, with `{{ name }}` in its place.

    Without the step, the first would pass for plain text, and the second gets a finding.
    """
    result: dict[Pointer, str] = {}
    for at, text, expression, start in reversed(list(_expressions(workflow))):
        if expression.names.intersection(names) and (before := text[:start].rstrip()).endswith("${"):
            after = result.get(at, text)[start + len(expression.text) :].lstrip().removeprefix("}")
            result[at] = f"{before[:-2]}{{{{ {expression.text} }}}}{after}"
    return result


def _expressions(workflow: tree.Workflow) -> Iterator[tuple[Pointer, str, Expression, int]]:
    """Each expression with its place, the text that it stands in, and where it starts in that text."""
    for template in templates_of(workflow):
        for at, text in texts(template.source, template.pointer):
            with contextlib.suppress(Malformed):  # it has a finding already
                parts, done = split(text, template.style.ids), 0
                if isinstance(template, Condition) and all(isinstance(part, str) for part in parts):
                    parts = [parse(text, template.style.ids)]
                for part in parts:
                    written = part if isinstance(part, str) else part.text
                    start = text.index(written, done)
                    done = start + len(written)
                    if isinstance(part, Expression):
                        yield at, text, part, start


def _respelt(expression: str, old: str, new: str, ids: Collection[str]) -> str:
    """Renames a name in an expression. The parser tells the name from a field, a filter or a piece of quoted text."""

    def respelt(word: re.Match[str]) -> str:
        with contextlib.suppress(Malformed):
            if _PROBE in parse(expression[: word.start()] + _PROBE + expression[word.end() :], ids).names:
                return new if word[0] == old else word[0]
        return word[0]

    longer = sorted((id for id in ids if old in id and id != old), key=len, reverse=True)  # as `old-2`
    return re.sub(rf"(?<!\w)(?:{'|'.join(map(re.escape, [*longer, old]))})(?!\w)", respelt, expression)
