"""Real SIGKILL among charges that are not idempotent and have a `verify`, counted at a service on loopback."""

import asyncio
import json
import random
import signal
import subprocess
import sys
import threading
import time
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from support.lab import Lab
from support.proving import FULL

KILLS = 100 if FULL else 4
ORDERS_PER_KILL = 20
ORDER = """
  - id: charge
    action: http
    with: {method: POST, url: 'BANK/{{ input.order }}'}
    verify:
      after: 200ms
      steps:
        - {id: look, action: http, with: {url: 'BANK/{{ input.order }}'}}
        - {set: '{{ look if look.body else none }}'}"""


class Bank(ThreadingHTTPServer):
    """Ignores idempotency keys, so a charge that is sent twice lands twice. It kills its caller when told to."""

    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Teller)
        self.lock, self.dice = threading.Lock(), random.Random(0)
        self.charges, self.seen = Counter(), Counter()
        self.victim, self.fatal_method, self.countdown = None, None, 0

    def handle_error(self, request, address):
        """A caller that was killed hears no answer."""

    def kills_during(self, method):
        with self.lock:
            self.countdown -= method == self.fatal_method
            if fatal := method == self.fatal_method and self.countdown == 0:
                self.victim.kill()
                self.seen[f"kills during a {method}"] += 1
            return fatal


class Teller(BaseHTTPRequestHandler):
    def do_POST(self):
        bank = self.server
        if bank.kills_during("POST") and bank.dice.random() < 0.5:
            return  # the request is lost with its sender
        time.sleep(0.02)  # so that a kill finds other charges under way
        with bank.lock:
            bank.charges[self.path] += 1
        if (luck := bank.dice.random()) > 0.05:  # otherwise it hangs up
            self.answer(200 if luck > 0.1 else 500, True)

    def do_GET(self):
        bank = self.server
        bank.kills_during("GET")
        with bank.lock:
            charged = self.path in bank.charges
            bank.seen["verified as charged" if charged else "verified as not charged"] += 1
        self.answer(200, charged)

    def answer(self, status, body):
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def bank():
    with Bank() as bank:
        threading.Thread(target=bank.serve_forever, args=[0.05]).start()
        yield bank
        bank.shutdown()


@pytest.mark.timeout(1800)
def test_sigkill_among_verified_charges_doubles_none_loses_none_and_needs_nobody(tmp_path, monkeypatch, bank):
    for name in ("MENDFLOW_STORE", "MENDFLOW_TEMPORAL", "MENDFLOW_URL"):
        monkeypatch.delenv(name, raising=False)
    workflow = ORDER.replace("BANK", f"http://127.0.0.1:{bank.server_port}")
    shop = Lab(tmp_path, workflow, project={"limits": {"concurrency": 10}})
    shop.store = None

    def queue(orders):
        async def command(engine):
            await asyncio.gather(*(engine.start("main", {"order": order}, detach=True) for order in orders))

        shop.now = time.time() - 1
        shop.within(command)

    def work(fatal_method=None, countdown=0):
        command = [sys.executable, "-m", "mendflow", "drain", "--wait=10s", "--json"]
        with bank.lock:
            bank.victim = subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.DEVNULL)
            bank.fatal_method, bank.countdown = fatal_method, countdown
        return bank.victim.wait()

    # Three crashes in a row are meant to open an incident, so every third process is left alive.
    orders = range(KILLS * ORDERS_PER_KILL)
    for pair in range(KILLS // 2):
        queue(orders[pair * 2 * ORDERS_PER_KILL :][: 2 * ORDERS_PER_KILL])
        assert work("POST", 1 + (12 + pair * 7) % ORDERS_PER_KILL) == -signal.SIGKILL
        assert work(*(("GET", 1) if pair % 2 else ("POST", 1 + pair % 10))) == -signal.SIGKILL
        assert work() == 0

    wrong = {
        "doubled": sum(count > 1 for count in bank.charges.values()),
        "lost": sum(f"/{order}" not in bank.charges for order in orders),
        "incidents": len(shop.incidents(all=True)),
    }
    print(f"{KILLS} kills, {len(orders)} charges:", wrong, dict(bank.seen))
    assert wrong == {"doubled": 0, "lost": 0, "incidents": 0}
    assert Counter(run.status for run in shop.ask("runs")) == {"completed": len(orders)}
    assert bank.seen["verified as charged"]
