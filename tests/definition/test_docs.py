import json
import re
from pathlib import Path

import pytest
from definition.support import check, render

from mendflow.definition.expressions.filters import FILTERS
from mendflow.definition.schema import json_schema, settings_schema

DOCS = Path(__file__).parents[2] / "docs/reference"
EXPRESSIONS, WORKFLOWS = ((DOCS / name).read_text() for name in ("expressions.md", "workflows.md"))


@pytest.mark.parametrize(("written", "gives"), re.findall(r"^\| `(.*\{\{.*)` \| `(.*)` \|$", EXPRESSIONS, re.MULTILINE))
def test_an_example_gives_what_its_table_says(written, gives):
    assert render(written.replace(r"\|", "|")) == json.loads(gives)


@pytest.mark.parametrize("page", [EXPRESSIONS, WORKFLOWS], ids=["expressions", "workflows"])
def test_the_example_workflow_passes_check(page):
    (example,) = re.findall(r"```yaml\n(.*?)```", page, re.DOTALL)
    checked = check(example)
    assert checked.errors + checked.warnings == []


def test_every_filter_and_key_is_documented():
    schemas = json.dumps([json_schema(), settings_schema()])
    keys = set()
    json.loads(schemas, object_hook=lambda part: keys.update(part.get("properties", ())) or part)
    assert "max_errors" in keys
    assert keys - set(re.findall(r"\w+", WORKFLOWS)) == {"$schema"}
    assert FILTERS.keys() - set(re.findall(r"\w+", EXPRESSIONS)) == set()
