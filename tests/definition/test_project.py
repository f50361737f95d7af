import json
import subprocess
import sys

import pytest

from mendflow.definition import project as loading
from mendflow.definition.cache import Memory
from mendflow.definition.compile import compile_workflow
from mendflow.definition.project import Project, load_project

MAIN = "steps:\n  - action: shop:pay\n    with: {id: '{{ input.id }}'}\n    undo: [log]\n"


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


@pytest.fixture
def folder(tmp_path):
    (tmp_path / ".mendflow").mkdir()
    return write(tmp_path, {"workflows/main.yaml": MAIN, "mendflow.yaml": "vars: {a: 1}"})


def load(folder, inspect_action=None):
    return load_project(folder, inspect_action, cacheable=lambda data: b"canary" not in data)


def test_workflows_are_found_at_any_depth_and_nothing_else_is(tmp_path):
    names = ["a.yaml", "x/b.yml", "x/y/c.JSON", "notes.md", ".#a.yaml", ".old/a.yaml"]
    write(tmp_path / "shop", {f"workflows/{name}": '{"steps": []}' for name in names})
    (tmp_path / "shop/workflows/x/up").symlink_to("..")
    project = load_project(tmp_path / "shop").project
    assert (project.name, list(project.workflows), project.files["b"]) == ("shop", ["a", "b", "c"], "workflows/x/b.yml")


def test_an_empty_folder_is_a_project_and_a_missing_one_is_not(tmp_path):
    assert load(tmp_path).project.workflows == {}
    assert list(tmp_path.iterdir()) == []
    assert "no project folder" in load(tmp_path / "gone").errors[0].message


@pytest.mark.parametrize(
    ("file", "words"), [("workflows/old/main.yml", "already used by workflows/main.yaml"), ("mendflow.yml", "rename")]
)
def test_a_file_that_would_be_passed_over_is_an_error(folder, file, words):
    (error,) = load(write(folder, {file: "steps: []"})).errors
    assert error.file == file
    assert words in error.message


def test_a_file_that_cannot_be_opened_is_an_error(folder):
    (folder / "workflows/link.yaml").symlink_to("gone")
    assert [error.file for error in load(folder).errors] == ["workflows/link.yaml"]


def test_a_stored_source_gives_the_same_project_and_workflow(folder):
    project = load(folder).project
    main, restored = project.workflows["main"], Project.restore(json.loads(json.dumps(project.source)))
    assert (restored.name, restored.version, restored.settings) == (project.name, project.version, project.settings)
    assert (
        restored.workflows["main"].version
        == compile_workflow(json.loads(json.dumps(main.source))).version
        == main.version
    )


def test_a_version_follows_the_meaning_and_not_the_layout(folder):
    def version(files):
        return load(write(folder, files)).project.workflows["main"].version

    assert (
        version({})
        == version({"workflows/main.yaml": "# orders\n" + MAIN})
        != version({"mendflow.yaml": "vars: {a: 2}"})
    )


def test_an_unchanged_file_is_not_read_again_and_loses_no_finding(folder, monkeypatch):
    first = load(folder, lambda step: [f"no {step.action}"])
    monkeypatch.setattr(loading, "read_document", None)
    second = load(folder, lambda step: [f"no {step.action}"])
    assert [error.line for error in second.errors] == [2, 4]
    assert [warning.line for warning in second.warnings] == [4]
    assert (second.errors, second.warnings) == (first.errors, first.warnings)


def test_a_second_load_compiles_only_what_changed(folder):
    def workflows(files):
        checked = load_project(write(folder, files), memory=memory)
        fresh = load_project(folder)
        assert (checked.project.version, checked.warnings) == (fresh.project.version, fresh.warnings)
        assert checked.project.workflows["main"].version == fresh.project.workflows["main"].version
        return checked.project.workflows

    memory = Memory()
    first = workflows({"workflows/other.yaml": "steps: [log]"})
    second = workflows({"workflows/other.yaml": "steps: []"})
    assert (second["main"], second["other"].steps) == (first["main"], ())
    assert workflows({"mendflow.yaml": "defaults: {retry: 7}"})["main"].steps[0].retry.attempts == 7
    (folder / "mendflow.yaml").unlink()
    assert workflows({})["main"].steps[0].retry.attempts == 1


def test_a_remembered_file_is_checked_against_the_others_again(folder):
    memory = Memory()
    assert load_project(write(folder, {"workflows/other.yaml": "steps: [{call: main}]"}), memory=memory).errors == []
    (folder / "workflows/main.yaml").unlink()
    assert [error.file for error in load_project(folder, memory=memory).errors] == ["workflows/other.yaml"]


def test_a_cached_project_needs_no_heavy_library(folder):
    load(folder)
    script = """if True:
        import sys, pathlib
        from mendflow.definition.project import load_project
        project = load_project(pathlib.Path(sys.argv[1]), cacheable=lambda _: True).project
        print(project.workflows["main"].steps[0].params.render({"input": {"id": 7}}))
        print({"yaml", "ruamel", "jinja2", "jsonschema", "pydantic", "re2"} & sys.modules.keys())
    """
    assert subprocess.check_output([sys.executable, "-c", script, folder], text=True) == "{'id': 7}\nset()\n"


@pytest.mark.parametrize(
    "damage", [lambda text: text[:50], lambda text: text.replace("shop:pay", "shop:pax"), str.upper]
)
def test_a_damaged_cache_changes_nothing(folder, damage):
    version = load(folder).project.version
    cache = folder / ".mendflow/definitions.json"
    cache.write_text(damage(cache.read_text()))
    assert load(folder).project.version == version


def test_a_cache_that_cannot_be_written_changes_nothing(folder):
    (folder / ".mendflow/definitions.json").mkdir()
    assert load(folder).errors == []
    assert len(list((folder / ".mendflow").iterdir())) == 1


def test_a_document_with_a_secret_is_dropped_from_the_cache(folder):
    cache = folder / ".mendflow/definitions.json"
    load_project(write(folder, {"mendflow.yaml": "vars: {a: canary}"}), cacheable=lambda _: True)
    assert "canary" in cache.read_text()
    assert load(folder).project.settings.vars == {"a": "canary"}
    assert "canary" not in cache.read_text()
    assert json.loads(cache.read_text())


def test_a_load_that_cannot_tell_secrets_reads_the_cache_and_adds_nothing(folder, monkeypatch):
    version = load(folder).project.version
    kept = (folder / ".mendflow/definitions.json").read_bytes()
    with monkeypatch.context() as patch:
        patch.setattr(loading, "read_document", None)
        assert load_project(folder).project.version == version
    assert load_project(write(folder, {"mendflow.yaml": "vars: {a: canary}"})).project.settings.vars == {"a": "canary"}
    assert (folder / ".mendflow/definitions.json").read_bytes() == kept
