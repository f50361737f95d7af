"""Makes up an input and outputs that have the fields which the expressions read. It is a guess, and is shown as one."""

import math
import re
from collections.abc import Iterator

from mendflow.base.values import Json
from mendflow.definition import tree
from mendflow.definition.compile import is_computed
from mendflow.definition.expressions.template import Condition, Value
from mendflow.definition.layout import ways, work_of
from mendflow.definition.project import Project
from mendflow.testing.cases import Message

_KEY = r"""\.([^\W\d]\w*)|\.(\d{1,2})\b|\[(-?\d{1,2})\]|\['([^']*)'\]|\["([^"]*)"\]"""
_PATH = rf"([^\W\d]\w*(?:-\w+)*)((?:{_KEY})*)"
_WHOLE = re.compile(rf"(?:\{{\{{|\$\{{)\s*@?{_PATH}\s*\}}?\}}")
_READ = re.compile(rf"(?<![\w.'\"]){_PATH}")
_TEXT = "sample"
_NULL = object()  # a null that is wanted; None is no wish at all
_MOST_LEVELS = 8
_FORMATS = {
    "date-time": "2030-01-01T09:00:00Z",
    "date": "2030-01-01",
    "time": "09:00:00",
    "duration": "PT1H",
    "uuid": "00000000-0000-4000-8000-000000000000",
    "email": "sample@example.com",
    "uri": "https://example.com/",
}

# What follows a path in an expression, and a value that suits it.
_HINTS: tuple[tuple[str, Json], ...] = (
    (r"\|\s*(default|d)\(\s*-?\d", 1),
    (r"\|\s*(default|d)\b", _TEXT),
    (r"\|\s*(sum|min|max)\b(?!\s*\(attr)", [1]),
    (r"\|\s*(length|count|first|last|join|sort|unique|list|reverse|batch|flatten|select|reject)\b", [_TEXT]),
    (r"\|\s*(items|keys|values|dictsort|combine)\b", {}),
    (r"\|\s*(from_?json)", "{}"),
    (r"\|\s*\w*(date|time|shift)", "2030-01-01T09:00:00Z"),
    (r"\|\s*(int|float|round|abs|ceil|floor)\b|[-+*/%<>]", 1),
    (r"\|\s*bool\b", True),
)


class Assumptions:
    def __init__(self, project: Project) -> None:
        self._project = project
        self._wanted: dict[str, dict[str, Json]] = {}  # by workflow: the least that each name must hold
        self.outputs = {
            (workflow.id, id): shape
            for workflow in project.workflows.values()
            for id, shape in self._of(workflow).items()
            if id in ways(workflow)
        }

    def input(self, workflow: tree.Workflow) -> Json:
        wanted = self._of(workflow).get("input")
        return meeting(workflow.input_schema, wanted if isinstance(wanted, dict | list) else {})

    def messages(self, workflow: tree.Workflow) -> tuple[Message, ...]:
        wanted = self._of(workflow)
        waits = (step for step in tree.descend(workflow.steps) if isinstance(step, tree.WaitFor))
        messages, after = [], 0.0
        for step in waits:
            if not is_computed(step.message.source):
                after += _until_reminded(step)
                messages.append(
                    Message(step.message.source, wanted.get("message" if step.steps else step.id), after=after)
                )
        return tuple(messages)

    def _of(self, workflow: tree.Workflow) -> dict[str, Json]:
        if workflow.id in self._wanted:
            return self._wanted[workflow.id]
        wanted = self._wanted[workflow.id] = {}
        steps = ways(workflow).steps()
        templates = [each for step in steps for each in _templates(step)]
        templates += [rule.key for rule in (*workflow.keyed_rules(), *workflow.webhooks)]
        ends = {step.until for step in steps if isinstance(step, tree.Repeat)}
        guards = [each for each in templates if isinstance(each, Condition) and each not in ends]
        guarding = {_last_key(read) for guard in guards for read in _reads(guard)}
        for template in (*templates, workflow.output, *(handler.output for handler in workflow.on_error)):
            for read in _reads(template):
                # Reaching the steps behind a condition matters more than ending a loop early.
                may_end = template in ends and _last_key(read) not in guarding
                _want(wanted, read, _fitting(read, isinstance(template, Condition), may_end))
        for step in reversed(steps):  # what is wanted of a step is wanted of the data that it passes on
            match step:
                case tree.Set():
                    _pass_back(wanted, step.value.source, wanted.get(step.id))
                case tree.ForEach():
                    item = _merged(wanted.get("item"), wanted.get(step.alias or "item"))
                    _pass_back(wanted, step.items.source, [item or _TEXT])
                case tree.Sleep():
                    _pass_back(wanted, step.seconds.source, 1)
                case tree.Call() if child := self._project.workflows.get(step.workflow.source):
                    _pass_back(wanted, step.params.source, self.input(child))
        for trigger in workflow.trigger_ids:
            wanted["input"] = _merged(wanted.get("input"), wanted.get(trigger))
        wanted.update(_with_nulls(wanted))
        return wanted


def _until_reminded(step: tree.WaitFor) -> float:
    """How long a made-up message stays away, so that one reminder runs and the wait does not time out."""
    if step.remind is None or (step.timeout is not None and step.timeout.names):
        return 0
    timeout = math.inf if step.timeout is None else float(step.timeout.render({}))
    return 0 if timeout <= step.remind.every else (step.remind.every + min(timeout, 2 * step.remind.every)) / 2


def _templates(step: tree.Step) -> Iterator[tree.Template | None]:
    yield step.when
    yield from work_of(step)
    yield from (handler.output for handler in step.on_error)


def _reads(template: tree.Template | None) -> Iterator[re.Match[str]]:
    for _, expression in template.expressions() if isinstance(template, Value) else ():
        text, names = getattr(expression, "text", ""), getattr(expression, "names", ())
        yield from (read for read in _READ.finditer(text) if read[1] in names)


def _last_key(read: re.Match[str]) -> str:
    return str(re.findall(r"\w+", read[0])[-1])


def _fitting(read: re.Match[str], in_condition: bool, may_end: bool) -> Json:
    before, after = read.string[: read.start()].rstrip(), read.string[read.end() :].lstrip()
    ending = _ending(before, after) if may_end else None
    return _suiting(before, after, in_condition) if ending is None else ending


def _ending(before: str, after: str) -> Json:
    """What makes an `until` hold that waits for there to be no more, or each fault would play all `max` rounds."""
    if re.match(r"(is|==)\s*(null|none|None)\b", after):
        return _NULL
    return False if re.search(r"\bnot$", before) and re.match(r"$|and\b|or\b", after) else None


def _with_nulls(value: Json) -> Json:
    if isinstance(value, dict):
        return {key: _with_nulls(part) for key, part in value.items()}
    return list(map(_with_nulls, value)) if isinstance(value, list) else None if value is _NULL else value


def _suiting(before: str, after: str, in_condition: bool) -> Json:
    """A comparison with a constant is made to hold, so that the steps behind it are reached."""
    if equal := re.match(r"""(?:==|in\s*\[)\s*(?:'([^']*)'|"([^"]*)"|(-?\d{1,15})|(true|false))""", after):
        return int(equal[3]) if equal[3] else equal[4] == "true" if equal[4] else equal[1] or equal[2] or ""
    if bound := re.match(r"([<>])=?\s*(-?\d{1,15})", after):
        return int(bound[2]) + (1 if bound[1] == ">" else -1)
    if attribute := re.match(r"""\|\s*(sum|map|\w+attr|groupby)\(\s*(?:attribute\s*=\s*)?['"](\w+)""", after):
        return [{attribute[2]: 1}]
    for pattern, value in _HINTS:
        if re.match(pattern, after):
            return value
    if before.endswith(("+", "-", "*", "/", "%", "<", ">", "<=", ">=")):
        return 1
    return True if in_condition and re.match(r"$|and\b|or\b", after) else _TEXT


def _pass_back(wanted: dict[str, Json], source: Json, shape: Json) -> None:
    if isinstance(source, dict) and isinstance(shape, dict):
        for key in source.keys() & shape.keys():
            _pass_back(wanted, source[key], shape[key])
    elif isinstance(source, str) and shape is not None:
        # A list usually keeps its shape through filters.
        plain = re.sub(r"\|.*(?=\}\}$)", "", source) if isinstance(shape, list) else source
        if read := _WHOLE.fullmatch(plain.strip()):
            _want(wanted, read, shape)


def _want(wanted: dict[str, Json], read: re.Match[str], value: Json) -> None:
    for key in reversed(list(re.finditer(_KEY, read[2]))):
        found = key[key.lastindex or 0]
        value = [value] * max(int(found) + 1, 1) if key.lastindex in (2, 3) else {found: value}
    wanted[read[1]] = _merged(wanted.get(read[1]), value)


def _merged(one: Json, other: Json) -> Json:
    """The more telling of the two wins."""
    if isinstance(one, dict) and isinstance(other, dict):
        return {key: _merged(one.get(key), other.get(key)) for key in one | other}
    if isinstance(one, list) and isinstance(other, list):
        return [_merged(one[0], other[0])] * max(len(one), len(other)) if one and other else one or other
    return max(one, other, key=_weight)


def _weight(value: Json) -> int:
    if isinstance(value, dict | list):
        return 5 + isinstance(value, dict)
    return 0 if value is None else 1 if value == _TEXT else 2 if value is True else 3 if value == 1 else 4


def meeting(schema: Json, wanted: Json = None) -> Json:
    """A value that meets the common keywords of a JSON Schema, and is as like `wanted` as those allow."""
    return _meeting(schema, wanted, schema, 0)


def _meeting(schema: Json, wanted: Json, root: Json, level: int) -> Json:
    if not isinstance(schema, dict) or level > _MOST_LEVELS:
        return _TEXT if wanted is None else wanted
    if str(reference := schema.get("$ref", "")).startswith("#/"):
        target = root
        for key in reference.split("/")[1:]:
            target = target.get(key) if isinstance(target, dict) else None
        return _meeting(target, wanted, root, level + 1)
    if choices := schema.get("examples") or schema.get("enum") or [schema[key] for key in ("const",) if key in schema]:
        return wanted if wanted in choices else choices[0]
    if options := schema.get("oneOf") or schema.get("anyOf"):
        return _meeting({**schema, "oneOf": None, "anyOf": None} | (options[0] or {}), wanted, root, level + 1)
    types = schema.get("type") or ("object" if "properties" in schema or "required" in schema else None)
    match types[0] if isinstance(types, list) else types:
        case "object":
            given, known = wanted if isinstance(wanted, dict) else {}, schema.get("properties", {})
            keys = [*schema.get("required", ()), *given]
            keys = [key for key in keys if key in known or schema.get("additionalProperties", True)]
            return {key: _meeting(known.get(key), given.get(key), root, level + 1) for key in keys}
        case "array":
            items = wanted if isinstance(wanted, list) and wanted else [None]
            return [_meeting(schema.get("items"), items[0], root, level + 1)] * max(
                len(items), min(schema.get("minItems", 1), 100)
            )
        case "integer" | "number":
            number = wanted if type(wanted) is int else 1
            least = schema.get("minimum", schema.get("exclusiveMinimum", number - 1) + 1)
            return min(max(number, least), schema.get("maximum", max(number, least)))
        case "null":
            return None
        case "string" if schema.get("format") in _FORMATS:
            return _FORMATS[schema["format"]]
        case "string":
            return (wanted if isinstance(wanted, str) else _TEXT).ljust(min(schema.get("minLength", 0), 1000), "x")[
                : schema.get("maxLength")
            ]
        case "boolean":
            return wanted is not False
    return _TEXT if wanted is None else wanted
