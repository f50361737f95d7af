"""One pool of connections, for requests and steps alike."""

import os
from contextlib import asynccontextmanager

from psycopg_pool import AsyncConnectionPool

pool: AsyncConnectionPool

TABLES = """
CREATE TABLE IF NOT EXISTS holds (id serial PRIMARY KEY, sku text NOT NULL);
CREATE TABLE IF NOT EXISTS shipments (id serial PRIMARY KEY, hold integer NOT NULL, postcode text NOT NULL);
"""


@asynccontextmanager
async def connected():
    global pool
    async with AsyncConnectionPool(os.environ["DATABASE_URL"], min_size=1, max_size=10, open=False) as pool:
        async with pool.connection() as connection:
            await connection.execute(TABLES)
        yield


async def value(query: str, *params: object):
    async with pool.connection() as connection:
        return (await (await connection.execute(query, params)).fetchone())[0]
