"""A workflow's `input`: the JSON Schema that a run's input must meet."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import islice
from typing import Any

from mendflow.base.values import Json
from mendflow.definition.documents import Pointer
from mendflow.definition.spelling import kind_of, quoted
from mendflow.definition.tree import Workflow

_MOST_MISTAKES = 20


def input_mistakes(workflow: Workflow, value: Json) -> list[str]:
    if workflow.input_schema is None:
        return []
    from referencing.exceptions import Unresolvable

    try:
        return [_describe(error) for error in islice(_validator(workflow).iter_errors(value), _MOST_MISTAKES)]
    except Unresolvable as error:
        return [_unresolvable(error.ref)]
    except ValueError as error:  # a pattern in a place that the schema's own check does not reach
        return [f"input: {error}"]
    except RecursionError:
        return ["input: it is nested too deeply, or its schema refers to itself without end"]


def schema_mistakes(schema: Json) -> Iterator[tuple[Pointer, str]]:
    """What is wrong with the schema itself, and where in it."""
    from jsonschema.exceptions import best_match
    from referencing import Registry
    from referencing.jsonschema import DRAFT202012, specification_with

    dialect = _dialect(schema)
    meta = dialect(dialect.META_SCHEMA, format_checker=dialect.FORMAT_CHECKER)
    errors = [best_match([error]) for error in meta.iter_errors(schema)]
    for error in errors:
        reason = (error.context or [error])[0].message  # of several allowed forms, the first is the usual one
        reason = str(error.cause or reason)
        yield tuple(error.absolute_path), f"`input` is not a valid JSON Schema: {reason}"
    if not errors:
        root = specification_with(dialect.META_SCHEMA["$schema"], DRAFT202012).create_resource(schema)
        yield from (((), _unresolvable(ref)) for ref in _dangling(root, Registry().resolver_with_root(root)))


def _dangling(resource: Any, resolver: Any) -> Iterator[str]:
    from referencing.exceptions import Unresolvable

    if isinstance(resource.contents, dict) and isinstance(ref := resource.contents.get("$ref"), str):
        try:
            resolver.lookup(ref)
        except (Unresolvable, ValueError, TypeError):
            yield ref
    for part in resource.subresources():
        yield from _dangling(part, resolver.in_subresource(part))


def _unresolvable(ref: str) -> str:
    return f"`input` refers to {quoted(ref)}, which is not in it; nothing is fetched, so put it under `$defs`"


def _dialect(schema: Json) -> Any:
    from jsonschema.validators import Draft202012Validator, validator_for

    from mendflow.definition.input_keywords import bounded

    named = isinstance(schema, dict) and isinstance(schema.get("$schema"), str)
    return bounded(validator_for(schema, Draft202012Validator) if named else Draft202012Validator)


@lru_cache(maxsize=1024)
def _validator(workflow: Workflow) -> Any:
    from referencing import Registry

    schema = workflow.input_schema
    dialect = _dialect(schema)
    if isinstance(schema, dict):  # else a `$ref` to the root would go back to the library's own keywords
        schema = {key: value for key, value in schema.items() if key != "$schema"}
    return dialect(schema, registry=Registry())  # an empty registry has no way to fetch


def _describe(error: Any) -> str:
    message, shown = error.message, repr(error.instance)
    if len(shown) > 80:
        message = message.replace(shown, kind_of(error.instance))
    return f"input{error.json_path[1:200]}: {message[:400]}"
