import itertools
import random

import pytest
from definition.support import project

from mendflow.base.errors import Refused
from mendflow.explain import explain
from mendflow.explain.loading import load
from mendflow.explain.mermaid import diagram
from mendflow.testing.expectations import undone
from mendflow.testing.reading import case_of
from mendflow.testing.stage import Stage

ALERT = {"triggers": [{"error": {"watch": "all", "kinds": "all"}}], "steps": [{"set": 1}]}


def paths(explanation, id):
    step = next(step for step in explanation.steps if step.id == id)
    return {error: path for path in step.paths for error in path.errors}


def random_workflow(chance):
    numbers = itertools.count()

    def handling():
        directive = chance.choice(["resume", "ignore", "break", "commit", "rollback", "stop"])
        picky = {"errors": chance.choice(["DataError", "TimeoutError"]), "then": directive}
        return chance.choice([{}, {}, {}, {"on_error": directive}, {"on_error": picky}, {"continue_on_error": True}])

    def steps(depth):
        return [step(depth) | handling() for _ in range(chance.randint(1, 3))]

    def step(depth):
        if depth == 0 or chance.random() < 0.5:
            number = next(numbers)
            policy = {"retry": chance.randint(1, 3), "idempotent": chance.random() < 0.5}
            return {"action": f"a:do{number}", **policy, **chance.choice([{}, {"undo": [f"a:undo{number}"]}])}
        return chance.choice(
            [
                lambda: {"group": steps(depth - 1)},
                lambda: {"try": steps(depth - 1), "catch": [{"set": 1}]},
                lambda: {"for_each": [1], "steps": steps(depth - 1)},
                lambda: {"router": [{"steps": steps(depth - 1)}, {"steps": steps(depth - 1)}]},
            ]
        )()

    return {"steps": steps(2), "on_failure": chance.choice(["stop", "rollback"])}


@pytest.mark.parametrize("seed", range(12))
def test_what_is_explained_is_what_the_engine_does(seed):
    made = project(random_workflow(random.Random(seed)), alert=ALERT)
    explanation, stage = explain(made, "main"), Stage(load(made))
    actions = [step.id for step in explanation.steps if step.action and step.role == "step"]
    parents = {step.id: step.parent for step in explanation.steps}

    def around(id):
        return {id} | around(parents[id]) if id else set()

    for id, kind in itertools.product(actions, ["transient", "permanent", "timeout", "crash"]):
        path = paths(explanation, id)[kind]
        (taker,) = path.takers
        played = stage.play(case_of(made, {"workflow": "main", "mocks": {id: kind}}))
        called = [call.step.id for call in played.calls]
        assert called.count(id) == path.attempts
        assert next(step.directive for step in played.run.steps if step.id == id) == taker.directive
        assert (played.run.status, played.told) == (taker.status, taker.told)
        assert any(incident.in_doubt for incident in played.incidents) == taker.in_doubt
        assert set(actions) - set(called) == {each for each in actions if around(each) & set(taker.skips)}
        finished = [each for each in taker.undoes if each in called and each != id]
        assert [name.partition("[")[0] for name in undone(played)] == finished


def test_a_handler_with_a_condition_is_followed_by_the_next_taker():
    handlers = [{"errors": "RateLimitError", "when": "{{ input.urgent }}", "then": "stop"}]
    made = project([{"action": "a:one", "on_error": handlers, "continue_on_error": True}])
    found = paths(explain(made, "main"), "one")
    assert [(each.when, each.directive) for each in found["RateLimitError"].takers] == [
        ("input.urgent", "stop"),
        (None, "continue"),
    ]
    assert [each.directive for each in found["permanent"].takers] == ["continue"]


def test_a_fallback_route_and_the_others_never_skip_or_undo_each_other():
    def route(name, **keys):
        return {"steps": [{"action": f"a:{name}", "undo": [f"a:undo_{name}"]}], **keys}

    routes = [route("one"), route("two"), route("spare", fallback=True)]
    explanation = explain(project({"on_failure": "rollback", "steps": [{"router": routes}]}), "main")
    takers = [paths(explanation, id)["permanent"].takers[0] for id in ("one", "two", "spare")]
    assert [(each.skips, each.undoes) for each in takers] == [(["two"], []), ([], ["one"]), ([], [])]


def test_the_longest_time_counts_attempts_waits_jitter_and_children():
    slow = {"action": "a:one", "timeout": 10, "retry": {"attempts": 3, "delay": 10, "jitter": 0.5}}
    capped = slow | {"id": "capped", "timeout": {"attempt": 10, "total": 50}}
    steps = [slow, capped, {"call": "child", "retry": {"attempts": 2, "delay": 0}}, {"wait_for": "x"}]
    explanation = explain(project(steps, child=[{"sleep": "1m"}]), "main")
    assert [step.longest for step in explanation.steps] == [75, 50, 120, None]


def test_the_line_of_a_step_and_the_notifications_are_named(folder):
    folder.write("mendflow.yaml", {"notifications": [{"events": ["JOB_FAILED"], "email": {"to": "a"}}]})
    explanation = explain(folder.workflow("name: A\nsteps:\n- placeholder:sheets"), "main")
    assert (explanation.steps[0].line, explanation.told) == (3, ["email notification"])
    with pytest.raises(Refused, match="did you mean `main`"):
        explain(folder, "mian")


def test_a_condition_cannot_break_out_of_a_diagrams_label():
    handler = {"when": 'error.message == "]) <b>|"', "then": "resume"}
    text = diagram(explain(project([{"id": "end", "action": "a:b", "on_error": handler}]), "main"))
    assert "error.message == #34;#93;#41; #60;b#62;#124;#34;" in text
    assert 's0["end"]' in text
