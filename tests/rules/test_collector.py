import gc

from mendflow import Engine
from mendflow.engine.maintenance import garbage_collector
from mendflow.interpreter.frames import Frame


async def test_an_open_engine_relaxes_the_default_collector_and_leaves_a_chosen_one_alone(tmp_path, monkeypatch):
    monkeypatch.setattr(garbage_collector, "_engines", 0)  # other tests leave engines open, as a crash would
    before = gc.get_threshold()
    try:
        for chosen, while_open in ((700, 50_000), (1234, 1234)):
            gc.set_threshold(chosen)
            async with Engine(tmp_path):
                async with Engine(tmp_path):
                    pass
                assert gc.get_threshold()[0] == while_open
            assert gc.get_threshold()[0] == chosen
    finally:
        gc.set_threshold(*before)


def frames():
    return sum(type(each) is Frame for each in gc.get_objects())


async def test_a_failed_run_leaves_its_data_to_no_collection(tmp_path):
    (tmp_path / "workflows").mkdir()
    (tmp_path / "workflows/main.yaml").write_text("steps: [{try: [{fail: caught}], catch: [{set: 1}]}, {fail: last}]")
    async with Engine(tmp_path) as engine:
        before = frames()
        assert (await engine.run("main")).error.message == "last"
        assert frames() <= before
