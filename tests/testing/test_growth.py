"""Work, counted in calls, grows no faster than the definitions."""

import pytest
from definition.support import calls_made, check, project

from mendflow.base.values import encode
from mendflow.explain import explain, wording
from mendflow.explain.loading import load
from mendflow.testing.reading import case_of
from mendflow.testing.stage import Stage


def actions(count):
    return [{"action": f"shop:do_{n}", "undo": [f"shop:undo_{n}"]} for n in range(count)]


def layers_of_calls(count):
    def calling(layer):
        return [{"call": f"w{layer}_{n}"} for n in range(2) if layer < count // 8]

    called = {f"w{layer}_{n}": calling(layer + 1) for layer in range(count // 8) for n in range(2)}
    return {"main": [*calling(0), "log"], **called}


SHAPES = {
    "long": lambda count: {"main": actions(count)},
    "loop": lambda count: {"main": [{"for_each": [1], "steps": actions(count)}]},
    "parallel": lambda count: {"main": [{"parallel": actions(count)}]},
    "router": lambda count: {"main": [{"router": [{"steps": [step]} for step in actions(count)]}]},
    "calls": layers_of_calls,
}


@pytest.mark.parametrize("shape", SHAPES)
def test_explaining_grows_with_the_steps(shape):
    small, large = (project(**SHAPES[shape](count)) for count in (25, 100))
    assert calls_made(lambda: explain(large, "main")) < 4.5 * calls_made(lambda: explain(small, "main"))


def test_an_explanation_as_json_grows_with_the_steps():
    small, large = (explain(project(main=actions(count)), "main") for count in (100, 400))
    assert len(encode(large)) < 4.5 * len(encode(small))
    first, *_, last = (step.paths[0].takers[0] for step in large.steps if step.role == "step")
    assert (first.skips[-1], first.more) == ("do_20", {"skips": 379})
    assert (last.leaves[0], last.more) == ("do_398", {"leaves": 379})
    assert "skips do_1, do_2, do_3, do_4 and 395 more" in wording.effects(first)


def test_checking_grows_with_the_watchers():
    def work(count):
        watcher = {"triggers": [{"error": {"watch": "all"}}], "steps": []}
        return calls_made(lambda: check(**{f"w{n}": watcher for n in range(count)}))

    work(1)
    assert work(200) < 4.1 * work(50)


def test_checking_grows_with_the_handlers_of_a_group():
    def work(count):
        steps = [{"id": f"s{n}", "set": n} for n in range(count)]
        handlers = [{"errors": "RateLimitError", "when": "error.attempts"}] * count
        return calls_made(lambda: check([{"group": steps, "on_error": handlers}]))

    work(1)
    assert work(200) < 4.1 * work(50)


def test_a_test_costs_little_more_in_a_project_of_many_workflows():
    def work(count):
        made = project(actions(1), **{f"w{n}": actions(1) for n in range(count)})
        stage, test = Stage(load(made)), {"workflow": "main", "mocks": {"do_0": "ok"}}
        return calls_made(lambda: stage.play(case_of(made, test)))

    work(0)
    assert work(100) - work(0) < 5 * 100
