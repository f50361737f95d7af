import pytest
import yaml


def task(name, type, **parameters):
    return {"name": name, "type": type, "parameters": parameters}


def var(name, value):
    return task(name, "var/v1/set", value=value)


def flow(*tasks, inputs=(), **more):
    return {"inputs": [{"name": name, "required": True} for name in inputs], "tasks": list(tasks), **more}


FORMULAS = {
    "${n}": 7,
    "n is ${n}, ${user['full name']}": "n is 7, Ada L",
    "=n / 2": 3,
    "=n / 2.0": 3.5,
    "=-n + 2 * 3 ^ 2": 11,
    "=-n % 3": -1,
    "=split('a,,b,,', ',')": ["a", "", "b"],
    "=split('--', '[-]')": [],
    "=n + word": "7pear",
    "='#' + n + 1": "#71",
    "=n gt 5 and !(word == 'x') ? 'it''s' : 'no'": "it's",
    "=user.nick ?: 'none'": "none",
    "=word matches 'ea'": False,
    "=range(2, ${n})": [2, 3, 4, 5, 6, 7],
    "=join('-', sort({'b', 'C', 'a'}))": "C-a-b",
    "=put({a: 1}, 'b', size(split('x,y', ',')))": {"a": 1, "b": 2},
    "=remove({1, 2, 1}, 1)": [2, 1],
    "=set({1, 2}, 0, substring(word, 1, 3))": ["ea", 2],
    "=toMap({{key: 'k', value: indexOf(word, 'a')}})": {"k": 2},
    "=format(minusDays(parseDate('2030-03-01'), 1), 'dd.MM.yyyy')": "28.02.2030",
    "=format('%s of %d', word, n)": "pear of 7",
    "${nobody.knows}": "${nobody.knows}",
    "=nobody * 3": "=nobody * 3",
    "{{ 6 * 7 }} and {${n}}": "{{ 6 * 7 }} and {7}",
    "=": "=",
}


async def test_formulas_give_what_they_give_in_bytechef(bench):
    input = {"n": 7, "word": "pear", "user": {"full name": "Ada L", "nick": None}}
    run = await bench.run(flow(var("all", {formula: formula for formula in FORMULAS}), inputs=input), input)
    assert run.output == FORMULAS


@pytest.mark.parametrize(("total", "size"), [("9", "small"), (10, "large")])
async def test_a_variable_set_in_both_branches_has_one_step_of_its_name(bench, total, size):
    test = {"type": "number", "value1": "${total}", "operation": "GREATER_EQUALS", "value2": "10"}
    cases = {"caseTrue": [var("size", "large")], "caseFalse": [var("size", "small")]}
    check = task("check", "condition/v1", conditions=[[test]], **cases)
    run = await bench.run(flow(check, var("said", "a ${size} one"), inputs=["total"]), {"total": total})
    assert (bench.outputs("size"), run.output) == ([size], f"a {size} one")


@pytest.mark.parametrize("count", [3, 30])
@pytest.mark.parametrize(("key", "wanted"), [(2, "case 2"), (99, "other")])
async def test_a_branch_takes_the_first_equal_case(bench, count, key, wanted):
    cases = [{"key": number, "value": f"case {number}"} for number in range(count)] + [{"key": 2, "value": "late"}]
    pick = task("pick", "branch/v1", expression="${key}", cases=cases, default=[var("rest", "other")])
    assert (await bench.run(flow(pick, inputs=["key"]), {"key": key})).output == wanted


async def test_an_inner_loop_reads_the_outer_item_and_index(bench):
    cell = var("cell", "${rows.index}${rows.item}${columns.item}")
    rows = task("rows", "map/v1", items=["a", "b"], iteratee=[task("columns", "map/v1", items=[1, 2], iteratee=[cell])])
    run = await bench.run(flow(rows, outputs=[{"name": "grid", "value": "${rows}"}]))
    assert run.output == {"grid": [["0a1", "0a2"], ["1b1", "1b2"]]}


async def test_an_endless_loop_ends_at_its_break_and_terminate_ends_the_run(bench):
    stop = task(
        "stop",
        "condition/v1",
        rawExpression=True,
        expression="${spin.index} > 1",
        caseTrue=[task("out", "loopBreak/v1")],
    )
    spin = task("spin", "loop/v1", loopForever=True, iteratee=[stop, var("round", "${spin.index}")])
    await bench.run(flow(spin, task("end", "terminate/v1"), var("never", 1)))
    assert (bench.outputs("round"), bench.outputs("never")) == ([0, 1], [])


async def test_a_failing_task_is_retried_finalized_and_caught(bench, service):
    fetch = task("fetch", "httpClient/v1/get", uri=f"{service.url}/404")
    fetch |= {"maxRetries": 1, "timeout": "5S", "finalize": [var("tidy", "done")]}
    guard = task(
        "guard", "on-error/v1", **{"main-branch": [fetch, var("never", 1)], "on-error-branch": [var("plan", "B")]}
    )
    run = await bench.run(flow(guard))
    assert (run.output, len(service.seen), bench.outputs("tidy"), bench.outputs("never")) == ("B", 2, ["done"], [])


async def test_a_request_gives_its_body_and_its_credential_is_a_secret(bench, service, monkeypatch):
    send = task("send", "httpClient/v1/post", uri=f"{service.url}/200", headers={"Authorization": ["Bearer hunter22"]})
    send["parameters"] |= {
        "queryParameters": {"q": ["a b"]},
        "body": {"bodyContentType": "JSON", "bodyContent": {"n": "=1+1"}},
    }
    monkeypatch.setenv("MENDFLOW_SECRET_FLOW_AUTHORIZATION", "from-outside")
    run = await bench.run(flow(send, var("echo", "${send.query.q}")))
    assert service.seen == [{"query": {"q": "a b"}, "body": '{"n":2}', "auth": "Bearer from-outside"}]
    assert (run.output, "hunter22" in bench.yaml) == ("a b", False)


async def test_a_subflow_gets_its_inputs_and_gives_its_response(bench):
    answer = task("answer", "workflow/v1/responseToWorkflowCall", response={"twice": "=asked.n * 2"})
    bench.bring(flow(answer, var("after", 0), triggers=[task("asked", "workflow/v1/newWorkflowCall")]), "double")
    fork = task(
        "fork", "fork-join/v1", branches=[[task("sub", "subflow/v1", workflowUuid="double", inputs={"n": 4})], []]
    )
    assert (await bench.run(flow(fork, var("result", "${sub.twice}")))).output == 8


def test_triggers_are_kept(bench):
    weekly = task("weekly", "schedule/v1/everyDay", hour=9, minute=5, dayOfWeek=[2, 1], timezone="Europe/Berlin")
    bench.bring(
        flow(
            var("why", "${oops.execution.error.message}"),
            triggers=[task("oops", "workflow/v1/newWorkflowError"), weekly],
        )
    )
    written = yaml.safe_load(bench.yaml)
    assert written["triggers"] == [
        {"error": {}},
        {"schedule": {"cron": "5 9 * * MON,SUN", "timezone": "Europe/Berlin"}},
    ]
    assert written["steps"] == [{"id": "why", "set": "{{ input.execution.error.message }}"}]


def test_what_has_no_equivalent_is_a_placeholder_or_is_reported(bench):
    report = bench.bring(flow(var("a", 1) | {"colour": "red"}, task("crm", "acme/v2/add", size="=wobble(a)")))
    assert yaml.safe_load(bench.yaml)["steps"][1:] == [
        {"id": "wobble", "action": "placeholder:wobble", "with": {"arguments": ["{{ a }}"]}},
        {"id": "crm", "action": "placeholder:acme.add", "with": {"size": "{{ wobble }}"}},
    ]
    assert (report.runnable, len(report.todo), "`colour`" in bench.notes("dropped")) == (False, 2, True)


async def test_a_post_is_retried_as_often_as_the_task_asks(bench, service):
    run = await bench.run(flow(task("send", "httpClient/v1/post", uri=f"{service.url}/500") | {"maxRetries": 1}))
    assert (run.status, len(service.seen)) == ("failed", 2)


@pytest.mark.parametrize(("follow", "status"), [(False, 302), (True, 200)])
async def test_a_redirect_is_followed_only_if_asked(bench, service, follow, status):
    get = task("get", "httpClient/v1/get", uri=f"{service.url}/302", fullResponse=True, followRedirect=follow)
    assert (await bench.run(flow(get, var("status", "${get.statusCode}")))).output == status


async def test_mail_is_sent_as_html(bench, letters):
    fields = {"from": "a@example.com", "to": ["b@example.com"], "subject": "Hi", "content": "<b>${name}</b>"}
    await bench.run(flow(task("mail", "email/v1/send", **fields), inputs=["name"]), {"name": "Ada"})
    assert [letter.get_body(["html"]).get_content().strip() for letter in letters] == ["<b>Ada</b>"]


@pytest.mark.parametrize(
    "blocked",
    [
        task("get", "httpClient/v1/get", uri="https://example.com", wobble=1),
        task("get", "httpClient/v1/get", uri="https://example.com") | {"connections": {"httpClient": {"id": 1}}},
        task("loop", "loop/v1", items=[1], iteratee=[var("a", 1)]) | {"timeout": "5S"},
        task("loop", "loop/v1", items=[1], iteratee=[task("answer", "workflow/v1/responseToWorkflowCall", response=1)]),
    ],
)
def test_what_would_differ_is_a_placeholder(bench, blocked):
    assert (bench.bring(flow(blocked)).runnable, bench.yaml.count("action: placeholder:")) == (False, 1)
