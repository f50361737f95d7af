"""Runs a query on SQLite or PostgreSQL."""

from typing import Annotated

from mendflow.actions.failures import unfit
from mendflow.actions.parameters import Fields, about
from mendflow.actions.toolkit import Toolkit
from mendflow.base.context import Context
from mendflow.base.values import Json


class Parameters(Fields):
    url: Annotated[str, about("sqlite:///file, from the project's folder, or postgresql://user:password@host/name.")]
    query: Annotated[str, about("One statement, with :name for each value.")]
    params: Annotated[
        dict[str, Json] | list[dict[str, Json]] | None,
        about("The values by name. With a list, the query runs for each entry, all in one transaction."),
    ] = None


async def execute(params: Parameters, context: Context, toolkit: Toolkit) -> Json:
    batch = params.params if isinstance(params.params, list) else [params.params or {}]
    url = params.url.strip()
    if url.startswith(("postgresql://", "postgres://")):
        return await toolkit.postgres.execute(url, params.query, batch, context)
    name = url.removeprefix("sqlite:///")
    if name in (url, ""):
        raise unfit("the url must be sqlite:///FILE or start with postgresql://")
    from mendflow.actions.databases import sqlite

    path = name if name == ":memory:" else toolkit.folder / name
    return await sqlite.execute(path, params.query, batch, toolkit.services.payload_limit)
