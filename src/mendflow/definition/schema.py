"""The file formats as JSON Schema, for editors."""

from mendflow.base.values import Json
from mendflow.definition.model import ACTION, SETTINGS, STEPS, WORKFLOW
from mendflow.definition.shapes import Record

_DIALECT = "https://json-schema.org/draft/2020-12/schema"


def json_schema() -> dict[str, Json]:
    """Of a workflow file."""
    bare = ACTION.schema() | {"description": "Short for `{action: NAME}`."}
    step = {"anyOf": [bare, *({"$ref": f"#/$defs/{kind}"} for kind in STEPS)]}
    kinds = {kind: record.schema() | {"description": record.keys[kind].description} for kind, record in STEPS.items()}
    return _of_file("Mendflow workflow", WORKFLOW) | {"$defs": {"step": step, **kinds}}


def settings_schema() -> dict[str, Json]:
    """Of `mendflow.yaml`."""
    return _of_file("Mendflow project", SETTINGS)


def _of_file(title: str, record: Record) -> dict[str, Json]:
    schema = record.schema()
    schema["properties"]["$schema"] = {"type": "string", "description": "Where an editor finds this schema."}
    return {"$schema": _DIALECT, "title": title, **schema}
