import asyncio


async def test_keys_and_bursts_hold_on_temporal_when_a_worker_is_killed(cluster_of):
    key = "{{ input.who }}"
    steps = [
        {"action": "steps:crash_once", "idempotent": True},
        {"action": "steps:note", "with": {"what": "{{ input.who }}{{ input.n }}"}, "idempotent": True},
    ]
    burst = {"key": "{{ input.who }}{{ input.n // 10 }}", "period": 0.2}
    cluster = cluster_of({"main": {"sequential": {"key": key}, "debounce": burst, "steps": steps}})
    async with cluster.engine(background=False) as engine:
        runs = [await engine.start("main", {"who": "a", "n": n}, detach=True) for n in (10, 11, 20, 30, 31)]
    for _ in range(2):
        await asyncio.to_thread(cluster.add_worker)
    async with cluster.engine(background=False) as engine, asyncio.timeout(90):
        while (last := await engine.show(runs[-1].id)).ended_at is None:
            await asyncio.sleep(0.1)
    assert (last.status, last.starts) == ("completed", 2)
    assert (cluster.folder / "notes").read_text().split() == ["a11", "a20", "a31"]
    assert [worker.poll() for worker in cluster.workers].count(-9) == 1
