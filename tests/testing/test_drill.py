from pathlib import Path

import pytest

from mendflow.base.errors import Refused
from mendflow.definition.project import load_project
from mendflow.testing.drill import drill
from mendflow.testing.running import run_tests

MISTAKES = Path(__file__).parents[2] / "examples/mistakes"


def found(result):
    """Without the cautions that almost every workflow gets, which have tests of their own."""
    usual = ("last-resort", "in-doubt")
    return {(each.kind, each.workflow, each.step) for each in result.findings if each.kind not in usual}


def outcome(result, step, fault):
    return next(row.outcome for row in result.rows if (row.step, row.fault) == (step, fault))


def test_the_five_planted_mistakes_pass_check_and_test_but_not_the_drill():
    assert load_project(MISTAKES).warnings == []
    assert run_tests(MISTAKES).failed == 0
    result = drill(MISTAKES, "orders")
    assert not result.passed
    assert found(result) == {
        ("broken-handler", "orders", "charge"),
        ("broken-handler", "orders", "release"),
        ("not-undone", "orders", "charge"),
        ("broken-handler", "shipping", "by_hand"),
        ("unheard", "receipt", None),
    }
    in_doubt = {each.step for each in result.findings if each.kind == "in-doubt"}
    assert in_doubt == {"reserve", "charge", "ship", "send_receipt"}


def test_a_sound_workflow_passes_and_each_undo_gets_a_second_fault(folder):
    steps = [{"action": f"a:do{n}", "retry": 2, "idempotent": True, "undo": [f"a:undo{n}"]} for n in range(3)]
    result = drill(folder.with_alert().workflow({"on_failure": "rollback", "steps": steps}), "main")
    assert (result.passed, found(result), result.unreached) == (True, set(), ["undo2"])
    assert [row.fault for row in result.rows if row.step == "do2"] == [
        *("transient", "outage", "permanent", "timeout", "crash")
    ]
    assert outcome(result, "do2", "transient").handled_by == ["retry"]
    assert (outcome(result, "do2", "outage").undone, outcome(result, "do2", "outage").told) == (
        ["do1", "do0"],
        ["alert"],
    )
    second = outcome(result, "undo1", "permanent")
    assert (second.undone, second.left_standing) == (["do0"], ["do1"])


@pytest.mark.parametrize(
    ("main", "alert", "expected", "passed"),
    [
        (["a:one"], None, ("unheard", "main", None), False),
        ([{"action": "a:one", "on_error": "break"}], ["a:page"], ("unheard", "main", "one"), False),
        (["a:one"], [{"set": "{{ input.mesage }}"}], ("broken-handler", "alert", "set_1"), False),
        (
            [{"action": "a:one", "on_error": {"then": "resume", "output": "{{ error.code }}"}}],
            ["a:page"],
            ("broken-handler", "main", "one"),
            False,
        ),
        ([{"action": "a:one", "on_error": "ignore"}, "a:two"], ["a:page"], ("dropped", "main", "one"), True),
        ([{"action": "a:one", "undo": ["a:back"]}, "a:two"], ["a:page"], ("not-undone", "main", "one"), True),
        (["a:one", "a:two"], [{"call": "main", "continue_on_error": True}], ("repeated", "main", "one"), True),
        (
            [{"action": "a:one", "on_error": {"then": "resume", "steps": [{"wait_for": "{{ error.type }}"}]}}],
            ["a:page"],
            ("never-ends", "main", None),
            True,
        ),
    ],
)
def test_each_kind_of_mistake_is_found(folder, main, alert, expected, passed):
    folder.workflow(main)
    if alert:
        folder.workflow({"triggers": [{"error": {"watch": "all"}}], "steps": alert}, "alert")
    result = drill(folder, "main")
    assert (found(result), result.passed) == ({expected}, passed)


@pytest.mark.parametrize(
    ("drilled", "remedy"),
    [("main", "the error workflow alert fails as well; add a notification"), ("alert", "add a notification")],
)
def test_an_error_workflow_is_not_the_remedy_where_it_cannot_help(folder, drilled, remedy):
    folder.workflow(["a:one"]).workflow(
        {"triggers": [{"error": {"watch": "all"}}], "steps": [{"call": "main"}]}, "alert"
    )
    (finding,) = (each for each in drill(folder, drilled).findings if each.kind == "unheard")
    assert finding.remedy.startswith(remedy)


def test_a_catch_that_raises_on_purpose_is_not_broken(folder):
    folder.with_alert().workflow([{"try": ["a:one"], "catch": [{"fail": "gave up"}]}])
    assert found(drill(folder, "main")) == set()


@pytest.mark.parametrize(
    ("until", "last"), [("page.body.next is null", None), ("kept.next == none", None), ("not page.body.next", False)]
)
def test_made_up_data_ends_a_loop_over_pages(folder, until, last):
    page = {"id": "page", "action": "http", "with": {"url": "https://example.com"}}
    rounds = [page, {"id": "kept", "set": {"next": "{{ page.body.next }}"}}]
    result = drill(folder.workflow([{"repeat": rounds, "until": until, "max": 3}]), "main")
    assert (result.notes, result.assumed["page"]) == ([], {"body": {"next": last}})


def test_made_up_data_reaches_a_guarded_step_rather_than_end_its_loop(folder):
    rounds = ["a:page", {"action": "a:save", "when": "page.next != null"}]
    result = drill(folder.workflow([{"repeat": rounds, "until": "page.next == null", "max": 3}]), "main")
    assert result.assumed["page"] == {"next": "sample"}


def test_with_no_test_the_data_is_made_up_to_reach_the_steps(folder):
    folder.with_alert().workflow(["a:pack", {"set": "{{ input.parcel.weight * 2 }}"}], "child").workflow(
        """
        input: {type: object, required: [count], properties: {count: {type: integer, minimum: 3}}}
        steps:
          - {id: fetch, action: http, with: {url: "https://example.com/{{ input.shop }}"}}
          - {id: orders, set: "{{ fetch.body.orders }}"}
          - for_each: "{{ orders }}"
            steps:
              - {if: "item.total > 100 and item.state == 'new'", then: ["a:review"], else: ["a:accept"]}
              - {call: child, with: {parcel: "{{ item.parcel }}"}}
          - {id: approval, wait_for: approve}
          - {action: "placeholder:sheets", with: {by: "{{ approval.name | upper }}"}}
        """
    )
    result = drill(folder, "main")
    assert result.notes == []
    assert result.assumed == {
        "input": {"count": 3, "shop": "sample"},
        "fetch": {"body": {"orders": [{"total": 101, "state": "new", "parcel": {"weight": 1}}]}},
        "message approve": {"name": "sample"},
    }
    assert {row.step for row in result.rows} == {"fetch", "review[0]", "child.pack", "sheets", "alert.slack"}
    assert result.unreached == ["accept"]


def test_each_test_adds_the_actions_that_only_it_reaches(folder):
    folder.with_alert().workflow([{"if": "input.big", "then": ["a:review"], "else": ["a:accept"]}])
    tests = [{"name": name, "input": {"big": name == "big"}} for name in ("big", "small", "tiny")]
    result = drill(folder.tests([*tests, {"name": "wrong"}]), "main")
    assert (result.based_on, result.unreached) == (["big", "small"], [])
    assert result.notes == ["Not used, as they fail: wrong"]
    with pytest.raises(Refused, match="No passing test"):
        drill(folder, "main", test="wrong")


@pytest.mark.parametrize("until", [{"until": "page.count > page.total"}, {}])
def test_a_loop_that_made_up_data_cannot_end_is_cut_short(folder, until):
    loop = {"id": "pages", "repeat": [{"id": "page", "action": "a:page"}], **until}
    result = drill(folder.workflow([loop, {"action": "a:last", "undo": ["a:back"]}]), "main")
    assert result.notes == ["On made-up data, `pages` in `main` is cut short after 20 rounds"]
    assert {row.step for row in result.rows} == {"page[0]", "last"}


def test_a_loop_that_only_a_fault_makes_endless_plays_all_its_rounds(folder):
    page = {"id": "page", "action": "a:page", "on_error": {"then": "resume", "output": {"done": False}}}
    loop = {"repeat": [page], "until": "index == 0 and page.done", "max": 30}
    result = drill(folder.workflow([loop]), "main")
    assert result.notes == []
    assert next(row for row in result.rows if row.fault == "permanent").outcome.status == "failed"
