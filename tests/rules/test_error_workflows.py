"""Who is told of a failure, how often, and with what."""

import asyncio

import pytest
from support.lab import do

from mendflow import StepError


def alert(trigger="watch: all", name="told"):
    return f"{{triggers: [{{error: {{{trigger}}}}}], steps: [{{action: x:{name}, with: {{all: '{{{{ input }}}}'}}}}]}}"


def told(lab):
    return [call.args["all"] for call in lab.of("told")]


def phases(lab):
    return [(each["incident"]["phase"], each["incident"]["occurrences"]) for each in told(lab)]


def test_handlers_start_together_and_the_caller_does_not_wait(make):
    lab = make("[{fail: no}]", {"told": do(takes=5), "too": do(takes=5)}, one=alert(), two=alert(name="too"))

    async def command(engine):
        run = await engine.run("main")
        waited = asyncio.get_running_loop().time()
        await engine.idle()
        return waited, await engine.show(run.id)

    waited, run = lab.within(command)
    assert (waited < 1, lab.log[1].at - lab.log[0].at < 1) == (True, True)
    assert [(each.workflow, each.error_handler_for) for each in run.handlers] == [("one", run.id), ("two", run.id)]


@pytest.mark.parametrize(
    ("main", "handler"),
    [
        ("[{fail: no}]", alert("")),
        ("[{fail: no}]", alert()[:-1] + ", enabled: false}"),
        ("[{fail: no}]", alert("watch: all, kinds: [incomplete]")),
        ("[{fail: no, on_error: break}]", alert()),
        ("[{fail: no, on_error: commit}]", alert("watch: all, kinds: all")),
        ("{steps: [{fail: no}], error_workflow: disabled}", alert()),
    ],
)
def test_a_handler_is_left_alone_unless_it_applies(make, main, handler):
    lab = make(main, alert=handler)
    assert (lab.run().handlers, lab.calls) == ([], [])


def test_the_projects_handler_does_not_handle_itself(make):
    lab = make(None, {"told": "Boom"}, {"error_workflow": "alert"}, alert=alert(""))
    assert (lab.run("alert").status, lab.calls) == ("failed", ["told"])


def test_what_a_handler_starts_starts_no_handler(make):
    handler = "{triggers: [{error: {watch: all}}], steps: [x:told, {call: main, wait: false}]}"
    lab = make("[{fail: no}]", alert=handler)
    run = lab.run()
    assert (lab.calls, len(lab.incidents()), len(run.handlers)) == (["told"], 2, 1)


def test_each_failed_redrive_is_told(make):
    lab = make("[{fail: no}]", alert=alert())
    first, second = lab.run(), lab.redrive()
    assert [each["execution"]["jobId"] for each in told(lab)] == [first.id, second.id]


@pytest.mark.parametrize(
    ("steps", "data"),
    [
        ("[x:bad]", {"id": 7}),
        ("[x:a, {id: s, set: 1}, x:bad]", 1),
        ("[x:a, {group: [x:bad]}]", "a"),
        ("[x:a, {for_each: [p], steps: [x:bad]}]", "p"),
        ("[{for_each: [p, q], steps: [{action: x:bad, when: index}, x:b]}]", "q"),
        ("[{for_each: [p], steps: [x:b, x:bad]}]", "b[0]"),
        ("[x:a, {parallel: [x:other, {group: [{sleep: 10ms}, x:bad]}]}]", "a"),
        ("[x:a, {action: x:bad, on_error: {steps: [x:h], then: stop}, finalize: [x:end]}]", "a"),
        ("[{for_each: [p], steps: [{action: x:bad, on_error: break}]}, x:after]", "p"),
        ("{steps: [x:a], output: '{{ input.nothing }}'}", "a"),
    ],
)
def test_last_data_is_the_latest_on_the_way_to_the_failed_step(make, steps, data):
    lab = make(steps, {"bad": "Boom"}, alert=alert("watch: all, kinds: all"))
    lab.run(input={"id": 7})
    assert told(lab)[0]["last_data"] == data


def test_without_data_no_details_are_passed_on(make):
    error = do(StepError("Declined", details={"card": "4111"}))
    lab = make("[{call: child}]", {"c": error}, child="[x:c]", alert=alert("watch: all, include_data: false"))
    lab.run(input={"card": "4111"})
    assert "card" not in str(told(lab))


def test_the_log_holds_the_last_thousand_steps(make):
    lab = make("[{for_each: '{{ input.list }}', steps: [{set: 1}]}, {id: last, fail: no}]", alert=alert())
    lab.run(input={"list": list(range(1100))})
    logs = told(lab)[0]["execution_logs"]
    assert (len(logs), logs[-1]["node"], logs[-1]["status"]) == (1000, "last", "error")


def test_a_storm_gives_one_alert_one_summary_and_one_recovery(make):
    def decline(call):
        return do(StepError(f"Order {call.args['id']} was declined"))

    lab = make(
        "[{action: x:pay, with: {id: '{{ input.id }}'}}]",
        {"pay": decline},
        alert=alert("watch: all, throttle: 10m, kinds: [failed, recovered]"),
    )
    lab.within(lambda engine: asyncio.gather(*(engine.run("main", {"id": f"A-{n}"}) for n in range(1000))))
    lab.drain()
    assert (phases(lab), [group.count for group in lab.ask("groups")]) == ([("opened", 1)], [1000])
    lab.now += 601
    lab.drain()
    assert phases(lab)[1:] == [("summary", 1000)]
    lab.script.clear()
    assert [run.status for run in lab.ask("redrive_all")] == ["completed"] * 1000
    assert ([phase for phase, _ in phases(lab)[2:]], lab.incidents()) == (["recovered"], [])


@pytest.mark.parametrize(("by", "alerts"), [("group", 3), ("workflow", 2), ("all", 1)])
def test_a_throttle_counts_by_its_span_and_sends_no_empty_summary(make, by, alerts):
    failing = "[{fail: '{{ input.why }}'}]"
    lab = make(failing, other=failing, alert=alert(f"watch: all, throttle: {{every: 1h, by: {by}}}"))
    for workflow, why in [("main", "down"), ("main", "declined"), ("other", "down")]:
        lab.run(workflow, {"why": why})
    assert len(told(lab)) == alerts
    lab.now += 3601
    lab.drain()
    assert phases(lab)[alerts:] == {"group": [], "workflow": [("summary", 2)], "all": [("summary", 3)]}[by]
    lab.run("other", {"why": "down"})
    assert phases(lab)[-1] == ("opened", 1)


def test_recovered_comes_when_the_last_incident_closes(make):
    lab = make("[x:a]", {"a": ["X", "X", "ok"]}, alert=alert("watch: all, kinds: all"))
    first, second = (lab.run().incidents[0] for _ in range(2))
    lab.redrive(first)
    assert phases(lab) == [("opened", 1)] * 2
    lab.ask("dismiss", second.id)
    assert [phase for phase, _ in phases(lab)[2:]] == ["recovered"]


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        ("order 12 took 3.5 ms", "order 9876 took 40 ms", True),
        ("no user 'ada'", "no user 'bob smith'", True),
        ("at 2026-01-02T03:04:05Z", "at 2027-11-12T13:14:15.123+01:00", True),
        ("job 123e4567-e89b-12d3-a456-426614174000 died", "job ffffffff-aaaa-4bbb-cccc-dddddddddddd died", True),
        ("ORD-1 is late", "ORD-22x is late", True),
        ("card declined", "card expired", False),
    ],
)
def test_a_group_ignores_what_varies(make, one, other, same):
    lab = make("[{fail: '{{ input.why }}'}]")
    first, second = (lab.run(input={"why": why}).incidents[0].group for why in (one, other))
    assert (first == second) == same


def test_a_module_that_cannot_be_imported_leaves_the_run_stuck_until_it_is_mended(make):
    lab = make("[x:a, {sleep: 1h}, 'shop:ship']", alert=alert("watch: all, kinds: [stuck]"))
    module, source = lab.folder / "shop.py", "async def ship(): return 'shipped'"
    module.write_text(source)
    run = lab.start()
    module.write_text("import a_library_that_is_missing")
    lab.now += 3601
    lab.drain()
    (incident,) = lab.incidents()
    assert (incident.kind, len(told(lab)), lab.show(run).ended_at) == ("stuck", 1, None)
    assert "a_library_that_is_missing" in incident.error.message
    module.write_text(source)
    assert ([run.output for run in lab.drain()], lab.incidents()) == (["shipped"], [])


def test_a_secret_is_never_stored_or_shown_in_clear(make, monkeypatch):
    monkeypatch.setenv("MENDFLOW_SECRET_KEY", "canary/one two")

    def echo(call):
        return do(returns=call.args, beat=call.args)

    def leak(call):
        return do(StepError(f"Bad key {call.args}", details=call.args, outcome_unknown=True))

    lab = make(
        """
      - {action: x:a, with: {key: "{{ secrets.KEY }}"}, undo: [{action: x:u, with: "{{ a }}"}]}
      - {action: datastore, with: {action: insert, table: t, data: "{{ a }}"}}
      - {for_each: ["{{ a }}"], steps: [{call: child, with: "{{ item }}"}]}
      - {action: x:bad, with: {key: "{{ secrets.KEY }}", from: "{{ a.key }}"}}""",
        {"a": echo, "bad": leak, "c": leak},
        child="[{action: x:c, with: '{{ input }}', on_error: break}]",
        alert=alert("watch: all, throttle: 1h"),
    )
    shown = [lab.run(), lab.preview(), lab.redrive(patch={"more": "canary/one two"}, assume="not-applied")]
    shown += [lab.ask("audit"), told(lab)]
    shown += [lab.rollback(assume="not-applied"), lab.ask("runs"), lab.ask("groups", all=True)]
    assert lab.args("u") == {"key": "canary/one two"}
    assert "canary" not in str(shown)
    assert not [file for file in lab.folder.rglob("*") if file.is_file() and b"canary" in file.read_bytes()]


def test_a_rotated_secret_keeps_the_key(make, monkeypatch):
    monkeypatch.setenv("MENDFLOW_SECRET_KEY", "the old one")
    lab = make("[{action: x:a, with: {key: '{{ secrets.KEY }}'}}]", {"a": ["Boom", "ok"]})
    lab.run()
    monkeypatch.setenv("MENDFLOW_SECRET_KEY", "the new one")
    lab.redrive()
    assert (lab.args("a"), lab.keys("a")) == ({"key": "the new one"}, 1)


def test_the_run_that_a_caller_gets_is_the_one_that_was_stored(make):
    lab = make("[x:a, {action: x:b, on_error: ignore, when: false}, x:bad]", {"bad": "Boom"}, alert=alert())
    given = lab.ask("run", "main", {"n": [1]})
    stored = lab.show(given)
    assert [each.input for each in given.handlers] == [each.input for each in stored.handlers] == told(lab)
    given.handlers = stored.handlers = []
    assert given == stored
