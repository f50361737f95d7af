import copy

import pytest
from definition.support import check, only_error, project
from hypothesis import given, settings
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from mendflow.definition.project import Project
from mendflow.definition.schema import json_schema, settings_schema

HANDLER = {"triggers": [{"error": {}}], "steps": []}


def reads(name):
    return {"set": f"{{{{ {name} }}}}"}


def loop(*steps, **keys):
    return {"for_each": [1], "steps": list(steps), **keys}


def watcher(**trigger):
    return {"triggers": [{"error": trigger}], "steps": []}


def test_every_mistake_of_a_project_is_reported_at_once():
    checked = check(
        """
        on_falure: rollback
        steps:
          - acton: shop:reserve
            retry: {attempts: 0, delay: soon}
          - set:
              held: "{{ reserve.id }}"
              late: "{{ charge.id }}"
              bad: "{{ reserve | lenght }}"
          - id: charge
            call: billing
            id: again
          - nothing
        """,
        "error_workflow: alrt\nlimits: {payload: big}",
        lambda step: ["no such action"] if step.action == "nothing" else [],
        alert=HANDLER,
        broken="steps: [",
    )
    expected = [
        ("mendflow.yaml", 1, "did you mean `alert`"),
        ("mendflow.yaml", 2, "not a size"),
        ("workflows/broken.yaml", 1, "not valid YAML"),
        ("workflows/main.yaml", 1, "did you mean `on_failure`"),
        ("workflows/main.yaml", 3, "did you mean `action`"),
        ("workflows/main.yaml", 4, "at least 1"),
        ("workflows/main.yaml", 4, "not a duration"),
        ("workflows/main.yaml", 7, "line 9 has not run yet"),
        ("workflows/main.yaml", 8, "did you mean `length`"),
        ("workflows/main.yaml", 10, "no such workflow"),
        ("workflows/main.yaml", 11, "repeated"),
        ("workflows/main.yaml", 12, "no such action"),
    ]
    for error, (file, line, words) in zip(checked.errors, expected, strict=True):
        assert (error.file, error.line) == (file, line)
        assert words in error.message


@pytest.mark.parametrize(
    ("main", "words"),
    [
        ("- log", "must be a map"),
        ("name: x", "needs `steps`"),
        ([{"id": "a"}], "no kind"),
        ([{"set": 1, "sleep": 1}], "exactly one kind"),
        ([{"set": 1, "retry": 3}], "belongs on `action`, `call`"),
        ([{"call": "main", "idempotent": True}], "belongs on `action`"),
        ([{"set": 1, "when": None}], "empty"),
        ([{"set": 1, "continue_on_error": "yes"}], "`true` or `false`"),
        ([{"set": 1, "id": "2nd try"}], "starts with a letter"),
        ([{"if": "true"}], "needs `then`"),
        ([{"for_each": [1]}], "needs `steps`"),
        ([loop(concurrency="{{ vars.n }}")], "cannot be an expression"),
        ([loop(max_errors="150%")], "percentage"),
        ([{"sleep": "soon"}], "not a duration"),
        ([{"action": "log", "timeout": 0}], "above zero"),
        ([{"action": "log", "with": "hello"}], "gives a map"),
        ([{"action": "log", "on_error": "rolback"}], "did you mean `rollback`"),
        ([{"action": "log", "on_error": {"errors": []}}], "matches nothing"),
        ([{"action": "log", "on_error": {"output": 1}}], "`then: resume`"),
        ([{"action": "log", "on_error": {"then": "stop", "redrive": 2}}], "`then: break`"),
        ({"steps": [], "on_error": {"steps": []}}, "needs `then`"),
        (["a:send", "b:send"], "already used on line 3; give this its own `id`"),
        ([{"action": "log", "finalize": ["log"]}], "already used"),
        ({"triggers": [{"id": "log", "nexus": {"operation": "o"}}], "steps": ["log"]}, "already used"),
        (["a:error"], "another `id`"),
        ([loop(**{"as": "input"})], "already in use"),
        ([{"set": "{{ 1 + }}"}], "not valid"),
        ([{"set": "{{ input.a && input.b }}"}], "write `and`"),
        ([{"set": "{{ input.a"}], "not closed"),
        ([reads("input.a.split(',')")], "write `| split`"),
        ([reads("input | round(1, 2, 3)")], "do not fit"),
        ([reads("now")], "write `now()`"),
        ([reads("lipsum()")], "no function"),
        ([reads("(" * 2000 + "1" + ")" * 2000)], "nested too deeply"),
        ([reads("1" + " + 1" * 3000)], "limit of 10,000"),
        ([{"set": 1, "when": "{{ input.n }} > 5"}], "always counts as true"),
        ([{"action": "log", "with": "{{ secrets }}"}], "one at a time"),
        ([{"action": "sql", "with": {"query": "select {{ input.id }}"}}], "`params`"),
        (["a:b", {"action": "sql", "with": {"query": "select ${b.id}"}}], "`params`"),
        ([{"action": "sql", "with": "{{ input }}"}], "`params`"),
        ([{"action": "telegram", "with": {"parse_mode": "{{ input }}"}}], "write it out"),
        ([{"exit": "loop"}], "no `for_each`"),
        ([loop({"set": 1, "finalize": [{"exit": "loop"}]})], "no `for_each`"),
        ({"input": {"type": "objekt"}, "steps": []}, "is not one of"),
        ([loop(concurrency="4")], "but is the text `4`"),
        ({"input": {"pattern": "("}, "steps": []}, "not a valid JSON Schema"),
        ({"input": {"items": {"$ref": "other.json"}}, "steps": []}, "nothing is fetched"),
        ({"triggers": [{"schedule": {"cron": "61 * * * *"}}], "steps": []}, "minute"),
        ({"triggers": [{"schedule": {"cron": "@daily", "every": "1d"}}], "steps": []}, "exactly one"),
        ({"triggers": [{"schedule": {"every": 5, "timezone": "Europe/Pari"}}], "steps": []}, "Europe/Paris"),
        ({"triggers": [{"webhook": {"path": "a"}}, {"webhook": {"path": "/a"}}], "steps": []}, "already used"),
        ({"triggers": [{"error": {}}, {"error": None}], "steps": []}, "at most one"),
    ],
    ids=lambda value: str(value)[:60],
)
def test_one_mistake_gives_one_error(main, words):
    assert words in only_error(main).message


@pytest.mark.parametrize(
    "inner",
    [
        *({"action": "a:b", "on_error": then} for then in ("break", "commit", "rollback", "stop")),
        {"group": [{"action": "a:b", "undo": ["a:c"]}]},
        {"exit": "workflow"},
    ],
)
@pytest.mark.parametrize("aside", ["on_error", "undo", "finalize"])
def test_an_aside_cannot_stop_or_undo_the_run(aside, inner):
    steps = {"steps": [inner]} if aside == "on_error" else [inner]
    assert "not allowed inside" in only_error([{"action": "log", aside: steps}]).message


@pytest.mark.parametrize(
    "main",
    [
        [{"if": "input", "then": ["a:x"], "else": [reads("x")]}, reads("[x, if_1, run, vars, now(), uuid()]")],
        [{"parallel": ["a:x", {"group": ["a:y"]}]}, reads("[x, y]")],
        [{"try": ["a:x"], "catch_when": "error and x", "catch": ["a:y", reads("error")]}, reads("y")],
        [loop(loop(reads("[row, item, index]")), **{"as": "row"})],
        [{"repeat": ["a:x", reads("[previous, index]")], "until": "x == previous"}],
        [{"wait_for": "go", "steps": ["a:x", reads("message")]}, reads("x")],
        [{"action": "a:x", "retry": {"when": "error"}, "undo": [reads("[x, error]")], "finalize": [reads("error")]}],
        [{"action": "a:x", "on_error": {"steps": ["a:y"], "then": "resume", "output": "{{ [y, error] }}"}}],
        [{"group": [loop("a:x", **{"as": "row"})], "on_error": {"when": "row and x", "steps": [{"exit": "loop"}]}}],
        {"steps": [loop("a:x")], "on_error": {"when": "item and index and x", "then": "stop"}},
        {"steps": ["a:x"], "finalize": [reads("[x, error]"), {"exit": "route"}], "output": "{{ x }}"},
        {"triggers": [{"id": "hook", "webhook": {"path": "a", "key": "{{ request }}"}}], "steps": [reads("hook")]},
        [{"action": "a:x", "with": {"a": "{{ secrets.A if 'A' in secrets else secrets['B'] }}"}}],
    ],
)
def test_a_name_that_can_be_in_scope_is_accepted(main):
    assert check(main).errors == []


@pytest.mark.parametrize(
    ("main", "name"),
    [
        *(([reads(name)], name) for name in ("item", "index", "previous", "message", "request", "error", "nobody")),
        ([reads("secrets.A")], "secrets"),
        ([{"call": "main", "with": "{{ secrets.A }}"}], "secrets"),
        ([{"action": "log", "when": "secrets.A"}], "secrets"),
        ([{"action": "a:x", "with": {"a": "${x.y}"}}], "x"),
        ([reads("later | default(1)"), "a:later"], "later"),
        ([loop("a:x"), reads("x")], "x"),
        ([{"for_each": "{{ item }}", "steps": []}], "item"),
        ([{"repeat": ["a:x"]}, reads("x")], "x"),
        ([{"parallel": ["a:x", reads("x")]}], "x"),
        ([{"set": 1, "on_error": {"steps": ["a:x"]}}, reads("x")], "x"),
        ([{"action": "log", "undo": ["a:x"]}, reads("x")], "x"),
        ([{"set": 1, "finalize": ["a:x"]}, reads("x")], "x"),
        ([{"set": 1, "on_error": {"when": "item"}}], "item"),
        ([{"try": [], "catch": []}, reads("error")], "error"),
        ([{"wait_for": "go"}, {"sleep": "{{ message }}"}], "message"),
        ({"steps": [], "finalize": ["a:x"], "output": "{{ x }}"}, "x"),
        ({"steps": ["a:x", "a:y"], "defaults": {"retry": {"when": "eror"}}}, "eror"),
    ],
)
def test_a_name_that_cannot_be_in_scope_is_refused(main, name):
    assert f"reads `{name}`" in only_error(main).message


@pytest.mark.parametrize(
    ("main", "others", "words"),
    [
        ({"error_workflow": "gone", "steps": []}, {}, "no such workflow"),
        ({"error_workflow": "plain", "steps": []}, {"plain": []}, "lacks the `error` trigger"),
        (HANDLER | {"error_workflow": "main"}, {}, "its own"),
        (watcher(watch=["gone"]), {}, "no such workflow"),
        (watcher(watch=["shop/gone"]), {}, "no such workflow"),
        (watcher(watch=["main"]), {}, "itself"),
        (watcher(watch=["quiet"]), {"quiet": {"error_workflow": "disabled", "steps": []}}, "disabled"),
    ],
)
def test_a_handler_that_cannot_work_is_refused(main, others, words):
    error = only_error(main, **others)
    assert error.file == "workflows/main.yaml"
    assert words in error.message


def test_a_watcher_may_name_other_projects():
    watch = ("billing/*", "*/*", "billing/invoices")
    assert project(watcher(watch=watch)).workflows["main"].error_trigger.watch == watch


PARKS = [{"action": "log", "on_error": "break"}]
UNDOES = [{"action": "a:x", "undo": ["a:y"]}]


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({"main": UNDOES}, "`on_failure`"),
        ({"main": {"steps": UNDOES, "on_failure": "stop"}}, None),
        ({"main": HANDLER}, "nothing uses"),
        ({"main": HANDLER, "settings": {"error_workflow": "main"}}, None),
        ({"main": HANDLER | {"enabled": False}, "settings": {"error_workflow": "main"}}, "will not start"),
        ({"main": PARKS}, "nobody is told"),
        ({"main": PARKS, "alert": watcher(watch="all")}, "nobody is told"),
        ({"main": PARKS, "alert": watcher(watch=[], kinds="all")}, None),
        ({"main": PARKS, "alert": watcher(kinds=["incomplete"]), "settings": {"error_workflow": "alert"}}, None),
        ({"main": PARKS, "top": [{"call": "main"}], "alert": watcher(watch=["top"], kinds="all")}, None),
        ({"main": PARKS, "settings": {"notifications": [{"events": ["JOB_WARNING"], "email": {"to": "a"}}]}}, None),
        ({"main": [{"for_each": "input.items", "steps": []}]}, "braces"),
        ({"main": [{"set": {"{{ input.key }}": 1}}]}, "a key stays"),
        ({"settings": {"vars": {"token": "{{ secrets.A }}"}}}, "stays text"),
    ],
)
def test_a_warning_fires_only_where_it_applies(files, words):
    checked = check(**files)
    assert checked.errors == []
    assert [words in warning.message for warning in checked.warnings] == ([True] if words else [])


EVERYTHING = {
    "name": "All",
    "input": {"type": "object", "properties": {"a": {"$ref": "#/$defs/a"}}, "$defs": {"a": True}},
    "defaults": {"retry": {"when": "error", "delay": "1s"}, "timeout": {"total": "1h"}},
    "triggers": [
        {
            "id": "hook",
            "webhook": {"path": "a", "key": "{{ hook }}", "auth": {"hmac": {"style": "github", "secret": "K"}}},
        },
        {"schedule": {"cron": "0 9 * * *", "timezone": "UTC"}},
        {"error": {"watch": ["x/*"], "kinds": "all", "throttle": {"every": 5, "by": "all"}}},
        {"nexus": {"operation": "all"}},
    ],
    "steps": [
        {
            "action": "http",
            "with": {"url": "a"},
            "retry": 2,
            "undo": ["a:b"],
            "on_error": [{"then": "break", "redrive": {}}],
        },
        {"if": "http", "then": [{"sleep": 1}], "else": [{"fail": {"type": "A"}}], "finalize": [{"set": None}]},
        {"try": [{"call": "main", "timeout": "1m"}], "catch": [{"exit": "workflow"}]},
        {"router": [{"when": "main", "steps": [{"group": []}]}, {"fallback": True, "steps": [{"parallel": []}]}]},
        loop({"repeat": [{"wait_for": "go", "timeout": "1d"}], "until": True}, max_errors="10%", **{"as": "row"}),
    ],
    "on_error": "stop",
    "timeout": "1d",
}
SETTINGS = {
    "name": "shop",
    "vars": {"a": 1},
    "defaults": {"retry": {"when": "error"}},
    "public_url": "https://flows.example.com/",
    "limits": {"start_rate": "5/s", "payload": "1MB"},
    "hosts": {"api.example.com": {"rate": "10/s"}},
    "notifications": [
        {"rule": {"failure_rate": "20%"}, "workflows": ["main"], "slack": {"webhook": "{{ secrets.A }}"}}
    ],
    "watchers": ["ops"],
}


def test_the_schemas_accept_what_check_accepts_and_catch_a_misspelt_key():
    assert check(EVERYTHING, SETTINGS).errors == []
    for schema, document in ((json_schema(), EVERYTHING), (settings_schema(), SETTINGS)):
        Draft202012Validator.check_schema(schema)
        Draft202012Validator(schema).validate(document)
        assert all(key["description"] for key in schema["properties"].values())
    assert not Draft202012Validator(json_schema()).is_valid({"steps": [{"group": [{"action": "log", "rerty": 1}]}]})


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


@settings(derandomize=True, deadline=None, max_examples=400)
@given(st.randoms(use_true_random=True))
def test_a_damaged_project_gives_findings_and_never_raises(random):
    documents = copy.deepcopy([EVERYTHING, SETTINGS])
    for _ in range(random.randint(1, 6)):
        owner, key = random.choice([place for document in documents for place in places(document)])
        if isinstance(owner, dict) and random.random() < 0.4:
            owner[random.choice([key + "x", "steps", "set", "id", "error", "when"])] = owner.pop(key)
        else:
            owner[key] = random.choice(
                [None, True, -1, 1e300, "", "x", "{{", "{{ a }}", [], [[]], [None], {}, {"a": 1}]
            )
    checked = check(*documents)
    if checked.project:
        assert Project.restore(checked.project.source).version == checked.project.version
    else:
        assert checked.errors and all(error.file and error.line for error in checked.errors)


@pytest.mark.parametrize("id", ["none", "None", "null", "true"])
def test_an_expression_cannot_seem_to_read_a_step_whose_id_is_a_constant(id):
    step = {"id": id, "set": 1}
    assert f"`{id}` is a constant" in check({"steps": [step, reads(f"[{id}]")]}).errors[0].message
    assert check({"steps": [step, reads(f"[input.{id}, '{id}', input is not none]")]}).errors == []
