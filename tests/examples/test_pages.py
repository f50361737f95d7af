"""The examples in the README, the docs and the examples' own pages.

On every page, YAML blocks pass `check`, Python blocks compile, `mendflow` lines name real commands and options, and
links lead somewhere. A page that begins with `RUNS` is also played, block by block, in a folder of its own:

- a block whose first line is a comment with a file's name is saved as that file;
- any other `python` block is run;
- each line of an `sh` block is run, and exits with 0 or as its comment `# exits N` says. `INCIDENT`, `GROUP` and `RUN`
  stand for the newest one's id;
- a `text` block is part of what the last command printed, apart from ids and durations.
"""

import ast
import os
import re
import shlex
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import click
import pytest

import mendflow
from mendflow import cli
from mendflow.definition.documents import read_document
from mendflow.definition.project import load_texts
from mendflow.definition.schema import json_schema, settings_schema

RUNS = "<!-- The tests run this page's examples, in order. -->"
ROOT = Path(__file__).parents[2]
PAGES = sorted([ROOT / "README.md", *ROOT.glob("docs/**/*.md"), *ROOT.glob("examples/**/README.md")])
WORKFLOW_KEYS, SETTINGS_KEYS = json_schema()["properties"].keys(), settings_schema()["properties"].keys()


def pages(chosen):
    return pytest.mark.parametrize("page", chosen, ids=lambda page: str(page.relative_to(ROOT)))


def blocks(page):
    found = re.findall(r"^ *```(\w*)\n(.*?)^ *```", page.read_text(), re.DOTALL | re.MULTILINE)
    return [(language, textwrap.dedent(text)) for language, text in found]


def file_of(text):
    named = re.match(r"# ([\w./-]+\.(?:py|ya?ml|json))\b", text)
    return named and named[1]


def yaml_mistakes(text):
    document, mistakes = read_document(text, "block.yaml")
    if mistakes or not isinstance(document.value, dict):
        return mistakes
    keys, file = document.value.keys(), file_of(text)
    if file == "mendflow.yaml" or (not file and keys <= SETTINGS_KEYS):
        files = {"mendflow.yaml": text}
    elif file.startswith("workflows/") if file else "steps" in keys:
        files = {file or "workflows/example.yaml": text}
    elif not file and keys <= WORKFLOW_KEYS:
        files = {"workflows/example.yaml": text + "\nsteps: [{set: 0}]"}
    else:
        return []
    return [error for error in load_texts(files, "docs").errors if "has no such workflow" not in error.message]


def command_mistakes(text):
    for line in re.findall(r"(?:^|[\s|(])mendflow ([a-z].*)", text.replace("\\\n", " ")):
        command = cli.mendflow
        words = shlex.split(re.split(r" (?:--|\||&&|;) ", line)[0], comments=True)
        while isinstance(command, click.Group) and words and not words[0].startswith("-"):
            command = command.get_command(click.Context(command), words.pop(0))
            assert command is not None, line
        options = {name for option in command.params for name in (*option.opts, *option.secondary_opts)} | {"--help"}
        yield from (
            f"{word} in {line}" for word in words if word.startswith("--") and word.split("=")[0] not in options
        )


@pages(PAGES)
def test_examples_are_valid(page):
    for language, text in blocks(page):
        if language == "yaml":
            assert yaml_mistakes(text) == [], text
        elif language == "python":
            compile(text, str(page), "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
        elif language in ("sh", "bash", "shell", "console"):
            assert list(command_mistakes(text)) == []


@pages(PAGES)
def test_links_lead_to_files(page):
    targets = re.findall(
        r"\]\(([\w./-]+)(?:#[\w-]+)?\)", re.sub(r"```.*?```|`.*?`", "", page.read_text(), flags=re.DOTALL)
    )
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_index_lists_every_page():
    docs = ROOT / "docs"
    listed = {"index.md", *re.findall(r"^- \[.+?\]\((.+?)\)", (docs / "index.md").read_text(), re.MULTILINE)}
    assert {str(page.relative_to(docs)) for page in docs.rglob("*.md")} - listed == set()


def test_a_wrong_example_is_noticed():
    assert yaml_mistakes("steps: [{action: log, retyr: 3}]")
    assert yaml_mistakes("limits: {paylod: 1MB}")
    assert list(command_mistakes("mendflow run hello --inptu 1"))


class Reader:
    """Does what a page says."""

    def __init__(self, folder):
        self.folder = folder
        self.printed = ""
        self.env = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}

    def follow(self, language, text):
        if file := file_of(text):
            (self.folder / file).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / file).write_text(text)
        elif language == "python":
            self.run([sys.executable, "-c", text])
        elif language == "text":
            assert steady(text) in steady(self.printed), self.printed
        elif language == "sh":
            for line in text.replace("\\\n", "").splitlines():
                self.type(line)

    def type(self, line):
        if line.startswith("cd "):
            self.folder /= line.removeprefix("cd ")
            return
        exits = re.search(r"# exits (\d+)", line)
        line = re.sub(r"\b(INCIDENT|GROUP|RUN)\b", lambda word: self.newest(word[0]), line)
        self.run(["sh", "-c", line], int(exits[1]) if exits else 0)

    def newest(self, word):
        with mendflow.Engine(self.folder, background=False) as engine:
            if word == "RUN":
                return engine.runs(limit=1)[0].id
            return engine.incidents()[-1]["id" if word == "INCIDENT" else "group"]

    def run(self, command, exits=0):
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        done = subprocess.run(command, cwd=self.folder, env=self.env, text=True, **streams)
        self.printed = done.stdout
        assert done.returncode == exits, f"{command[-1]}\n{done.stdout}"


def steady(text):
    return re.sub(r"\b(?:[0-9a-f]{20}|\d[\d.]*m?s)\b", "…", text)


@pages([page for page in PAGES if page.read_text().startswith(RUNS)])
def test_examples_do_what_the_page_says(page, tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith("MENDFLOW_")]:
        monkeypatch.delenv(name)
    if (page.parent / "workflows").is_dir():
        shutil.copytree(page.parent, tmp_path, dirs_exist_ok=True, ignore=shutil.ignore_patterns(".*"))
    reader = Reader(tmp_path)
    for language, text in blocks(page):
        reader.follow(language, text)
    assert reader.printed
