"""A process takes only the runs whose Python it has."""

import sys

import pytest

from mendflow import Engine


@pytest.fixture
def folders(tmp_path, monkeypatch):
    """Two folders of one project on one store. Only the first has the module."""
    monkeypatch.setenv("MENDFLOW_KEY", "a" * 43 + "=")
    for name in ("app", "bare"):
        (tmp_path / name / "workflows").mkdir(parents=True)
        (tmp_path / name / "mendflow.yaml").write_text("name: shop")
        (tmp_path / name / "workflows/main.yaml").write_text("steps: [set: 1, 'only_in_the_app:work']")
    (tmp_path / "app/only_in_the_app.py").write_text("def work(): return 'done'")
    yield lambda name, **options: Engine(tmp_path / name, store=tmp_path / "store.db", **options)
    sys.modules.pop("only_in_the_app", None)


async def test_a_run_waits_for_a_busy_process_that_has_its_code_and_is_stuck_once_there_is_none(folders):
    async with folders("bare") as bare:
        async with folders("app") as app:
            with app.hosting.taking_no_runs():
                run = await app.start("main")
                await bare.idle()
                assert ((await bare.show(run.id)).status, (await bare.show(run.id)).steps) == ("queued", [])
            assert (await bare.wait(run.id)).output == "done"
            app.core.intake.pauses += 1
            left = await app.start("main")
        await bare.wait(left.id)
        [incident] = await bare.incidents(all=True)
        assert (incident.kind, incident.run, "only_in_the_app" in incident.error.message) == ("stuck", left.id, True)
