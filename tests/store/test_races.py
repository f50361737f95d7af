"""The promises, with several processes racing on one PostgreSQL that is a network hop away."""

import asyncio
import json
import os
import sys
from collections import Counter

import psycopg
from support.cluster import write_project
from support.relay import relayed

PROCESSES = int(os.environ.get("MENDFLOW_RACERS", "3"))
ROUNDS = 3
GATE = 2
PYTHON = """
import asyncio, pathlib

def note(line):
    with open(pathlib.Path(__file__).with_name("effects"), "a") as file:
        file.write(line + "\\n")

async def occupy(gate):
    note(f"{gate} 1")
    await asyncio.sleep(0.03)
    note(f"{gate} -1")

async def fail():
    raise ValueError("no")

async def fail_once(name):
    if not (tried := pathlib.Path(__file__).with_name(f"tried{name}")).exists():
        tried.touch()
        raise ValueError("no")

async def nothing():
    pass
"""
WORKFLOWS = {
    "gated": {"concurrency": GATE, "steps": [{"action": "steps:occupy", "with": {"gate": "gated"}}]},
    "in_turn": {"sequential": True, "steps": [{"action": "steps:occupy", "with": {"gate": "in_turn"}}]},
    "by_key": {
        "sequential": {"key": "{{ 'one' }}"},
        "steps": [{"action": "steps:occupy", "with": {"gate": "by_key"}}],
    },
    "keyed": ["steps:nothing"],
    "fails": ["steps:fail"],
    "fails_quietly": ["steps:fail"],
    "told": {"triggers": [{"error": {"watch": "all"}}], "steps": ["steps:nothing"]},
    "throttled": {"triggers": [{"error": {"watch": ["fails"], "throttle": "1h"}}], "steps": ["steps:nothing"]},
    "mends": [{"action": "steps:fail_once", "with": {"name": "{{ input }}"}}],
    "recovers": {
        "triggers": [{"error": {"watch": ["mends"], "kinds": ["failed", "recovered"]}}],
        "steps": ["steps:nothing"],
    },
    "bursts": {"debounce": {"key": "{{ 'one' }}", "period": "1h"}, "steps": ["steps:nothing"]},
    "listens": [{"for_each": list(range(PROCESSES)), "steps": [{"wait_for": "go"}]}],
    "parent": [{"for_each": [1, 2, 3], "concurrency": 3, "steps": [{"call": "child"}]}],
    "child": {"concurrency": 2, "steps": ["steps:nothing"]},
    "inserts": [
        {
            "action": "datastore",
            "with": {"action": "insert", "table": "t", "key": "{{ input }}", "data": 1},
            "on_error": "ignore",
        }
    ],
    "ticks": {"triggers": [{"schedule": {"every": "1s", "overlap": "allow"}}], "steps": ["steps:nothing"]},
}
RACER = """
import asyncio, contextlib, json, sys
from mendflow import Engine, Refused

async def one_round(engine, n):
    async def listen():
        run = await engine.start("listens", key=f"{n}")
        await engine.signal(run.id, "go", 1)
        return await engine.wait(run.id)

    async def mend():
        run = await engine.run("mends", n, key=f"{n}")
        with contextlib.suppress(Refused):  # another process has come first
            await engine.redrive(run.incidents[0].id)

    return await asyncio.gather(
        engine.run("keyed", key=f"{n}"),
        engine.run("inserts", f"{n}"),
        listen(),
        mend(),
        engine.start("bursts", key=f"{n}" if n % 2 else None),
        *(engine.run(workflow) for workflow in ("gated", "in_turn", "by_key", "fails", "fails_quietly", "parent")),
    )

async def main(folder, url, rounds):
    async with Engine(folder, store=url, schedules=True) as engine:
        print(flush=True)
        await asyncio.to_thread(input)
        done = await asyncio.gather(*(one_round(engine, n) for n in range(int(rounds))))
        while len(await engine.runs(workflow="ticks", status="completed")) < 2:
            await asyncio.sleep(0.1)
        await engine.idle()
        print(json.dumps([keyed.id for keyed, *_ in done]), flush=True)
        await asyncio.to_thread(input)

asyncio.run(main(*sys.argv[1:]))
"""


async def race(folder, url):
    """Gives each process's runs of `keyed`."""
    pipes = {"stdin": asyncio.subprocess.PIPE, "stdout": asyncio.subprocess.PIPE}
    command = (sys.executable, "-c", RACER, folder, url, str(ROUNDS))
    racers = [await asyncio.create_subprocess_exec(*command, **pipes) for _ in range(PROCESSES)]

    async def all_go_on():
        said = [await racer.stdout.readline() for racer in racers]
        for racer in racers:
            racer.stdin.write(b"\n")
        return said

    try:
        async with asyncio.timeout(150):  # a wake-up that is lost ends here
            await all_go_on()
            said = await all_go_on()
            assert [await racer.wait() for racer in racers] == [0] * PROCESSES
        return [json.loads(line) for line in said]
    finally:
        for racer in racers:
            if racer.returncode is None:
                racer.kill()
                await racer.wait()


def most_at_once(effects, gate):
    inside = most = 0
    for name, change in map(str.split, effects):
        inside += int(change) * (name == gate)
        most = max(most, inside)
    return most


async def test_the_promises_hold_while_processes_race(tmp_path, postgres_url):
    write_project(tmp_path, WORKFLOWS, PYTHON)
    async with relayed(postgres_url, delay=0.001) as relay:
        keyed = await race(tmp_path, relay.url)
    each = PROCESSES * ROUNDS

    with psycopg.connect(postgres_url, options="-c search_path=mendflow") as connection:

        def ask(query):
            return connection.execute(query).fetchall()

        ended = Counter(ask("SELECT workflow, status FROM runs WHERE workflow NOT IN ('ticks', 'recovers')"))
        incidents = Counter(ask("SELECT run FROM incidents WHERE kind = 'failed'"))
        failed = Counter(ask("SELECT id FROM runs WHERE status = 'failed'"))
        told = Counter(ask("SELECT error_handler_for FROM runs WHERE workflow = 'told'"))
        slot = "(convert_from(input, 'UTF8')::json ->> 'scheduled_at')::timestamptz"
        slots = sorted(at.timestamp() for (at,) in ask(f"SELECT {slot} FROM runs WHERE workflow = 'ticks'"))
        assert ask("SELECT throttled FROM alerts") == [(each,)]  # a recovery removes its row
        counted = "convert_from(input, 'UTF8')::json -> 'incident' ->> "
        phases = f"SELECT {counted}'phase', sum(({counted}'occurrences')::int) FROM runs WHERE workflow = 'recovers'"
        assert dict(ask(f"{phases} GROUP BY 1")) == {"opened": ROUNDS, "recovered": ROUNDS}
        assert ask("SELECT starts FROM runs WHERE workflow = 'bursts'") == [(each - ROUNDS // 2 * (PROCESSES - 1),)]
        assert ask("SELECT count(*) FROM receipts") == ask("SELECT count(*) FROM records") == [(ROUNDS,)]
        assert ask("SELECT sum(runs) FROM queued_counts") == ask("SELECT count(*) FROM runs WHERE status = 'queued'")
        assert ask("SELECT id FROM runs WHERE recoveries > 0") == []

    assert ended == {
        **{(name, "completed"): each for name in ("gated", "in_turn", "by_key", "parent", "inserts")},
        **{(name, "completed"): ROUNDS for name in ("keyed", "listens")},
        **{(name, "failed"): each for name in ("fails", "fails_quietly")},
        ("child", "completed"): 3 * each,
        **{("mends", status): ROUNDS for status in ("failed", "completed")},
        ("bursts", "queued"): 1,
        ("told", "completed"): 2 * each + ROUNDS,
        ("throttled", "completed"): 1,
    }
    assert keyed == [keyed[0]] * PROCESSES
    assert failed == incidents == told
    assert [at - slots[0] for at in slots] == list(range(len(slots)))
    effects = (tmp_path / "effects").read_text().splitlines()
    assert (len(effects), most_at_once(effects, "in_turn"), most_at_once(effects, "by_key")) == (6 * each, 1, 1)
    assert most_at_once(effects, "gated") <= GATE
