import json
import subprocess
import sys

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import mendflow
from mendflow.base.errors import Refused
from mendflow.definition.project import load_project
from mendflow.importers import import_file

SMALL = {"tasks": [{"name": "a", "type": "var/v1/set", "parameters": {"value": 1}}]}
UNFINISHED = {"tasks": [{"name": "a", "type": "acme/v1/add"}]}
EXAMPLES = settings(max_examples=60, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('{"nodes": [], "connections": {}}', "an n8n export"),
        ("steps: [{set: 1}]", "a Mendflow workflow already"),
        ("", "empty"),
        ("<html>", "a web page"),
        (
            "tasks:\n- {name: a, type: loop/v1, parameters: {iteratee: 5}}",
            r"in.yaml:2: tasks\[0\].parameters.iteratee: a list",
        ),
        ("[" * 100, "64 levels"),
        ("#" * 5_000_001, "5 MB"),
        (json.dumps({"tasks": SMALL["tasks"] * 2001}), "2,000 tasks"),
    ],
    ids=lambda value: value[:20],
)
def test_a_file_that_cannot_be_imported_is_refused_with_the_cause(tmp_path, content, cause):
    (tmp_path / "in.yaml").write_text(content)
    with pytest.raises(Refused, match=cause):
        import_file(tmp_path / "in.yaml", tmp_path / "project")
    assert not (tmp_path / "project").exists()


def test_nothing_is_overwritten_unasked_or_written_outside_the_project(bench):
    bench.bring(SMALL)
    with pytest.raises(Refused, match="--force"):
        bench.bring(UNFINISHED)
    with pytest.raises(Refused, match="cannot be a workflow's id"):
        bench.bring(SMALL, workflow="a/../../../out")
    assert (bench.project / "workflows/flow.yaml").read_text() == bench.yaml
    assert not bench.bring(UNFINISHED, force=True).runnable


async def test_a_placeholder_holds_up_only_the_workflows_that_need_it(bench):
    bench.bring(UNFINISHED | {"triggers": [{"name": "oops", "type": "workflow/v1/newWorkflowError"}]}, "unfinished")
    bench.bring(SMALL, "fine")
    (bench.project / "workflows/caller.yaml").write_text("steps: [{call: unfinished}]")
    (bench.project / "workflows/handled.yaml").write_text("{error_workflow: unfinished, steps: [{set: 1}]}")
    async with mendflow.Engine(bench.project) as engine:
        assert [(await engine.run(workflow)).output for workflow in ("fine", "handled")] == [1, 1]
        for workflow in ("unfinished", "caller"):
            with pytest.raises(Refused, match=r"placeholder for `acme\.add`"):
                await engine.run(workflow)


def test_the_command_imports_and_then_check_refuses_but_explain_works(tmp_path):
    def command(*words):
        return subprocess.run([sys.executable, "-m", "mendflow", *words], cwd=tmp_path, capture_output=True, text=True)

    (tmp_path / "old one.json").write_bytes(
        b"\xef\xbb\xbf" + json.dumps(UNFINISHED, indent="\t").replace("\n", "\r\n").encode()
    )
    assert "a: `acme/v1/add`: Mendflow has no action for it" in command("import", "old one.json").stdout
    assert (command("check").returncode, command("explain", "old one").returncode) == (2, 0)


@EXAMPLES
@given(st.lists(st.sampled_from([*"{}$'\"\\#: \n\r\t-%&é\x85\u2028", "{{", "}}", "a", "null", "1"])).map("".join))
def test_literal_text_comes_out_as_it_went_in(bench, text):
    text = text.replace("${", "$ {")
    formula = "='" + text.replace("'", "''") + "' + a"
    value = {"alone": text, "before": text.rstrip("$") + "${a}.", "quoted": formula, text + "key": 0}
    bench.bring(
        {"tasks": [*SMALL["tasks"], {"name": "b", "type": "var/v1/set", "parameters": {"value": value}}]}, force=True
    )
    rendered = load_project(bench.project).project.workflows["flow"].steps[1].value.render({"a": 1})
    assert rendered == {"alone": text, "before": text.rstrip("$") + "1.", "quoted": text + "1", text + "key": 0}


@EXAMPLES
@given(st.lists(st.sampled_from([*'();."`[]+-=!&{}1a ', "if(", "get(", "1.x", "now", "var."])).map("".join))
def test_any_mapping_gives_a_valid_workflow(bench, mapping):
    flow = [
        {"id": 1, "module": "gateway:CustomWebHook"},
        {"id": 2, "module": "a:b", "mapper": {"x": "{{" + mapping + "}}"}},
    ]
    assert len(bench.bring({"flow": flow}, force=True).parts) == 2
    assert load_project(bench.project).errors == []


def test_an_import_that_would_break_the_project_is_refused(bench):
    hooked = {"flow": [{"id": 1, "module": "gateway:CustomWebHook"}]}
    bench.bring(hooked, "new order")
    for name in ("New Order", "new_order"):
        with pytest.raises(Refused, match="webhook path `new-order` is already used"):
            bench.bring(hooked, name)
