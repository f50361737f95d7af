"""The web application: `uvicorn shop.main:app`."""

from contextlib import asynccontextmanager
from pathlib import Path

from fastapi import FastAPI

import mendflow
from shop import database
from shop.orders import Order, orders

engine = mendflow.Engine(Path(__file__).parents[1], schedules=True)


@asynccontextmanager
async def lifespan(app: FastAPI):
    async with engine:  # it enters the `lifespan` of mendflow.yaml, which opens the pool
        yield


app = FastAPI(lifespan=lifespan)
app.mount("/flows", engine.asgi())


@app.post("/orders", status_code=202)
async def place_order(order: Order) -> dict[str, str]:
    return {"run": (await engine.start(orders, order, key=order.id)).id}


@app.get("/holds/{sku}")
async def count_holds(sku: str) -> int:
    return await database.value("SELECT count(*) FROM holds WHERE sku = %s", sku)
