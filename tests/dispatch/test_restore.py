import subprocess


async def test_a_run_whose_temporal_workflow_has_ended_is_held_and_then_goes_on(cluster_of, postgres_server):
    cluster = cluster_of({"main": [{"action": "steps:note", "with": {"what": "charge"}}]})
    programs, dump, notes = postgres_server._programs, cluster.folder / "dump", cluster.folder / "notes"
    async with cluster.engine(background=False) as engine:
        run = await engine.start("main", detach=True)
        subprocess.run([programs / "pg_dump", "-Fc", "-f", dump, cluster.store], check=True)
        await engine.drain()
    subprocess.run([programs / "pg_restore", "-1", "-c", "-d", cluster.store, dump], check=True)
    async with cluster.engine() as engine:
        await engine.idle()
        assert notes.read_text() == "charge\n"
        [hold] = await engine.incidents()
        await engine.redrive(hold.id)
        assert (await engine.wait(run.id)).status == "completed"
    assert notes.read_text() == "charge\n" * 2
