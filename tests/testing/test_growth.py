"""Four times the definition takes about four times the work."""

import pytest
from definition.support import calls_made, check, project

from mendflow.explain import explain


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


def test_checking_grows_with_the_watchers():
    def work(count):
        watcher = {"triggers": [{"error": {"watch": "all"}}], "steps": []}
        return calls_made(lambda: check(**{f"w{n}": watcher for n in range(count)}))

    work(1)
    assert work(200) < 4.1 * work(50)
