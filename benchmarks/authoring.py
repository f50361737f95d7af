"""Explaining, editing, importing and computing, each at a small size, a usual one and ten times that.

Checks the results. The time must not grow faster than the size.
"""

import argparse
import contextlib
import json
import subprocess
import sys
import tempfile
import time
import urllib.request
from functools import partial
from pathlib import Path

import psutil
from engine import expect

from mendflow.definition.expressions.template import Style, Value
from mendflow.definition.project import load_project
from mendflow.explain import explain, mermaid
from mendflow.importers import import_file
from mendflow.secrets import Vault
from mendflow.server.diagram import diagram

STEPS = (10, 100, 1_000)
WORKFLOWS = (5, 50, 500)
LEVELS = 20
IDLE_SECONDS = 3


def log(id, **keys):
    return {"id": id, "action": "log", "with": {"message": f"{id} of {{{{ input.id }}}}"}, **keys}


def logs(count, prefix="s"):
    return [log(f"{prefix}{i}") for i in range(count)]


# Each shape gives a project's workflows, which have about `n` steps in all.


def long(n):
    return {"main": {"steps": logs(n)}}


def router(n):
    routes = [{"when": f"input.kind == {i}", "steps": [step]} for i, step in enumerate(logs(n))]
    return {"main": {"steps": [{"router": routes}]}}


def parallel(n):
    return {"main": {"steps": [{"parallel": logs(n)}]}}


def deep(n):
    steps, levels = [], min(LEVELS, n // 2)
    for level in range(levels):
        inner = [*logs(n // levels - 1, f"s{level}_"), *steps]
        handler = {"errors": ["RateLimitError"], "then": "ignore"}
        steps = [{"group": inner, "on_error": [handler]} if level % 2 else {"for_each": [1], "steps": inner}]
    return {"main": {"steps": steps}}


def guarded(n):
    """Every step has an undo, and two handlers."""

    def step(i):
        handlers = [{"errors": ["DataError"], "steps": [log(f"h{i}")], "then": "resume"}]
        handlers.append({"errors": ["RateLimitError"], "when": "error.attempts > 2", "then": "break"})
        return log(f"s{i}", retry=3, undo=[log(f"u{i}")], on_error=handlers)

    return {"main": {"on_failure": "rollback", "steps": [step(i) for i in range(n // 3)]}}


def calls(n):
    """Layers of five workflows, each of which calls all five of the next."""
    layers = min(n // 5, 20)

    def calling(layer, own):
        return {"steps": logs(own) + [{"call": f"w{layer}_{i}"} for i in range(5) if layer < layers]}

    own = max(n // (5 * layers) - 5, 1)
    called = {f"w{layer}_{i}": calling(layer + 1, own) for layer in range(layers) for i in range(5)}
    return {"main": calling(0, 1), **called}


def watched(n):
    trigger = {"error": {"watch": "all", "kinds": "all"}}
    watchers = {f"w{i}": {"triggers": [trigger], "steps": logs(1)} for i in range(n // 2)}
    return {"main": {"steps": logs(n // 2)}, **watchers}


def many(n):
    """Of `n` workflows."""
    return {name: {"steps": logs(10)} for name in ("main", *(f"w{i}" for i in range(n - 1)))}


SHAPES = (long, router, parallel, deep, guarded, calls, watched)


def write(folder, workflows):
    (folder / "workflows").mkdir(parents=True)
    for id, document in workflows.items():
        (folder / "workflows" / f"{id}.yaml").write_text(json.dumps(document, indent=1))


def timed(work):
    began = time.perf_counter()
    result = work()
    return time.perf_counter() - began, result


# Each workload gives its seconds, by the name of their row.


def reading(shape, folder, n):
    write(folder, shape(n))
    checking, checked = timed(lambda: load_project(folder))
    expect("errors", checked.errors, [])
    explaining, explanation = timed(lambda: explain(checked.project, "main"))
    expect("last resorts", {path.takers[-1].when for step in explanation.steps for path in step.paths}, {None})
    vault = Vault(None, environ={})
    drawing, (drawn, chart) = timed(
        lambda: (diagram(checked.project.workflows["main"], vault), mermaid.diagram(explanation))
    )
    expect("top-level steps", len(drawn.steps), len(checked.project.workflows["main"].steps))
    expect("the chart's outcome", "no handler → on_failure" in chart, True)
    name = shape.__name__
    return {f"check, {name}": checking, f"explain, {name}": explaining, f"diagrams, {name}": drawing}


@contextlib.contextmanager
def serving(folder):
    command = [sys.executable, "-m", "mendflow", "--project", folder, "--json"]
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    created = subprocess.run([*command, "tokens", "create", "bench", "--role", "editor"], check=True, **output)
    headers = {"authorization": f"Bearer {json.loads(created.stdout)['token']}", "content-type": "application/json"}
    with subprocess.Popen([*command, "serve", "--port", "0"], **output) as server:

        def ask(method, path, body=None):
            request = urllib.request.Request(url + path, body and json.dumps(body).encode(), headers, method=method)
            with urllib.request.urlopen(request) as reply:
                return json.load(reply)

        try:
            url = f"{json.loads(server.stdout.readline())['url']}/api/v1/projects/{folder.name}"
            yield ask, psutil.Process(server.pid)
        finally:
            server.terminate()


def edit_and_save(ask, name):
    opened = ask("GET", "/workflows/main/draft")
    change = {"op": "add_step", "into": ["steps"], "kind": "flow", "name": "set"}
    body = {"text": opened["sketch"]["text"], "change": change}
    adding, sketch = timed(partial(ask, "POST", "/workflows/main/draft", body))
    expect("the new step", (sketch["diagram"]["steps"][-1]["id"], "set_1" in sketch["fates"]), ("set_1", True))
    body = {"text": sketch["text"], "change": {"op": "set", "at": ["steps", 1, "with", "message"], "value": "new"}}
    setting, sketch = timed(partial(ask, "POST", "/workflows/main/draft", body))
    expect("the new value", sketch["document"]["steps"][1]["with"], {"message": "new"})
    body = {"text": sketch["text"], "version": opened["version"]}
    saving, saved = timed(lambda: ask("PUT", "/workflows/main/text", body))
    expect("saved text", saved["text"], sketch["text"])
    return {
        f"editor: add a step, {name}": adding,
        f"editor: set a field, {name}": setting,
        f"editor: save, {name}": saving,
    }


def editing(shape, folder, n):
    write(folder, shape(n))
    with serving(folder) as (ask, _):
        return edit_and_save(ask, shape.__name__)


def served_project(folder, n):
    write(folder, many(n))
    with serving(folder) as (ask, server):

        def status(id):
            return ask("POST", "/workflows/w0/runs?wait=true", {"id": id})["status"]

        status(0)
        seconds, statuses = timed(lambda: set(map(status, range(100))))
        expect("statuses", statuses, {"completed"})
        figures = {"a run of 10 steps, in a project": seconds / 100, **edit_and_save(ask, "in a project")}
        before = sum(server.cpu_times()[:2])
        time.sleep(IDLE_SECONDS)
        figures["an idle second, processor time"] = (sum(server.cpu_times()[:2]) - before) / IDLE_SECONDS
        (folder / "workflows/main.yaml").write_text(json.dumps({"steps": [{"set": "edited"}]}))
        figures["reload of one edited file"], _ = timed(lambda: ask("POST", "/reload"))
        expect("output", ask("POST", "/workflows/main/runs?wait=true", {"id": 0})["output"], "edited")
    return figures


def bytechef(n):
    def tasks(i):
        value = {"type": "var/v1/set", "parameters": {"value": f"=t{i - 1} + 1" if i else 0}}
        loop = {"type": "loop/v1", "parameters": {"items": [1], "iteratee": [value | {"name": f"i{i}"}]}}
        return value | {"name": f"t{i}"}, loop | {"name": f"l{i}"}

    return {"tasks": [task for i in range(n // 3) for task in tasks(i)]}


def make(n):
    def module(i):
        mapper = {"url": f"https://example.com/{{{{{i - 1}.data.id}}}}", "method": "get", "parseResponse": True}
        handler = {"id": n + i, "module": "builtin:Resume", "mapper": {"data": "{{upper(1.name)}}"}}
        return {"id": i, "module": "http:ActionSendData", "mapper": mapper, "onerror": [handler]}

    return {"flow": [{"id": 1, "module": "gateway:CustomWebHook"}, *map(module, range(2, n // 2 + 2))]}


def importing(format, folder, n):
    write(folder, {})
    (file := folder / "source.json").write_text(json.dumps(format(n), indent=1))
    seconds, report = timed(lambda: import_file(file, folder))
    expect("report", (report.format, report.todo, len(report.parts) >= n * 0.9), (format.__name__, [], True))
    return {f"import, {format.__name__}": seconds}


EXPRESSIONS = {
    "selectattr, map, sum": ("rows | selectattr('id', 'ge', 0) | map(attribute='one') | sum", lambda n: n),
    "sort, unique": ("rows | sort(attribute='name') | unique(attribute='name') | length", lambda n: n),
    "groupby": ("rows | groupby('team') | length", lambda _: 10),
    "map of a filter, join": ("rows | map(attribute='name') | map('upper') | join(',') | length", lambda n: 9 * n - 1),
    "select in a list": ("rows | rejectattr('id', 'in', rows | map(attribute='id')) | length", lambda _: 0),
    "map of a date filter": ("rows | map(attribute='at') | map('format_date', '%Y') | unique | length", lambda _: 1),
}


def computing(_, n):
    row = {"one": 1, "at": "2030-01-02T03:04:05Z"}
    rows = [row | {"id": i, "name": f"n{i * 7919 % n:07}", "team": i % 10} for i in range(n)]
    figures = {}
    for name, (text, wanted) in EXPRESSIONS.items():
        figures[name], result = timed(partial(Value(f"{{{{ {text} }}}}", Style()).render, {"rows": rows}))
        expect(name, result, wanted(n))
    return figures


WORKLOADS = {
    **{shape.__name__: (partial(reading, shape), "step", STEPS) for shape in SHAPES},
    **{f"edit_{shape.__name__}": (partial(editing, shape), "step", STEPS) for shape in (long, guarded)},
    "project": (served_project, "workflow", WORKFLOWS),
    **{format.__name__: (partial(importing, format), "task", STEPS) for format in (bytechef, make)},
    "expressions": (computing, "item", (1_000, 10_000, 100_000)),
}


def measure(workload, n):
    with tempfile.TemporaryDirectory() as scratch:
        return workload(Path(scratch) / "bench", n)


def table(names):
    print("| what | unit | sizes | ms | largest: µs per unit |\n" + "|---" * 5 + "|")
    for name in names:
        workload, unit, sizes = WORKLOADS[name]
        if not name.startswith(("edit", "project")):
            measure(workload, sizes[0])  # so that no figure includes an import
        results = [measure(workload, n) for n in sizes]
        for row, largest in results[-1].items():
            times = " / ".join(f"{1e3 * each[row]:,.1f}" for each in results)
            cells = [row, unit, " / ".join(f"{n:,}" for n in sizes), times, f"{1e6 * largest / sizes[-1]:,.1f}"]
            print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", help=f"default: all of {', '.join(WORKLOADS)}")
    table(parser.parse_args().workloads or WORKLOADS)
