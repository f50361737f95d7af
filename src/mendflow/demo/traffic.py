"""The sample shop's project, its last day of trade, and the orders that keep coming."""

import asyncio
import contextlib
import itertools
import random
import shutil
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from mendflow.base.errors import Refused
from mendflow.base.values import Json, align_ids
from mendflow.demo.service import Shop, serving
from mendflow.engine import Engine

_SECONDS_BETWEEN_ORDERS = 3
_OUTAGE = {3: 2, 2: 9, 1: 5}  # hours ago: the orders that met the carrier's outage


class Traffic:
    def __init__(self, folder: Path, shop: Shop) -> None:
        self.folder = folder
        self._shop = shop
        self._random = random.Random(1)
        self._numbers = itertools.count(1001)

    async def replay_last_day(self) -> None:
        """Real runs, on a clock that is set back, so that the inbox has trends to show."""
        async with Engine(self.folder, background=False) as engine:
            for hours in range(22, -1, -1):
                offset = -3600.0 * hours
                align_ids(time.time() + offset)
                engine.hosting.set_clock(lambda offset=offset: time.time() + offset)  # type: ignore[misc]
                self._shop.carrier_is_down = hours in _OUTAGE
                orders = [self._order() for _ in range(_OUTAGE.get(hours, 2))]
                if hours % 5 == 0:
                    orders[0]["postcode"] = ""
                await asyncio.gather(*(engine.run("orders", order) for order in orders))
                if hours % 8 == 4:
                    await engine.run("receipts", {"to": ["ada@example.com", "grace.example.com", "lin@example.com"]})
                await engine.idle()
            await engine.run("refunds", {"order": "A1004", "amount": 120})
            await engine.start("refunds", {"order": "A1009", "amount": 640})
            await engine.idle()

    async def keep_ordering(self, engine: Engine) -> None:
        while True:
            order = self._order() | self._random.choices([{}, {"card": "busy"}, {"postcode": ""}], [30, 8, 1])[0]
            with contextlib.suppress(Refused):  # the visitor may edit the workflow into one that takes no orders
                await engine.start("orders", order)
            await asyncio.sleep(_SECONDS_BETWEEN_ORDERS)

    def _order(self) -> dict[str, Json]:
        pick = self._random
        order = {
            "id": f"A{next(self._numbers)}",
            "total": pick.randrange(12, 200),
            "postcode": f"{pick.randrange(10**5):05}",
        }
        return order | pick.choices([{}, {"coupon": "TEN"}, {"coupon": "FREE"}], [5, 3, 1])[0]


@contextlib.contextmanager
def sample_shop() -> Iterator[Traffic]:
    """In a temporary folder. The supplier has an address of its own, so that its breaker holds up nothing else."""
    with serving() as shop, serving() as supplier, tempfile.TemporaryDirectory(prefix="mendflow-demo-") as folder:
        shutil.copytree(Path(__file__).with_name("shop"), folder, dirs_exist_ok=True, copy_function=shutil.copyfile)
        settings = Path(folder, "mendflow.yaml")
        text = settings.read_text().replace("http://127.0.0.1:8421", shop.url)
        settings.write_text(text.replace("http://127.0.0.1:8422", supplier.url))
        yield Traffic(Path(folder), shop)
