from urllib.parse import unquote, urlsplit

import pytest
from definition.support import check, failure, project, workflow
from hypothesis import given, settings
from hypothesis import strategies as st

from mendflow.definition import tree
from mendflow.definition.compile import compile_workflow, workflow_source
from mendflow.definition.inputs import input_mistakes
from mendflow.definition.settings import HostSettings, Limits, Rule


def step(written, **keywords):
    return workflow([written], **keywords).steps[0]


def test_ids_come_from_actions_and_workflows_or_are_numbered():
    steps = [
        "shop.orders:Cart.add",
        {"call": "2 send.mail"},
        {"group": [{"group": [], "finalize": [{"set": 1}]}]},
        {"id": "set_2", "sleep": 1},
        {"set": 2},
        {"call": "{{ input }}"},
    ]
    found = tree.descend(workflow(steps, **{"2 send.mail": []}).steps, asides=True)
    assert [(each.id, each.numbered) for each in found] == [
        ("add", False),
        ("_2_send_mail", False),
        ("group_1", True),
        ("group_2", True),
        ("set_1", True),
        ("set_2", False),
        ("set_3", True),
        ("call_1", True),
    ]


@pytest.mark.parametrize(
    ("action", "params", "attempts", "timeout", "idempotent"),
    [
        ("a:b", {}, 1, 3600, False),
        ("http", {}, 1, 60, True),
        ("http", {"method": "put"}, 1, 60, True),
        ("http", {"method": "POST"}, 1, 60, False),
        ("slack", {}, 10, 3600, False),
        ("datastore", {}, 1, 3600, True),
        ("shell", {}, 1, 3600, False),
    ],
)
def test_an_action_has_its_own_defaults(action, params, attempts, timeout, idempotent):
    made = step(action)
    assert (made.retry.attempts, made.timeout.attempt, made.idempotent(params)) == (attempts, timeout, idempotent)


def test_a_step_beats_the_workflow_beats_the_project_and_calls_take_no_defaults():
    steps = ["a:x", {"action": "a:y", "retry": {"delay": "2s"}, "timeout": {"total": 9}, "idempotent": False}]
    first, second, call = workflow(
        {"defaults": {"retry": 4}, "steps": [*steps, {"call": "main"}]},
        {"defaults": {"retry": 7, "timeout": "5s", "idempotent": True}},
    ).steps
    assert (first.retry, first.timeout, first.idempotent({})) == (
        tree.Retry(attempts=4),
        tree.Timeouts(attempt=5),
        True,
    )
    assert second.retry == tree.Retry(attempts=3, delay=2, max_delay=200)
    assert (second.timeout, second.idempotent({})) == (tree.Timeouts(attempt=3600, total=9), False)
    assert (call.retry.attempts, call.timeout, call.params.render({})) == (1, tree.Timeouts(), {})


def test_a_plain_document_compiles_without_a_project():
    made = compile_workflow(workflow_source("backup", {"steps": [{"action": "shell", "timeout": "none"}]}))
    assert (made.name, made.steps[0].timeout.attempt) == ("backup", None)


def test_a_missing_field_is_no_match_only_where_errors_are_matched():
    when, names = "error.details.code == 5", {"error": {"details": None}, "input": {}}
    inner = {"action": "log", "when": "input.x", "retry": {"when": when}, "on_error": {"when": when}}
    guard = step({"try": [inner], "catch_when": when})
    (action,) = guard.steps
    for condition in (guard.catch_when, action.retry.when, action.on_error[0].when):
        assert condition.render(names) is False
        assert condition.render({"error": {"details": {"code": 5}}}) is True
    assert failure(action.when.render, names).type == "ExpressionError"
    broken = step({"set": 1, "on_error": {"when": "error + 1"}}).on_error[0].when
    assert failure(broken.render, names).type == "ExpressionError"


def test_longer_text_says_missing_only_in_a_route_or_an_error_workflow():
    text, whole, names = {"set": "id {{ input.id }}"}, {"set": "{{ input.id }}"}, {"input": {}}
    plain = step(text | {"on_error": {"steps": [text, whole]}})
    alert = workflow({"triggers": [{"error": None}], "steps": [text, whole]})
    assert failure(plain.value.render, names).type == "ExpressionError"
    for lenient, strict in (plain.on_error[0].steps, alert.steps):
        assert lenient.value.render(names) == "id <missing>"
        assert failure(strict.value.render, names).type == "ExpressionError"


def test_a_template_knows_the_names_that_it_reads():
    value = step({"set": ["{{ input.a | default(now()) }}", {"b": "x {{ vars[uuid()] }} {{ true }}"}]}).value
    assert value.names == {"input", "now", "vars", "uuid"}
    assert value.render({"input": {}, "vars": {"u": 1}, "now": lambda: "t", "uuid": lambda: "u"}) == [
        "t",
        {"b": "x 1 true"},
    ]


def test_shown_parameters_hide_each_expression_that_reads_a_secret():
    made = step({"action": "a:b", "with": {"a": "Bearer {{ secrets.A | trim }} {{ input }}", "b": "{{ secrets.A }}"}})
    assert made.shown_params.render({"input": 1}) == {"a": "Bearer *** 1", "b": "***"}
    assert step({"action": "a:b", "with": {"a": "secrets {{ input.secrets }}"}}).shown_params is None


def test_steps_render_to_what_the_interpreter_needs():
    assert step({"sleep": "{{ input }}m"}).seconds.render({"input": 2}) == 120
    assert failure(step({"wait_for": "a", "timeout": "{{ input }}"}).timeout.render, {"input": "x"}).type == "DataError"
    assert step({"fail": "{{ input }}"}).error.render({"input": 5}) == {
        "type": "WorkflowError",
        "message": "5",
        "details": None,
    }
    assert step({"fail": {"type": "Low", "details": [1]}}).error.render({}) == {
        "type": "Low",
        "message": "Low",
        "details": [1],
    }
    assert step({"for_each": [], "steps": [], "max_errors": "29%"}).max_errors(100) == 29
    assert step({"set": 1, "on_error": {"then": "resume", "output": None}}).on_error[0].output.render({}) is None


def url(written, value):
    names = {"input": value, "vars": {"api": "https://a.example"}}
    return step({"action": "http", "with": {"url": written}}).params.render(names)["url"]


@pytest.mark.parametrize(
    ("written", "value", "expected"),
    [
        ("{{ input }}", "https://a.example/../b?c", "https://a.example/../b?c"),
        ("{{ vars.api }}/{{ input }}?q={{ input }}", "../a b&", "https://a.example/..%2Fa%20b%26?q=..%2Fa%20b%26"),
        ("{{ vars.api }}{{ input | safe }}", "/a/b", "https://a.example/a/b"),
        ("https://{{ input }}/x", "a.example:8443", "https://a.example:8443/x"),
        ("https://{{ input }}.a.example/x", "b.example/", "https://b.example%2F.a.example/x"),
        ("https://u:{{ input }}@a.example:{{ 80 }}/", "p@/", "https://u:p%40%2F@a.example:80/"),
        ("{{ vars.api }}/../{{ input }}.json?q={{ input }}", "..", "https://a.example/../...json?q=.."),
    ],
)
def test_data_in_a_url_is_encoded_after_the_host(written, value, expected):
    assert url(written, value) == expected


@pytest.mark.parametrize(
    ("written", "value"),
    [
        ("{{ vars.api }}/a/{{ input }}/b", ".."),
        ("{{ vars.api }}/a/{{ input }}?x", "."),
        ("{{ vars.api }}/a/{{ input }}.{{ input }}", ""),
        ("{{ vars.api }}{{ input }}", ".b.example"),
    ],
)
def test_data_that_would_lead_a_url_elsewhere_is_an_error(written, value):
    assert failure(url, written, value).type == "ExpressionError"


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.text().filter(lambda text: text not in (".", "..")))
def test_any_text_stays_one_segment_of_a_url(text):
    parts = urlsplit(url("{{ vars.api }}/a/{{ input }}/b", text))
    assert (parts.netloc, [unquote(part) for part in parts.path.split("/")]) == ("a.example", ["", "a", text, "b"])


@pytest.mark.parametrize(
    ("action", "mode", "escaped"),
    [
        ("slack", None, "&lt;!a&gt;&amp;_."),
        ("telegram", "HTML", "&lt;!a&gt;&amp;_."),
        ("telegram", "MarkdownV2", r"<\!a\>&\_\."),
        ("telegram", "Markdown", r"<!a>&\_."),
        ("telegram", None, "<!a>&_."),
    ],
)
def test_data_in_a_message_is_not_markup(action, mode, escaped):
    for text, expected in (
        ("<b>*a*{{ input }}", f"<b>*a*{escaped}"),
        ("{{ input }}", escaped),
        ("{{ input | safe }}", "<!a>&_."),
    ):
        params = step({"action": action, "with": {"text": text, "parse_mode": mode, "to": "{{ input }}"}}).params
        assert params.render({"input": "<!a>&_."}) == {"text": expected, "parse_mode": mode, "to": "<!a>&_."}


def test_origins_are_those_written_out():
    urls = [
        "see HTTP://LocalHost/a and https://u:{{ secrets.P }}@[::1]:8443/b",
        "http://{{ input.host }}/ http://10.0.0.{{ input.n }}/ http://inner:{{ input.port }}/",
        "http://u:p@{{ input.host }}",
        "postgresql://db/shop",
    ]
    made = project(
        [{"action": "a:b", "with": {"urls": urls}}],
        {"vars": {"api": "http://127.0.0.1:81"}, "hosts": {"A.example": None, "b:25": {}, "https://c": {}}},
        other=[],
    )
    shared = {"http://127.0.0.1:81", "a.example", "b:25", "https://c:443"}
    assert made.workflows["other"].origins == shared
    assert made.origins == shared | {"http://localhost:80", "https://[::1]:8443", "postgresql://db:5432"}


def test_triggers_and_settings_are_compiled():
    made = project(
        """
        expect_success_every: 1d
        triggers:
          - webhook: {path: /in/, key: "{{ input.id }}", auth: {hmac: {style: stripe, secret: KEY}}}
          - schedule: {cron: "@daily", catchup: 2h}
          - error: {watch: [], throttle: 5m}
        steps: []
        """,
        """
        limits: {payload: 1MB, start_rate: 60/min}
        hosts: {a.example: {rate: 10/s, breaker: true}}
        notifications:
          - {rule: {failure_rate: 20%, cooldown: 2h}, slack: {webhook: "{{ secrets.HOOK }}"}}
        """,
    )
    main, (notification,) = made.workflows["main"], made.settings.notifications
    (hook,), (schedule,) = main.webhooks, main.schedules
    assert (hook.path, hook.signing, hook.secret, hook.key.render({"input": {"id": 7}})) == ("in", "stripe", "KEY", "7")
    assert (schedule.cron, schedule.catchup, main.expect_success_every) == ("0 0 * * *", 7200, 86_400)
    assert (main.error_trigger.watch, main.error_trigger.throttle) == ("all", tree.Throttle(every=300))
    assert made.settings.limits == Limits(payload=1_000_000, start_rate=1)
    assert made.settings.hosts == {"a.example": HostSettings(rate=10, breaker=True)}
    assert notification.rule == Rule(failure_rate=0.2, cooldown=7200)
    assert notification.channels["slack"].render({"secrets": {"HOOK": "h"}}) == {"webhook": "h"}


def test_a_step_and_a_handler_lead_back_to_their_lines():
    checked = check("steps:\n  - group:\n      - action: log\n        on_error:\n          - ignore\n")
    (inner,) = checked.project.workflows["main"].steps[0].steps
    places = [checked.place("main", node.pointer) for node in (inner, inner.on_error[0])]
    assert places == [("workflows/main.yaml", 3), ("workflows/main.yaml", 5)]


def test_input_mistakes_name_their_place_without_repeating_large_data():
    made = workflow({"input": {"required": ["sku"], "properties": {"n": {"items": {"type": "integer"}}}}, "steps": []})
    assert input_mistakes(made, {"sku": 1, "n": [1]}) == []
    assert input_mistakes(made, {"n": [1, "x" * 999]}) == [
        "input: 'sku' is a required property",
        "input.n[1]: text is not of type 'integer'",
    ]


def test_a_schema_is_never_fetched(tmp_path):
    (other := tmp_path / "other.json").write_text("true")
    made = compile_workflow(workflow_source("a", {"input": {"$ref": other.as_uri()}, "steps": []}))
    assert "nothing is fetched" in input_mistakes(made, {})[0]
