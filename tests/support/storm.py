"""A storm of runs on three workers, through every fault that a cluster must survive. Prints one JSON line.

cd tests && nice ../.venv/bin/python -m support.storm 2000
"""

import asyncio
import json
import os
import signal
import sys
import tempfile
import time
from collections import Counter
from datetime import datetime
from pathlib import Path

import psycopg
from support import postgres, temporal
from support.cluster import Cluster, write_project

from mendflow.store.database import StoreError

LEASE = 5
STEPS = """
import asyncio, os, pathlib, mendflow

async def effect(what):
    with pathlib.Path(__file__).with_name("effects").open("a") as effects:
        print(mendflow.context().run_id, what, os.getpid(), file=effects)
    await asyncio.sleep(0.2)
"""


def effect(name, **more):
    return {"id": name, "action": "steps:effect", "with": {"what": name}, "timeout": {"total": "8m"}} | more


WORKFLOWS = {
    "order": {
        "timeout": "9m",  # a clock that is 10 minutes off would set it off
        "steps": [
            effect("charge"),
            {"sleep": "1500ms", "when": "input.n % 3 == 0"},
            effect("look", idempotent=True),
            {"fail": "Out of stock", "when": "input.n % 4 == 0"},
            effect("ship"),
        ],
    },
    "alert": {"triggers": [{"error": {"watch": ["order"]}}], "steps": [effect("page")]},
    "tick": {"triggers": [{"schedule": {"every": "2s", "overlap": "allow"}}], "steps": [{"set": 1}]},
    "approval": [{"wait_for": "approved"}, effect("approve")],
}


class Storm:
    def __init__(self, folder, size, database, service):
        write_project(folder, WORKFLOWS, STEPS)
        self.size, self.database, self.service = size, database, service
        self.cluster = Cluster(folder, database.new_database(), service.address, MENDFLOW_LEASE=f"{LEASE}s")
        self.accepted = []

    async def blow(self):
        with self.cluster as cluster:
            for clock_off in (0, 0, 600):
                self.add_worker(clock_off)
            async with cluster.engine(background=False) as engine:
                approval = await engine.start("approval", detach=True)
                faults = [self.kill, self.freeze, self.restart_temporal, self.kill, self.restart_postgres, self.kill]
                faults.append(self.terminate_by_hand)
                for number, fault in enumerate(faults, 1):
                    await asyncio.gather(
                        *map(
                            self.start,
                            [engine] * (upto := self.size * number // len(faults)),
                            range(len(self.accepted), upto),
                        )
                    )
                    await asyncio.to_thread(fault)
                    print(
                        fault.__name__,
                        dict(self.query("SELECT status, count(*) FROM runs GROUP BY 1")),
                        file=sys.stderr,
                    )
                    await asyncio.to_thread(self.until, "count(*) FILTER (WHERE status = 'queued') < 100")
                await engine.signal(approval.id, "approved")
                await asyncio.to_thread(self.until, "bool_and(ended_at IS NOT NULL OR workflow = 'tick')")
                assert all(worker.poll() is None for worker in cluster.workers), cluster.log.read_text()
                return self.count(await engine.runs(), await engine.incidents(all=True), approval.id)

    async def start(self, engine, number):
        while True:
            try:
                return self.accepted.append(
                    (await engine.start("order", {"n": number}, key=str(number), detach=True)).id
                )
            except StoreError:
                await asyncio.sleep(0.1)

    def add_worker(self, clock_off=0):
        self.cluster.add_worker("--slots=20", clock_off=clock_off).clock_off = clock_off

    def query(self, sql):
        with psycopg.connect(self.cluster.store, options="-c search_path=mendflow") as connection:
            return connection.execute(sql).fetchall()

    def until(self, condition):
        """However long a busy machine takes, as long as orders keep ending."""
        ended, deadline = None, 0
        while not self.query(f"SELECT {condition} FROM runs")[0][0]:
            assert self.cluster.workers, "The storm was interrupted"
            if ended != (ended := self.query("SELECT count(ended_at) FROM runs WHERE workflow = 'order'")):
                deadline = time.monotonic() + 300
            assert time.monotonic() < deadline, self.query("SELECT * FROM runs WHERE ended_at IS NULL LIMIT 5")
            time.sleep(0.2)

    def busy_worker(self):
        """One that has just begun an effect. Any will do if the work is over before one is seen."""
        effects = self.cluster.folder / "effects"
        with effects.open("a+") as news:
            for _ in range(1000):
                pids = news.read().split()[2::3]
                if found := [worker for worker in self.cluster.workers if str(worker.pid) in pids]:
                    return found[0]
                time.sleep(0.01)
        return self.cluster.workers[0]

    def kill(self):
        self.cluster.kill(worker := self.busy_worker())
        self.add_worker(worker.clock_off)

    def freeze(self):
        (worker := self.busy_worker()).send_signal(signal.SIGSTOP)
        time.sleep(LEASE + 3)
        worker.send_signal(signal.SIGCONT)

    def restart_temporal(self):
        self.busy_worker()
        self.service.stop()
        self.service.start()

    def restart_postgres(self):
        self.busy_worker()
        self.database.stop()
        time.sleep(1)
        self.database.start()

    def terminate_by_hand(self):
        ((waiting,),) = self.query("SELECT id FROM runs WHERE workflow = 'approval'")
        self.busy_worker()
        newest = self.query("SELECT id FROM runs WHERE ended_at IS NULL ORDER BY id DESC LIMIT 3")
        for (id,) in newest:
            self.service.command("workflow", "terminate", f"--workflow-id={id}")
        done = self.service.command("workflow", "terminate", f"--workflow-id={waiting}")
        assert done.returncode == 0, done.stderr

    def count(self, runs, incidents, approval):
        by_id = {run.id: run for run in runs}
        orders = [run for run in runs if run.workflow == "order"]
        failed = [run for run in runs if run.status == "failed"]
        effects = Counter(
            tuple(line.split()[:2]) for line in (self.cluster.folder / "effects").read_text().splitlines()
        )
        handlers = Counter(run.error_handler_for for run in runs if run.workflow == "alert")
        due = [run.id for run in failed if run.workflow == "order"]
        slots = Counter(
            datetime.fromisoformat(run.input["scheduled_at"]).timestamp() for run in runs if run.workflow == "tick"
        )
        reported = Counter(incident.run for incident in incidents if incident.kind == "failed")
        wrong = {
            "runs_lost": sum(id not in by_id or not by_id[id].ended_at for id in (*self.accepted, approval)),
            "runs_doubled": len(orders) - self.size,
            "handlers_missing": sum(not handlers[id] for id in due),
            "handlers_doubled": sum(max(count - (id in due), 0) for id, count in handlers.items()),
            "incidents_wrong": sum(reported[run.id] != 1 for run in failed),
            "effects_repeated": sum(count > 1 for (_, what), count in effects.items() if what != "look"),
            "effects_missing": sum(not effects[run.id, "ship"] for run in orders if run.status == "completed"),
            "false_failures": sum(run.error.type not in ("WorkflowError", "CrashError") for run in failed),
            "slots_doubled": sum(count > 1 for count in slots.values()),
            "slots_missed": round((max(slots) - min(slots)) / 2) + 1 - len(slots),
            "slots_early": sum(slot > time.time() for slot in slots),
        }
        seen = {
            "runs": len(orders),
            "handlers": handlers.total(),
            "slots": len(slots),
            "recovered": self.query("SELECT count(*) FROM runs WHERE recoveries > 0")[0][0],
            "in_doubt": sum(bool(incident.in_doubt) for incident in incidents),
        }
        return wrong, seen


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the servers are stopped
    os.environ["MENDFLOW_KEY"] = postgres.KEY
    began = time.monotonic()
    with tempfile.TemporaryDirectory() as scratch:
        wrong, seen = asyncio.run(Storm(Path(scratch), int(sys.argv[1]), postgres._server(), temporal._server()).blow())
    print(json.dumps(wrong | seen | {"seconds": round(time.monotonic() - began)}))
    sys.exit(any(wrong.values()))
