"""A flaky warehouse, payment provider and carrier in one small HTTP service on loopback."""

import json
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qsl

Reply = tuple[int, dict[str, Any]]


class Shop:
    def __init__(self) -> None:
        self.url = ""
        self.carrier_is_down = False
        self.standing: dict[str, str] = {}  # each hold, charge and shipment that exists, with its order
        self._tries: Counter[str] = Counter()
        self._made: dict[str, str] = {}  # by idempotency key

    def answer(self, method: str, path: str, key: str, body: dict[str, Any]) -> Reply:
        _, kind, *rest = path.split("/")
        self._tries[key] += 1
        if method == "DELETE":
            self.standing.pop(rest[0], None)
            return 200, {}
        if kind == "coupons":
            return (200, {"percent": 10}) if rest == ["TEN"] else (404, {"error": "no such coupon"})
        if kind == "charges" and method == "GET":
            found = [id for id, order in self.standing.items() if id.startswith("charge") and order == body["order"]]
            return 200, {"charge": {"id": found[0]} if found else None}
        if kind == "charges" and body["card"] == "busy" and self._tries[key] < 3:
            return 503, {"error": "the bank is busy"}
        if kind == "stock":
            return 503, {"error": "closed for stocktaking"}
        if kind == "shipments" and body.get("postcode") == "":
            return 422, {"error": "the postcode is missing"}
        if kind == "payouts" and body["amount"] > 100:
            return 504, {"error": "the bank did not answer"}
        if kind == "receipts" and "@" not in body["to"]:
            return 400, {"error": "no such mailbox"}
        if kind == "shipments" and self.carrier_is_down:
            return 521, {"error": "the carrier is down"}  # from a proxy, so nothing was shipped
        if key not in self._made:
            self._made[key] = f"{kind.removesuffix('s')}-{len(self._made) + 1}"
            self.standing[self._made[key]] = body["order"]
        if kind == "charges" and body["card"] == "slow":
            return 504, {"error": "the bank did not answer"}  # though it has charged the card
        return 201, {"id": self._made[key]}


@contextmanager
def serving() -> Iterator[Shop]:
    """On a free port, in a thread, so that it ends with its process."""
    shop = Shop()

    class Handler(BaseHTTPRequestHandler):
        def respond(self) -> None:
            body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
            path, _, query = self.path.partition("?")
            key = self.headers.get("Idempotency-Key", "")
            status, reply = shop.answer(self.command, path, key, body | dict(parse_qsl(query)))
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(reply).encode())

        do_GET = do_POST = do_DELETE = respond

        def log_message(self, *_: Any) -> None:
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 256  # a bulk redrive comes all at once

    with Server(("127.0.0.1", 0), Handler) as server:
        shop.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield shop
        finally:
            server.shutdown()
