"""A worker on Temporal whose Python is edited."""

import asyncio


async def test_a_new_process_takes_over_and_the_attempt_in_flight_ends_in_the_old(cluster_of):
    cluster = cluster_of(
        {"main": [{"action": "steps:held", "with": {"what": "once"}}, "steps:pid"], "pid": ["steps:pid"]}
    )
    worker = cluster.add_worker("--grace", "0s")
    async with cluster.engine(worker=False) as engine, asyncio.timeout(40):
        run = await engine.start("main")
        while not (cluster.folder / "notes").exists():
            await asyncio.sleep(0.02)
        with (cluster.folder / "steps.py").open("a") as steps:
            steps.write("# edited\n")
        while "taken over" not in cluster.log.read_text():
            await asyncio.sleep(0.02)
        successor = (await engine.run("pid")).output
        (cluster.folder / "go").touch()
        assert (await engine.wait(run.id)).output == successor != worker.pid
    assert (cluster.folder / "notes").read_text() == "once\n"
    worker.terminate()
    assert worker.wait(30) == 0
