"""The workflow: hold the stock, then ship. If shipping fails, the hold is released."""

from pydantic import BaseModel

import mendflow
from shop import database


class Order(BaseModel):
    id: str
    sku: str
    postcode: str


async def release(hold: int) -> None:
    await database.value("WITH gone AS (DELETE FROM holds WHERE id = %s RETURNING 1) SELECT count(*) FROM gone", hold)


@mendflow.step(undo=release)
async def reserve(sku: str) -> int:
    return await database.value("INSERT INTO holds (sku) VALUES (%s) RETURNING id", sku)


@mendflow.step
async def ship(hold: int, postcode: str) -> int:
    if not postcode:
        raise mendflow.StepError("The order has no postcode", retryable=False)
    return await database.value("INSERT INTO shipments (hold, postcode) VALUES (%s, %s) RETURNING id", hold, postcode)


@mendflow.workflow(on_failure="rollback")
async def orders(order: Order) -> int:
    return await ship(await reserve(order.sku), order.postcode)
