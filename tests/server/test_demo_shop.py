import time
from importlib.resources import files

from mendflow.definition.project import load_project
from mendflow.demo.traffic import sample_shop
from mendflow.engine import Engine
from mendflow.testing.drill import drill


def test_a_drill_of_the_demos_orders_starts_from_a_run_that_completes():
    assert drill(load_project(files("mendflow.demo") / "shop").project, "orders").notes == []


async def test_the_demos_last_day_has_ids_that_sort_by_time():
    with sample_shop() as traffic:
        await traffic.replay_last_day()
        async with Engine(traffic.folder, background=False) as engine:
            runs = sorted(await engine.runs(workflow="orders"), key=lambda run: run.id, reverse=True)
    hours_ago = [round((time.time() - run.started_at.timestamp()) / 3600) for run in runs]
    assert hours_ago == sorted(hours_ago)
    assert (hours_ago[0], hours_ago[-1]) == (0, 22)
